//! Where a tensor's bytes are, for programs that tie weights or move bytes themselves.

use std::fmt;
use std::ops::Range;
use std::path::Path;

use crate::offsets::FileRange;
use crate::source::Fetched;
use crate::view::{Encoding, Identity};
use crate::{Result, Tensor};

/// Equal for tensors that are views of one storage, even of different parts of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StorageId(u64, u32);

/// Equal for tensors that are the same view of the same bytes, such as tied weights. It means something
/// only while they are alive.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ViewId(Identity);

/// The part of a file that runs from a tensor's first element to its last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location<'t> {
    file: Option<&'t Path>,
    range: Range<u64>,
    holds_values: bool,
}

impl<'t> Location<'t> {
    /// The file, which for a folder is one of its shards. `None` after [`Weights::from_bytes`](crate::Weights::from_bytes).
    pub fn file(&self) -> Option<&'t Path> {
        self.file
    }

    /// The bytes within it.
    pub fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    /// Whether those are the very bytes that a read gives: row-major, little-endian, and neither conjugated nor negated.
    pub fn holds_values(&self) -> bool {
        self.holds_values
    }
}

/// A tensor's bytes as they are stored. Element `i` starts at byte `Σ i[k] * strides[k] * dtype.size()`.
#[derive(Clone, Copy)]
pub struct StoredBytes<'t> {
    bytes: &'t [u8],
    strides: &'t [usize],
    encoding: Encoding,
}

impl<'t> StoredBytes<'t> {
    /// The bytes from the first element to the last, at any alignment.
    pub fn bytes(&self) -> &'t [u8] {
        self.bytes
    }

    /// The stride of each axis, in elements.
    pub fn strides(&self) -> &'t [usize] {
        self.strides
    }

    /// Whether each number has its most significant byte first.
    pub fn is_big_endian(&self) -> bool {
        self.encoding.big_endian
    }

    /// Whether the values are the complex conjugates of what is stored.
    pub fn is_conjugated(&self) -> bool {
        self.encoding.conjugated
    }

    /// Whether the values are the negatives of what is stored.
    pub fn is_negated(&self) -> bool {
        self.encoding.negated
    }
}

impl fmt::Debug for StoredBytes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { bytes, strides, encoding } = self;
        write!(f, "StoredBytes({} bytes, strides {strides:?}, {encoding:?})", bytes.len())
    }
}

impl Tensor {
    /// The storage that it is a view of. `None` if it is computed when read, or has no data.
    pub fn storage(&self) -> Option<StorageId> {
        self.view().as_stored().map(|stored| StorageId(stored.storage.id(), stored.part))
    }

    /// A key that tied weights share, also after the same lazy steps on each.
    pub fn view_id(&self) -> ViewId {
        ViewId(self.view().identity())
    }

    /// Its place in the input. `None` if it is computed, compressed or encoded as text there.
    ///
    /// # Errors
    ///
    /// If the header in front of its storage is damaged.
    pub fn location(&self) -> Result<Option<Location<'_>>> {
        let Some((stored, range)) =
            self.view().stored_range().filter(|(stored, _)| !stored.storage.is_packed())
        else {
            return Ok(None);
        };
        let (region, offset) = (stored.storage.frame(), Fetched::default().start(&stored.storage));
        let start = region.start() + offset.map_err(|error| self.here(error))?;
        let holds_values = self.is_contiguous() && stored.encoding == Encoding::default();
        Ok(region.is_input().then(|| Location {
            file: region.path(),
            range: range.shifted(start),
            holds_values,
        }))
    }

    /// Its bytes with their layout, for runtimes that upload strided data themselves. `None` if it is
    /// computed when read, or has no data. A storage that is deflated or in a
    /// [`Source`](crate::Source) is brought into memory whole, and kept.
    ///
    /// # Errors
    ///
    /// If its storage is damaged.
    pub fn stored(&self) -> Result<Option<StoredBytes<'_>>> {
        let Some((stored, range)) = self.view().stored_range() else { return Ok(None) };
        let bytes = &stored.storage.bytes().map_err(|error| self.here(error))?[range.indices()];
        Ok(Some(StoredBytes { bytes, strides: self.strides(), encoding: stored.encoding }))
    }
}
