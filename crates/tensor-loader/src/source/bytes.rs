use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use super::Region;
use crate::Result;
use crate::context::Context;

/// A [`Region`] whose bytes can be looked at.
#[derive(Clone)]
pub(crate) struct Bytes(Region);

impl Region {
    /// All of its bytes. Those of a file are copied, since touching its map could kill the process.
    pub(crate) fn load(&self) -> Result<Bytes> {
        self.bring(0..self.len()).map(Bytes)
    }

    /// Its first `len` bytes or all that it has, and as many more as cost nothing.
    pub(crate) fn head(&self, len: usize) -> Result<Bytes> {
        self.bring(0..self.len().min(len as u64)).map(Bytes)
    }

    /// Its last `len` bytes or all that it has, and as many more as cost nothing.
    pub(crate) fn tail(&self, len: usize) -> Result<Bytes> {
        self.bring(self.len().saturating_sub(len as u64)..self.len()).map(Bytes)
    }

    /// A head that `is_enough`, or else everything. This is for a header that does not state its length.
    pub(crate) fn head_until(&self, mut is_enough: impl FnMut(&[u8]) -> bool) -> Result<Bytes> {
        let mut head = self.head(1)?;
        while head.region().len() < self.len() && !is_enough(&head) {
            head = self.head(head.len().saturating_mul(4))?;
        }
        Ok(head)
    }

    /// Padding and line ends after a file's end are no data.
    pub(crate) fn is_blank(&self) -> Result<bool> {
        let is_blank = |bytes: &[u8]| bytes.iter().all(|byte| *byte == 0 || byte.is_ascii_whitespace());
        Ok(self.len() == 0 || is_blank(&self.head_until(|head| !is_blank(head))?))
    }
}

impl Bytes {
    /// As [`Region::held`].
    pub(crate) fn held(context: &Arc<Context>, owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self(Region::held(context, owner))
    }

    pub(crate) fn region(&self) -> &Region {
        &self.0
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        self.0.context()
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        self.0.path()
    }

    pub(crate) fn after(&self, offset: usize) -> Result<Self> {
        self.0.after(offset as u64).map(Self)
    }

    /// Shares `part` if it was borrowed from these bytes, and copies it if it was decoded from them.
    pub(crate) fn share(&self, part: &[u8]) -> Self {
        let offset = part.as_ptr().addr().wrapping_sub(self.as_ptr().addr());
        self.0
            .claim(offset as u64, part.len() as u64)
            .map_or_else(|_| Self::held(self.context(), part.to_vec()), Self)
    }
}

impl From<Bytes> for Region {
    fn from(bytes: Bytes) -> Self {
        bytes.0
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.0.in_memory().unwrap_or_default()
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
