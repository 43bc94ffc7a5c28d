//! Flax's MessagePack.

use std::io;

use orbax_format::Scalar;
use orbax_format::flax::{Array, Leaf, ReadAt, Tree};

use super::convert_error;
use super::leaves::{add_array, at_keys, value_of};
use crate::catalog::{Builder, Value};
use crate::formats::open::Surroundings;
use crate::source::{Region, Skimmer, Storage};
use crate::view::{View, dims};
use crate::{DType, Result};

/// Orbax once kept its tree in such a file, with this in place of each array that has a folder.
const PLACEHOLDER: &str = "PLACEHOLDER://";
/// MessagePack that has no array among so many leaves is some other program's.
const MOST_PROBED: usize = 1 << 16;

impl ReadAt for Skimmer {
    fn size(&mut self) -> io::Result<u64> {
        Ok(self.len())
    }

    fn read_at(&mut self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.at(offset, out.len()).map(|bytes| out.copy_from_slice(bytes)).map_err(io::Error::other)
    }
}

fn tree(file: &Region) -> Result<Tree<Skimmer>> {
    Tree::new(Skimmer::new(file)?).map_err(|error| convert_error(file.context(), error))
}

/// Whether the tree has an array, or stands for one.
pub(in crate::formats) fn is_flax(file: &Region) -> Result<bool> {
    let mut tree = tree(file)?;
    for _ in 0..MOST_PROBED {
        match tree.next_leaf() {
            Err(error) if error.io_error().is_some() => return Err(convert_error(file.context(), error)),
            Ok(Some(leaf)) if stored_elsewhere(tree.path(), &leaf).is_some() => return Ok(true),
            Ok(Some(_)) if !tree.has_met_array() => {}
            _ => break,
        }
    }
    Ok(tree.has_met_array())
}

/// The keys of the array that this leaf stands for. T5X has TensorStore's description of it in its place.
fn stored_elsewhere<'k>(keys: &'k [String], leaf: &Leaf) -> Option<&'k [String]> {
    let Leaf::Scalar(Scalar::Str(text)) = leaf else { return None };
    match keys {
        [array @ .., last] if last == "driver" && text == "zarr" => Some(array),
        _ => text.starts_with(PLACEHOLDER).then_some(keys),
    }
}

pub(in crate::formats) fn read(
    builder: &mut Builder,
    file: &Region,
    surroundings: &mut Surroundings<'_, '_>,
) -> Result<()> {
    let (len, elsewhere) = read_tree(builder, file)?;
    surroundings.ends_after(len);
    let skip =
        |builder: &mut Builder| builder.skip("the array is not in this file, but in a folder beside it");
    elsewhere.iter().try_for_each(|keys| at_keys(builder, keys, skip))
}

/// Adds what the file holds. Gives the bytes that it took, and the keys of the arrays that it only stands for.
pub(super) fn read_tree(builder: &mut Builder, file: &Region) -> Result<(u64, Vec<Vec<String>>)> {
    let (mut tree, mut elsewhere) = (tree(file)?, Vec::new());
    file.scattered(|| -> Result<()> {
        while let Some(leaf) = tree.next_leaf().transpose() {
            let keys = tree.path();
            at_keys(builder, keys, |builder| {
                let leaf = leaf.map_err(|error| convert_error(file.context(), error))?;
                builder.charge(keys.len(), 0)?;
                let Some(array) = stored_elsewhere(keys, &leaf) else { return add_leaf(builder, file, leaf) };
                builder.charge(0, builder.path.text().len() + size_of_val(array))?;
                elsewhere.push(array.to_vec());
                Ok(())
            })?;
        }
        Ok(())
    })?;
    Ok((tree.position(), elsewhere))
}

fn add_leaf(builder: &mut Builder, file: &Region, leaf: Leaf) -> Result<()> {
    match leaf {
        Leaf::Array(array) => match array.element_type() {
            Some(element) => add_array(builder, element, |dtype| view(file, &array, dtype)),
            None => builder.skip(format_args!("the type {:?} is not supported", array.type_name())),
        },
        Leaf::Scalar(scalar) => builder.add_metadata(value_of(scalar)),
        Leaf::List(items) => {
            let items: Vec<_> = items.into_iter().map(value_of).collect();
            builder.charge(
                items.len(),
                size_of_val(&*items) / 2 + items.iter().map(Value::text_len).sum::<usize>(),
            )?;
            builder.add_metadata(Value::List(items))
        }
        Leaf::Extension(code) => builder.skip(format_args!("the MessagePack extension {code} is not Flax's")),
    }
}

fn view(file: &Region, array: &Array, dtype: DType) -> Result<View> {
    let storage =
        |piece: &std::ops::Range<u64>| file.claim(piece.start, piece.end - piece.start).map(Storage::new);
    let shape = dims(array.shape())?;
    if let [only] = array.pieces() {
        return View::row_major(dtype, &shape, storage(only)?);
    }
    let flat = |piece| {
        storage(piece)
            .and_then(|piece| View::row_major(dtype, &dims(&[piece.len() / dtype.size() as u64])?, piece))
    };
    View::concat(&array.pieces().iter().map(flat).collect::<Result<Vec<_>>>()?, 0)?.reshape(&shape)
}
