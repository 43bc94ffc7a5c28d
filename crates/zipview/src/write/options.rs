//! How an entry is written.

/// How a [`Writer`](crate::Writer) stores one entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct EntryOptions {
    pub(super) is_deflated: bool,
    pub(super) alignment: u16,
    pub(super) size_hint: u64,
}

impl EntryOptions {
    /// No compression, so that readers can borrow the bytes.
    pub const fn stored() -> Self {
        Self { is_deflated: false, alignment: 1, size_hint: 0 }
    }

    /// Deflate, to about the size of zlib's default level.
    pub const fn deflated() -> Self {
        Self { is_deflated: true, ..Self::stored() }
    }

    /// Starts the data at a multiple of `alignment` bytes from the start of the archive.
    pub const fn align(self, alignment: u16) -> Self {
        Self { alignment, ..self }
    }

    /// Announces the entry's size, so that one near 4 GiB or above gets a zip64 local header.
    ///
    /// Only readers that ignore the central directory need that. An entry of any size can be written
    /// without a hint, or with a wrong one.
    pub const fn size_hint(self, size_hint: u64) -> Self {
        Self { size_hint, ..self }
    }
}
