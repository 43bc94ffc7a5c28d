use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use super::Region;
use crate::Result;
use crate::context::Context;

/// A [`Region`] whose bytes are in memory.
#[derive(Clone)]
pub(crate) struct Bytes(Region);

impl Bytes {
    /// `region` is mapped or held.
    pub(super) fn new(region: Region) -> Self {
        debug_assert!(region.in_memory().is_some());
        Self(region)
    }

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
        self.0.after(offset).map(Self)
    }

    /// Shares `part` if it was borrowed from these bytes, and copies it if it was decoded from them.
    pub(crate) fn share(&self, part: &[u8]) -> Self {
        let offset = part.as_ptr().addr().wrapping_sub(self.as_ptr().addr());
        self.0.claim(offset, part.len()).map_or_else(|_| Self::held(self.context(), part.to_vec()), Self)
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
