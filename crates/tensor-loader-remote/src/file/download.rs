//! A file that is fetched in one answer, into an unnamed temporary file.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use http::header::CONTENT_ENCODING;
use http_body_util::BodyExt;
use object_store::{Attribute, GetResult};
use positioned_io::ReadAt;
use tensor_loader::Source;
use tokio::time::timeout;

use super::object::Object;
use crate::lock::lock;
use crate::net::{Fault, Patience};

/// A broken download can only start over.
const TRIES: usize = 3;
/// An encoded file may grow to this many times its size, and by `FREE_GROWTH` besides.
const MOST_GROWTH: u64 = 32;
const FREE_GROWTH: u64 = 256 << 20;

pub(super) struct Download {
    /// Read by offset, since a forked child shares its position.
    file: Option<File>,
    len: u64,
}

impl Download {
    pub(super) fn empty() -> Self {
        Self { file: None, len: 0 }
    }

    async fn receive(
        mut body: BoxStream<'_, Result<Bytes, Fault>>,
        patience: Patience,
    ) -> Result<Self, Fault> {
        let (mut file, mut len) = (tempfile::tempfile().map_err(no_room)?, 0);
        while let Some(chunk) = timeout(patience.stall(), body.try_next()).await?? {
            file.write_all(&chunk).map_err(no_room)?;
            len += chunk.len() as u64;
        }
        Ok(Self { file: Some(file), len })
    }

    fn gunzipped(self) -> Result<Self, Fault> {
        let Some(mut packed) = self.file.filter(|_| self.len > 0) else { return Ok(Self::empty()) };
        packed.rewind()?;
        let most = self.len.saturating_mul(MOST_GROWTH).saturating_add(FREE_GROWTH);
        let mut file = tempfile::tempfile().map_err(no_room)?;
        let len = io::copy(&mut MultiGzDecoder::new(BufReader::new(packed)).take(most), &mut file).map_err(
            |cause| Fault::bad_answer(format_args!("its Content-Encoding gzip cannot be undone: {cause}")),
        )?;
        if len == most {
            return Err(Fault::bad_answer(format_args!(
                "its Content-Encoding gzip makes {} bytes grow to {most} or more",
                self.len
            )));
        }
        Ok(Self { file: Some(file), len })
    }
}

fn no_room(cause: io::Error) -> io::Error {
    io::Error::other(format!("it must be downloaded whole, and a temporary file fails: {cause}"))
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

/// How to fetch all of a file.
pub(super) struct WholeFetch<'o> {
    pub(super) object: &'o Object,
    pub(super) patience: Patience,
    /// Whether a `Content-Encoding` is undone.
    pub(super) decodes: bool,
}

impl WholeFetch<'_> {
    /// Asks for `len` bytes, unless there is an `answer` to that already. A server that ignores `Range` sends all.
    pub(super) async fn download(
        &self,
        len: u64,
        mut answer: Option<Result<GetResult, Fault>>,
    ) -> Result<Download, Fault> {
        let mut tries = 1;
        loop {
            let answer = match answer.take() {
                Some(answer) => answer,
                None => timeout(self.patience.total(), self.object.get(0..len)).await?,
            };
            let (body, is_gzip) = self.body(answer)?;
            match Download::receive(body, self.patience).await {
                Err(fault) if fault.is_passing() && tries < TRIES => tries += 1,
                Ok(download) if is_gzip => return download.gunzipped(),
                outcome => return outcome,
            }
        }
    }

    /// The bytes, and whether they are in gzip.
    fn body(
        &self,
        answer: Result<GetResult, Fault>,
    ) -> Result<(BoxStream<'static, Result<Bytes, Fault>>, bool), Fault> {
        match answer {
            Ok(answer) if answer.range.end < answer.meta.size => Err(Fault::Replaced),
            Ok(answer) => {
                let is_gzip = self.is_encoded(&answer)?;
                Ok((answer.into_stream().map_err(Fault::of_body).boxed(), is_gzip))
            }
            Err(Fault::IgnoresRange(slot)) => {
                let answer = lock(&slot).take();
                let answer = http::Response::from(answer.ok_or(Fault::IgnoresRange(slot))?);
                let encoding = answer.headers().get(CONTENT_ENCODING).and_then(|value| value.to_str().ok());
                let is_gzip = self.is_gzip(encoding.unwrap_or_default())?;
                Ok((answer.into_body().into_data_stream().map_err(Fault::from).boxed(), is_gzip))
            }
            Err(fault) => Err(fault),
        }
    }

    /// A range of an encoded file is one of the encoded bytes, and so of no use.
    pub(super) fn is_encoded(&self, answer: &GetResult) -> Result<bool, Fault> {
        self.is_gzip(answer.attributes.get(&Attribute::ContentEncoding).map_or("", |value| value))
    }

    /// Buckets repeat whatever an upload called its encoding, such as `utf-8` or `aws-chunked`. Only the
    /// registered codings change the bytes.
    fn is_gzip(&self, encoding: &str) -> Result<bool, Fault> {
        const CODINGS: &[&str] =
            &["gzip", "x-gzip", "br", "zstd", "deflate", "compress", "x-compress", "aes128gcm", "dcb", "dcz"];
        let encoding = encoding.to_ascii_lowercase();
        let codings: Vec<_> =
            encoding.split(',').map(str::trim).filter(|word| CODINGS.contains(word)).collect();
        match codings[..] {
            [] => Ok(false),
            ["gzip" | "x-gzip"] => Ok(self.decodes),
            _ => Err(Fault::bad_answer(format_args!(
                "it is sent with the Content-Encoding {}, of which only gzip can be undone",
                codings.join(", ")
            ))),
        }
    }
}
