//! The stream that `torch.save` wrote before 1.6: five pickles, then the storages.

use std::sync::Arc;

use foldhash::HashMap;
use pickle_vm::{Kind, Pickle};

use super::storage::{self, Reference, Storages, TypedStorage};
use crate::Result;
use crate::catalog::Builder;
use crate::error::{bail, error};
use crate::formats::python::evaluate;
use crate::source::{Bytes, Framing, Region, Storage};

/// The storages that follow the pickles, and whether a tensor has asked for each.
pub(super) struct Trailing(pub(super) HashMap<String, (Arc<Storage>, bool)>);

impl Storages for Trailing {
    fn storage(&mut self, reference: &Reference<'_>) -> Result<TypedStorage> {
        let Some((storage, is_used)) = self.0.get_mut(&*reference.key) else {
            bail!(Malformed, "storage {:?} is missing", reference.key)
        };
        *is_used = true;
        reference.resolve(storage.clone(), false)
    }
}

/// A storage's data follows the number of its elements.
struct Counted {
    count: u64,
    /// Where that number stands in the file.
    offset: u64,
}

impl Framing for Counted {
    fn header_len(&self, bytes: &[u8]) -> Result<usize> {
        let Self { count, offset } = self;
        if !bytes.starts_with(&count.to_le_bytes()) {
            bail!(Malformed, "the storage at byte {offset} does not match its declared {count} elements");
        }
        Ok(size_of::<u64>())
    }
}

/// Gives the object, its storages, and where they end. `pickles` is the start of `file`.
pub(super) fn parse<'a>(
    builder: &mut Builder,
    file: &Region,
    pickles: &'a Bytes,
) -> Result<(Pickle<'a>, Trailing, u64)> {
    let mut offset = 0;
    let mut next = || evaluate(builder, pickles, offset).inspect(|pickle| offset += pickle.end());
    let _magic_number = next()?;
    if next()?.root().as_i64() != Some(1001) {
        bail!(Unsupported, "the version of this old PyTorch file is not 1001");
    }
    let (_system, object, keys) = (next()?, next()?, next()?);

    // There is no index: only the persistent ids tell how long each storage is.
    let mut sizes = HashMap::default();
    for value in object.values() {
        if let Kind::Persistent(id) = value.kind()
            && let Some(reference) = Reference::parse(id)?
        {
            sizes
                .entry(reference.key)
                .or_insert((reference.count, reference.class.byte_len(reference.count)?));
        }
    }
    let (mut storages, mut offset) = (HashMap::default(), offset as u64);
    for key in keys
        .root()
        .as_sequence()
        .ok_or_else(|| error!(Malformed, "the keys of the storages are not a list"))?
    {
        let key = storage::key(key)?;
        let Some(&(count, len)) = sizes.get(&key) else {
            bail!(Malformed, "storage {key:?} belongs to no tensor, so its size is unknown")
        };
        let frame = file
            .claim(offset, len.saturating_add(8))
            .map_err(|error| error.at(format_args!("storage {key:?}")))?;
        let counted = Counted { count, offset: frame.start() };
        let storage = Storage::framed(frame, len, counted);
        offset += 8 + len;
        storages.insert(key.into_owned(), (storage, false));
    }
    drop(sizes);
    Ok((object, Trailing(storages), offset))
}

/// Reads a checkpoint whose object is one storage.
pub(super) fn read_storage(builder: &mut Builder, file: &Bytes) -> Result<TypedStorage> {
    let (object, mut storages, _) = parse(builder, file.region(), file)?;
    let reference =
        if let Kind::Persistent(id) = object.root().kind() { Reference::parse(id)? } else { None };
    storages.storage(
        &reference.ok_or_else(|| error!(Malformed, "the bytes of a pickled storage hold no storage"))?,
    )
}
