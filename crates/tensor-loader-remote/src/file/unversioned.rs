//! A file that has neither an ETag nor a date. Two answers could be from two versions of it, so all that lies
//! beyond its head comes from one answer.

use std::io;
use std::sync::Arc;

use futures_util::TryStreamExt;
use object_store::GetResult;
use tensor_loader::Source;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::download::{Download, WholeFetch};
use super::object::Object;
use crate::event::Event;
use crate::net::{Fault, Link};

pub(super) struct Unversioned {
    link: Arc<Link>,
    object: Arc<Object>,
    len: u64,
    head: Vec<u8>,
    whole: OnceCell<Download>,
}

impl Unversioned {
    pub(super) async fn new(link: Arc<Link>, object: Arc<Object>, start: GetResult) -> Result<Self, Fault> {
        let (len, mut body, mut head) = (start.meta.size, start.into_stream(), Vec::new());
        // A head that is cut short only brings the download forward.
        while let Ok(Ok(Some(chunk))) = timeout(link.patience.stall(), body.try_next()).await {
            head.extend_from_slice(&chunk);
        }
        Ok(Self { link, object, len, head, whole: OnceCell::new() })
    }

    fn in_head(&self, offset: u64, len: usize) -> Option<&[u8]> {
        self.head.get(usize::try_from(offset).ok()?..)?.get(..len)
    }

    async fn download(&self) -> Result<Download, Fault> {
        self.link.report(&Event::DownloadingWhole(self.len));
        let whole = WholeFetch { object: &self.object, patience: self.link.patience, decodes: false };
        let download = self.link.in_turn(async || whole.download(self.len, None).await).await?;
        let mut head = vec![0; self.head.len()];
        if download.len() == self.len {
            download.read(&mut [(0, &mut head)])?;
        }
        if download.len() == self.len && head == self.head { Ok(download) } else { Err(Fault::Replaced) }
    }
}

impl Source for Unversioned {
    fn len(&self) -> u64 {
        self.len
    }

    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        self.read_until(ranges, &|| false)
    }

    fn read_until(
        &self,
        ranges: &mut [(u64, &mut [u8])],
        is_stopped: &(dyn Fn() -> bool + Sync),
    ) -> io::Result<()> {
        let copy = |(offset, buffer): &mut (u64, &mut [u8])| {
            self.in_head(*offset, buffer.len()).map(|bytes| buffer.copy_from_slice(bytes))
        };
        if ranges.iter_mut().try_for_each(copy).is_some() {
            return Ok(());
        }
        let whole = self.link.wait_until(is_stopped, self.whole.get_or_try_init(|| self.download()));
        whole.map_err(|fault| self.link.explain(fault))?.read(ranges)
    }
}
