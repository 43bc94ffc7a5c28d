//! The folders of `torch.distributed.checkpoint`. Each chunk of a tensor is a whole checkpoint within a
//! data file, and `.metadata` says where.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use pickle_vm::{Dict, Value};

use super::storage;
use crate::catalog::Builder;
use crate::container::Folder;
use crate::error::{bail, error};
use crate::formats::open::Formats;
use crate::formats::python::scalars::{size, sizes};
use crate::formats::python::{self, attribute};
use crate::source::Region;
use crate::view::window::Window;
use crate::view::{Chunk, Dims, View};
use crate::{DType, ErrorKind, Result};

/// Where the bytes of a value, or of its chunk at an offset, lie.
type Places<'p> = HashMap<(&'p str, Option<Dims>), Value<'p>>;

/// No two chunks share bytes, and none has zero strides. Insisting on both keeps assembling, which can go
/// byte by byte, in proportion to the files.
struct DataFiles<'d, 'z> {
    folder: &'d mut Folder<'z>,
    formats: Formats,
    /// How many bytes of each file belong to chunks so far, by the file's storage.
    taken: HashMap<u64, usize>,
}

impl DataFiles<'_, '_> {
    fn take(&mut self, name: &str, offset: usize, len: usize) -> Result<Region> {
        let file = self.folder.open(&[name])?;
        let (bytes, taken) = (file.region()?.claim(offset, len)?, self.taken.entry(file.id()).or_default());
        *taken += len;
        if *taken > file.len() {
            bail!(Malformed, "it overlaps another chunk");
        }
        Ok(bytes)
    }
}

fn require<'p>(object: Value<'p>, name: &str) -> Result<Value<'p>> {
    attribute(object, name).ok_or_else(|| error!(Malformed, "the metadata lacks {name}"))
}

fn dict<'p>(object: Value<'p>, name: &str) -> Result<Dict<'p>> {
    require(object, name)?.as_dict().ok_or_else(|| error!(Malformed, "the metadata's {name} is not a dict"))
}

pub(in crate::formats) fn read(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    _marker: &str,
    formats: Formats,
) -> Result<()> {
    // Ranks that save without coordination each write their own.
    let is_metadata =
        |name: &str| name == ".metadata" || (name.starts_with("__") && name.ends_with(".metadata"));
    let names = folder.unopened().into_iter().filter(|(_, name)| is_metadata(name));
    let files: Vec<_> = names.map(|(_, name)| folder.read(&name)).collect::<Result<_>>()?;
    let pickles = files
        .iter()
        .map(|file| python::evaluate(builder, file, 0).map_err(|error| error.in_file(file.path())));
    let pickles: Vec<_> = pickles.collect::<Result<_>>()?;

    let mut places = Places::default();
    let mut values = IndexMap::<&str, Vec<Value<'_>>, RandomState>::default();
    let mut paths = HashMap::default();
    for metadata in pickles.iter().map(|pickle| pickle.root()) {
        for (index, place) in dict(metadata, "storage_data")?.assignments() {
            let offset = attribute(index, "offset")
                .filter(|offset| !offset.is_none())
                .map(|offset| sizes(offset, "an offset"))
                .transpose()?;
            let name = require(index, "fqn")?.as_str().unwrap_or_default();
            builder.charge(1 + offset.as_ref().map_or(0, Dims::len), name.len())?;
            places.insert((name, offset), place);
        }
        for (name, value) in dict(metadata, "state_dict_metadata")?.assignments() {
            let name =
                name.as_str().ok_or_else(|| error!(Malformed, "a name in the metadata is not a string"))?;
            builder.charge(1, name.len())?;
            values.entry(name).or_default().push(value);
        }
        for (name, keys) in dict(metadata, "planner_data").into_iter().flat_map(Dict::assignments) {
            let name = name.as_str().unwrap_or_default();
            builder.charge(1, name.len())?;
            paths.insert(name, keys);
        }
    }

    let mut data = DataFiles { folder, formats, taken: HashMap::default() };
    for (name, parts) in values {
        let mark = builder.path.mark();
        keys(name, paths.get(name).copied()).into_iter().for_each(|key| builder.path.push(key));
        match read_value(builder, &mut data, &places, name, &parts) {
            Err(error) if error.kind() == ErrorKind::Unsupported => builder.skip(error)?,
            result => result.map_err(|error| builder.here(error))?,
        }
        builder.path.restore(mark);
    }
    builder.add_unopened(folder)
}

/// The keys that the planner joined into `name`, if it kept them.
fn keys(name: &str, path: Option<Value<'_>>) -> Vec<String> {
    // Gives up as soon as the keys are longer than the name.
    let mut room = name.len() + 1;
    let spell = |key| {
        let key = storage::key(key).ok()?;
        room = room.checked_sub(key.len() + 1)?;
        Some(key.into_owned())
    };
    let keys: Option<Vec<_>> = path.and_then(Value::as_sequence).and_then(|items| items.map(spell).collect());
    keys.filter(|keys| keys.join(".") == name).unwrap_or_else(|| vec![name.to_owned()])
}

fn bytes_at(data: &mut DataFiles<'_, '_>, place: Option<&Value<'_>>) -> Result<Region> {
    let Some(&place) = place else { bail!(Malformed, "a chunk is missing from the metadata") };
    if attribute(place, "transform_descriptors")
        .and_then(Value::as_sequence)
        .is_some_and(|transforms| !transforms.is_empty())
    {
        bail!(Unsupported, "its chunks are compressed or otherwise transformed");
    }
    let name = require(place, "relative_path")?.as_str().unwrap_or_default();
    let (offset, len) =
        (size(require(place, "offset")?, "an offset")?, size(require(place, "length")?, "a length")?);
    data.take(name, offset, len).map_err(|error| error.at(format_args!("chunk in {name:?}")))
}

/// `parts` are what each metadata file says of the value.
fn read_value(
    builder: &mut Builder,
    data: &mut DataFiles<'_, '_>,
    places: &Places<'_>,
    name: &str,
    parts: &[Value<'_>],
) -> Result<()> {
    let Some(properties) = attribute(parts[0], "properties") else {
        return data.formats.read(builder, &bytes_at(data, places.get(&(name, None)))?);
    };
    let by_position =
        || properties.as_object()?.state()?.index(0).filter(|first| first.as_global().is_some());
    let dtype = storage::dtype(by_position().map_or_else(|| require(properties, "dtype"), Ok)?)?;
    let shape = sizes(require(parts[0], "size")?, "a dimension")?;

    let mut chunks = IndexMap::<Window, Region, RandomState>::default();
    for &part in parts {
        for chunk in require(part, "chunks")?.as_sequence().into_iter().flatten() {
            let (corner, lens) = (
                sizes(require(chunk, "offsets")?, "an offset")?,
                sizes(require(chunk, "sizes")?, "a dimension")?,
            );
            builder.charge(1 + corner.len() + lens.len(), name.len())?;
            if !lens.contains(&0) {
                let bounds =
                    corner.iter().zip(&lens).map(|(&start, &len)| start..start.saturating_add(len)).collect();
                chunks.insert(bounds, bytes_at(data, places.get(&(name, Some(corner))))?);
            }
        }
    }
    let formats = data.formats;
    let chunks = chunks.into_iter().map(|(bounds, bytes)| {
        let lens: Dims = bounds.iter().map(|range| range.len()).collect();
        Chunk::new(bounds, move || {
            open_chunk(&bytes, dtype, &lens, formats).map_err(|error| {
                error.at(format_args!("chunk at byte {}", bytes.start())).in_file(bytes.path())
            })
        })
    });
    builder.add_tensor(View::chunked(dtype, &shape, chunks.collect())?)
}

fn open_chunk(bytes: &Region, dtype: DType, shape: &[usize], formats: Formats) -> Result<View> {
    let mut builder = Builder::new(bytes.context());
    formats.read(&mut builder, bytes)?;
    let fits = |view: &View| view.dtype() == dtype && view.shape() == shape && view.byte_len() <= bytes.len();
    let view = builder.finish().table.entries.first().map(|entry| entry.array.view.clone());
    view.filter(|view| fits(view) && view.as_stored().is_some())
        .ok_or_else(|| error!(Malformed, "it does not hold {dtype} of shape {shape:?}, as the metadata says"))
}
