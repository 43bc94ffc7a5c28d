//! A file from a server that ignores `Range`: downloaded once, into an unnamed temporary file.

use std::fs::File;
use std::io::{self, Write};
use std::sync::PoisonError;

use positioned_io::ReadAt;
use reqwest::Response;
use tensor_loader::Source;
use tokio::time::timeout;

use super::Object;
use crate::net::{Fault, Patience};

/// A broken download can only start over.
const TRIES: usize = 3;

pub(super) struct Download {
    /// Read by offset, since a forked child shares its position.
    file: Option<File>,
    len: u64,
}

impl Download {
    pub(super) fn empty() -> Self {
        Self { file: None, len: 0 }
    }

    /// Goes on from the failure of a range request, if that brought the whole file.
    pub(super) async fn after(mut fault: Fault, object: &Object, patience: Patience) -> Result<Self, Fault> {
        for tries_left in (0..TRIES).rev() {
            let Fault::IgnoresRange(answer) = &fault else { break };
            let Some(answer) = answer.lock().unwrap_or_else(PoisonError::into_inner).take() else { break };
            fault = match Self::receive(answer, patience).await {
                Err(cause) if cause.is_passing() && tries_left > 0 => {
                    timeout(patience.retries(), object.start()).await?.err().unwrap_or(cause)
                }
                outcome => return outcome,
            };
        }
        Err(fault)
    }

    async fn receive(mut answer: Response, patience: Patience) -> Result<Self, Fault> {
        let no_room = |cause| {
            io::Error::other(format!("the server ignores Range, and a temporary file fails: {cause}"))
        };
        let (mut file, mut len) = (tempfile::tempfile().map_err(no_room)?, 0);
        while let Some(chunk) = timeout(patience.stall(), answer.chunk()).await?? {
            file.write_all(&chunk).map_err(no_room)?;
            len += chunk.len() as u64;
        }
        Ok(Self { file: Some(file), len })
    }
}

impl Source for Download {
    fn len(&self) -> u64 {
        self.len
    }

    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        ranges.iter_mut().try_for_each(|(offset, buffer)| file.read_exact_at(*offset, buffer))
    }
}
