//! A parsed zip and handles to its entries.

use std::borrow::Cow;
use std::fmt;
use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::directory::Directory;
use super::name::Name;
use super::{Data, Location, Reader, Tail};
use crate::{Result, name};

/// A view of a zip archive in memory.
pub struct Zip<'a> {
    archive: Tail<'a>,
    directory: Directory<'a>,
    /// Built by the first lookup, so that merely listing does not pay for it.
    by_name: OnceLock<NameIndex>,
}

struct NameIndex {
    hasher: RandomState,
    indices: HashTable<u32>,
}

impl<'a> Zip<'a> {
    /// Reads the central directory of `archive`, and nothing else of it.
    ///
    /// # Errors
    ///
    /// If the directory is missing or corrupt, or if entries overlap or lie outside the archive.
    pub fn parse(archive: &'a [u8]) -> Result<Self> {
        Self::parse_tail(Tail::new(archive, 0))
    }

    /// As [`parse`](Self::parse), from only the end of an archive, such as one in an object store.
    ///
    /// Entries that start before the tail cannot be [opened](Entry::open): fetch their
    /// [`Location::range`] and ask for the [`Location::header_len`].
    ///
    /// ```
    /// use zipview::{ErrorKind, Tail, Zip};
    ///
    /// # let archive = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/torch/mlp.pt"))?;
    /// let mut start = archive.len() - 100;
    /// let zip = loop {
    ///     match Zip::parse_tail(Tail::new(&archive[start..], start as u64)) {
    ///         Err(error) if error.kind() == ErrorKind::Incomplete => start = error.offset().unwrap() as usize,
    ///         zip => break zip?,
    ///     }
    /// };
    /// assert_eq!(zip.len(), Zip::parse(&archive)?.len());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`parse`](Self::parse), and [`ErrorKind::Incomplete`](crate::ErrorKind::Incomplete) if a longer
    /// tail is needed.
    pub fn parse_tail(archive: Tail<'a>) -> Result<Self> {
        Ok(Self { archive, directory: Directory::parse(archive)?, by_name: OnceLock::new() })
    }

    /// The [`len`](Self::len) that `archive` would have, from its end records. This lets a caller
    /// refuse a huge directory before [`parse`](Self::parse) spends memory on it.
    ///
    /// # Errors
    ///
    /// If the directory is missing.
    pub fn declared_len(archive: &[u8]) -> Result<usize> {
        Self::declared_len_of_tail(Tail::new(archive, 0))
    }

    /// As [`declared_len`](Self::declared_len), for [`parse_tail`](Self::parse_tail).
    ///
    /// # Errors
    ///
    /// If the directory is missing, or a longer tail is needed.
    pub fn declared_len_of_tail(archive: Tail<'_>) -> Result<usize> {
        Directory::declared_len(archive)
    }

    /// The number of entries, counting folders and each entry of a repeated name.
    pub fn len(&self) -> usize {
        self.directory.names.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// All entries in the directory's order, also those that a later one of the same name shadows.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = Entry<'_, 'a>> + DoubleEndedIterator + Clone {
        let archive = self.archive;
        let listed = self.directory.names.iter().zip(self.directory.locations.iter()).enumerate();
        listed.map(move |(index, (name, location))| Entry { archive, name, location, index })
    }

    /// The entry at `index` in the directory.
    pub fn get(&self, index: usize) -> Option<Entry<'_, 'a>> {
        let (name, location) = self.directory.names.get(index).zip(self.directory.locations.get(index))?;
        Some(Entry { archive: self.archive, name, location, index })
    }

    /// The [`Entry::location`] of each entry, to keep beyond the archive without a copy.
    pub fn locations(&self) -> Arc<[Location]> {
        self.directory.locations.clone()
    }

    /// The last entry whose [`Entry::name`] is `name`. Takes constant time after the first call.
    pub fn find(&self, name: &str) -> Option<Entry<'_, 'a>> {
        let NameIndex { hasher, indices } = self.by_name();
        self.get(*indices.find(hasher.hash_one(name), |&index| self.name_at(index) == name)? as usize)
    }

    /// Whether some entry is shadowed: [`Zip::find`] gives a later one for its name.
    pub fn has_duplicate_names(&self) -> bool {
        self.by_name().indices.len() < self.len()
    }

    /// The archive's comment, which has no declared encoding.
    pub fn comment(&self) -> &'a [u8] {
        self.directory.comment
    }

    /// Where it starts, and its headers.
    #[cfg(feature = "write")]
    pub(crate) fn central_directory(&self) -> (u64, &'a [u8]) {
        let std::ops::Range { start, end } = self.directory.range;
        (start, &self.archive.from(start)[..(end - start) as usize])
    }

    fn name_at(&self, index: u32) -> &str {
        self.directory.names[index as usize].normalized()
    }

    fn by_name(&self) -> &NameIndex {
        self.by_name.get_or_init(|| {
            let hasher = RandomState::default();
            let hash = |&index: &u32| hasher.hash_one(self.name_at(index));
            let mut indices = HashTable::with_capacity(self.len());
            for index in 0..self.len() as u32 {
                let same_name = |&other: &u32| self.name_at(other) == self.name_at(index);
                indices.entry(hash(&index), same_name, hash).insert(index);
            }
            NameIndex { hasher, indices }
        })
    }
}

impl fmt::Debug for Zip<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.entries()).finish()
    }
}

/// A handle to one entry. Its names borrow from the [`Zip`] (`'z`), its data from the archive (`'a`).
#[derive(Clone, Copy)]
pub struct Entry<'z, 'a> {
    archive: Tail<'a>,
    name: &'z Name<'a>,
    location: &'z Location,
    index: usize,
}

impl<'z, 'a> Entry<'z, 'a> {
    /// The entry's position in the directory, for [`Zip::get`].
    pub fn index(&self) -> usize {
        self.index
    }

    /// The name, with backslashes turned to slashes.
    pub fn name(&self) -> &'z str {
        self.name.normalized()
    }

    /// The name with its backslashes. It is decoded as UTF-8 if it is valid as such, else as CP437.
    pub fn raw_name(&self) -> &'z str {
        self.name.raw()
    }

    /// Whether the entry stands for a folder, so that its name ends in a slash.
    pub fn is_dir(&self) -> bool {
        self.name().ends_with('/')
    }

    /// Whether the name is absolute, starts with a drive letter, or has a `..` component.
    pub fn has_unsafe_name(&self) -> bool {
        name::is_unsafe(self.name())
    }

    /// The uncompressed size that the directory declares.
    pub fn size(&self) -> u64 {
        self.location.size()
    }

    /// Whether the entry is compressed, so that its bytes cannot be borrowed.
    pub fn is_compressed(&self) -> bool {
        self.location.is_compressed()
    }

    /// A value that finds the entry's data again without the [`Zip`].
    pub fn location(&self) -> Location {
        *self.location
    }

    /// Checks the local header and gives access to the data.
    ///
    /// # Errors
    ///
    /// As [`Location::open`].
    pub fn open(&self) -> Result<Data<'a>> {
        self.location.open_in(self.archive)
    }

    /// The entry's bytes: borrowed if it is stored, inflated and checked if it is deflated.
    ///
    /// # Errors
    ///
    /// As [`Location::open`] and [`Data::to_vec`].
    pub fn bytes(&self) -> Result<Cow<'a, [u8]>> {
        let data = self.open()?;
        match data.stored() {
            Some(bytes) => Ok(Cow::Borrowed(bytes)),
            None => data.to_vec().map(Cow::Owned),
        }
    }

    /// The entry's bytes as a seekable stream.
    ///
    /// # Errors
    ///
    /// As [`Location::open`].
    pub fn reader(&self) -> Result<Reader<'a>> {
        Ok(self.open()?.reader())
    }

    /// Checks the local header, the length and the CRC-32.
    ///
    /// # Errors
    ///
    /// As [`Location::open`] and [`Data::verify`].
    pub fn verify(&self) -> Result<()> {
        self.open()?.verify()
    }
}

impl fmt::Debug for Entry<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("name", &self.name())
            .field("size", &self.size())
            .field("is_compressed", &self.is_compressed())
            .finish()
    }
}
