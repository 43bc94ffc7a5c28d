//! The nodes of the B+tree.

use std::sync::Arc;

use super::body::{self, Body, DataFile, start_of};
use crate::Result;
use crate::error::bail;

const MAGIC: [u8; 4] = [0x0c, 0xdb, 0x20, 0xde];

/// A range of a data file, as a node claims it.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Location {
    /// Relative to the folder of the manifest.
    pub path: Arc<str>,
    /// Where in the file the bytes start.
    pub offset: u64,
    /// How many there are.
    pub len: u64,
}

/// A node that has not been read yet.
#[derive(Clone, Debug)]
pub struct NodeRef {
    location: Location,
    base_len: usize,
    height: u8,
    key_prefix: Vec<u8>,
}

/// What a node holds.
#[derive(Clone, Debug)]
pub enum Node {
    /// The nodes one level down.
    Inner(Vec<NodeRef>),
    /// Keys with their values.
    Leaf(Vec<Entry>),
}

/// A key and its value.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Entry {
    /// The whole key.
    pub key: Vec<u8>,
    /// Its value, or where that lies.
    pub value: Value,
}

/// The value of an [`Entry`].
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Value {
    /// A short one, which lay in the node.
    Inline(Vec<u8>),
    /// A longer one.
    Stored(Location),
}

fn file(files: &[DataFile], number: u64) -> Result<&DataFile> {
    match usize::try_from(number).ok().and_then(|number| files.get(number)) {
        Some(file) => Ok(file),
        None => bail!(Malformed, "there is no data file {number} among {}", files.len()),
    }
}

/// Reads the places of `count` nodes, each with the length of its path's base.
pub(super) fn locations(
    body: &mut Body<'_, '_>,
    files: &[DataFile],
    count: usize,
) -> Result<Vec<(Location, usize)>> {
    let (numbers, offsets, lens) = (body.numbers(count)?, body.numbers(count)?, body.numbers(count)?);
    let location = |((number, offset), len)| {
        file(files, number).map(|file| (Location { path: file.path.clone(), offset, len }, file.base_len))
    };
    numbers.into_iter().zip(offsets).zip(lens).map(location).collect()
}

impl NodeRef {
    pub(super) fn new(location: Location, base_len: usize, height: u8, key_prefix: Vec<u8>) -> Self {
        Self { location, base_len, height, key_prefix }
    }

    /// Where its bytes lie.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Parses the bytes at its [`location`](Self::location). The memory that is used is taken off `budget`.
    ///
    /// Heights must fall, so a walk ends. Nodes can be shared, though: give one budget to all of them.
    ///
    /// # Errors
    ///
    /// If the node is damaged, or exceeds the budget.
    pub fn parse(&self, bytes: &[u8], budget: &mut usize) -> Result<Node> {
        self.parse_unplaced(bytes, budget).map_err(|error| error.at(self.location.offset))
    }

    fn parse_unplaced(&self, bytes: &[u8], budget: &mut usize) -> Result<Node> {
        let bytes = body::unframed(bytes, MAGIC, "a node", budget)?;
        let mut body = Body::new(&bytes, budget);
        let height = body.take(1)?[0];
        if height != self.height {
            bail!(Malformed, "a node has the height {height}, and its parent says {}", self.height);
        }
        let files = body.files(&self.location.path[..self.base_len])?;
        let count = body.count()?;
        match height.checked_sub(1) {
            None => self.entries(&mut body, &files, count).map(Node::Leaf),
            Some(height) => self.children(&mut body, &files, count, height).map(Node::Inner),
        }
    }

    fn children(
        &self,
        body: &mut Body<'_, '_>,
        files: &[DataFile],
        count: usize,
        height: u8,
    ) -> Result<Vec<Self>> {
        let (lengths, common) = (body.lengths(count)?, body.numbers(count)?);
        let keys = body.texts(lengths, &self.key_prefix)?;
        let child = |((key, common), (location, base_len)): ((Vec<u8>, u64), _)| match start_of(
            &key,
            self.key_prefix.len(),
            common,
        ) {
            Some(prefix) => Ok(Self::new(location, base_len, height, prefix.to_vec())),
            None => {
                bail!(Malformed, "the {common} bytes that a node's keys share are more than its first has")
            }
        };
        keys.into_iter().zip(common).zip(locations(body, files, count)?).map(child).collect()
    }

    fn entries(&self, body: &mut Body<'_, '_>, files: &[DataFile], count: usize) -> Result<Vec<Entry>> {
        let lengths = body.lengths(count)?;
        let keys = body.texts(lengths, &self.key_prefix)?;
        let (lens, kinds) = (body.numbers(count)?, body.numbers(count)?);
        let stored = kinds.iter().filter(|&&kind| kind == 1).count();
        let mut places = body.numbers(stored)?.into_iter().zip(body.numbers(stored)?);
        let entry = |((key, len), kind)| {
            let value = match (kind == 1).then(|| places.next()).flatten() {
                Some((number, offset)) => {
                    Value::Stored(Location { path: file(files, number)?.path.clone(), offset, len })
                }
                None if kind == 0 => Value::Inline(body.take(len)?.to_vec()),
                None => bail!(Malformed, "a value is of the unknown kind {kind}"),
            };
            Ok(Entry { key, value })
        };
        keys.into_iter().zip(lens).zip(kinds).map(entry).collect()
    }
}
