//! The tar that PyTorch 0.1 wrote, with the members `storages`, `tensors` and `pickle`.

use foldhash::HashMap;
use pickle_vm::Value;

use super::hook;
use super::storage::{self, Class, Storages, TypedStorage};
use crate::Result;
use crate::catalog::Builder;
use crate::container::Folder;
use crate::error::error;
use crate::formats::open::Formats;
use crate::formats::python::{self, scalars::size_in_file};
use crate::source::{Region, Storage};
use crate::view::{Dims, Encoding, View, axis_len, check_rank};

struct Tensors {
    tensors: HashMap<String, View>,
    storages: HashMap<String, TypedStorage>,
}

impl Storages for Tensors {
    fn tensor(&mut self, key: &str) -> Option<View> {
        self.tensors.get(key).cloned().or_else(|| self.storages.get(key)?.clone().flat().ok())
    }
}

/// A member in which pickles and raw numbers alternate.
struct Stream<'s> {
    bytes: &'s Region,
    offset: u64,
}

impl<'s> Stream<'s> {
    /// Gives what `read` makes of the next pickle.
    fn pickle<T>(&mut self, builder: &mut Builder, read: impl FnOnce(Value<'_>) -> Result<T>) -> Result<T> {
        let bytes = python::load(&self.bytes.after(self.offset)?, 1)?;
        let pickle = python::evaluate(builder, &bytes, 0)
            .map_err(|error| error.at(format_args!("from offset {}", self.offset)))?;
        self.offset += pickle.end() as u64;
        read(pickle.root())
    }

    fn take(&mut self, len: u64) -> Result<Region> {
        self.bytes.claim(self.offset, len).inspect(|_| self.offset += len)
    }

    fn word(&mut self) -> Result<u64> {
        Ok(bytemuck::pod_read_unaligned(&self.take(8)?.load()?))
    }

    fn size(&mut self) -> Result<u64> {
        let number = self.word()? as i64;
        u64::try_from(number).map_err(|_| error!(Malformed, "the size {number} is negative"))
    }

    fn sizes(&mut self, count: u32) -> Result<Dims> {
        check_rank(count as usize)?;
        (0..count).map(|_| axis_len(self.size()?)).collect()
    }
}

fn fields<const N: usize>(record: Value<'_>) -> Result<[Value<'_>; N]> {
    record
        .as_sequence()
        .and_then(|fields| fields.first_chunk())
        .ok_or_else(|| error!(Malformed, "a record is not a tuple of {N}"))
}

fn find<'m>(storages: &'m HashMap<String, TypedStorage>, key: Value<'_>) -> Result<&'m TypedStorage> {
    let key = storage::key(key)?;
    storages.get(&*key).ok_or_else(|| error!(Malformed, "storage {key:?} is missing"))
}

fn read_storages(builder: &mut Builder, bytes: &Region) -> Result<HashMap<String, TypedStorage>> {
    let (mut stream, mut storages) = (Stream { bytes, offset: 0 }, HashMap::default());
    for _ in 0..stream.pickle(builder, |count| size_in_file(count, "the number of storages"))? {
        let (key, class) = stream.pickle(builder, |record| {
            let [key, _, class] = fields(record)?;
            Ok((storage::key(key)?.into_owned(), Class::of_storage(class)?))
        })?;
        let len = class.byte_len(stream.size()?)?;
        let storage = TypedStorage {
            storage: Storage::new(stream.take(len)?),
            class,
            start: 0,
            len,
            big_endian: false,
        };
        storages.insert(key, storage);
    }
    stream.pickle(builder, |windows| {
        for window in windows.as_sequence().into_iter().flatten() {
            let [key, root, offset, count] = fields(window)?;
            let window = find(&storages, root)?.window(
                size_in_file(offset, "a storage's offset")?,
                size_in_file(count, "a storage's size")?,
            )?;
            storages.insert(storage::key(key)?.into_owned(), window);
        }
        Ok(storages)
    })
}

fn read_tensors(
    builder: &mut Builder,
    bytes: &Region,
    storages: &HashMap<String, TypedStorage>,
) -> Result<HashMap<String, View>> {
    let (mut stream, mut tensors) = (Stream { bytes, offset: 0 }, HashMap::default());
    for _ in 0..stream.pickle(builder, |count| size_in_file(count, "the number of tensors"))? {
        let (key, storage) = stream.pickle(builder, |record| {
            let [key, storage] = fields(record)?;
            Ok((
                storage::key(key)?.into_owned(),
                (!storage.is_none()).then(|| find(storages, storage)).transpose()?,
            ))
        })?;
        // The upper half of the rank's eight bytes is unused.
        let rank = stream.word()? as u32;
        let (mut shape, mut strides, offset) = (stream.sizes(rank)?, stream.sizes(rank)?, stream.size()?);
        // There were no scalars yet: rank 0 meant an empty tensor.
        if rank == 0 {
            (shape, strides) = (Dims::from_elem(0, 1), Dims::from_elem(1, 1));
        }
        let view = match storage {
            None => View::of_values::<f32>(&builder.context, Vec::new())?,
            Some(storage) => {
                storage.clone().view(storage.class.dtype, offset, &shape, &strides, Encoding::default())?
            }
        };
        tensors.insert(key, view);
    }
    Ok(tensors)
}

pub(in crate::formats) fn read(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    _marker: &str,
    _formats: Formats,
) -> Result<()> {
    let storages = read_storages(builder, &folder.region("storages")?)
        .map_err(|error| error.at("member \"storages\""))?;
    let tensors = read_tensors(builder, &folder.region("tensors")?, &storages)
        .map_err(|error| error.at("member \"tensors\""))?;
    folder.read_if_present("sys_info")?;
    let bytes = folder.read("pickle")?;
    let object = python::evaluate(builder, &bytes, 0)?;
    hook::list(builder, &bytes, &mut Tensors { tensors, storages }, &object)
}
