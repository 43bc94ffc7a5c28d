//! The folders of `torch.distributed.checkpoint`. Each chunk of a tensor is a whole checkpoint within a
//! data file, and `.metadata` says where.

mod chunks;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use pickle_vm::{Dict, Value};

use self::chunks::{Chunk, DataFiles, writer_of};
use super::storage;
use crate::catalog::Builder;
use crate::container::Folder;
use crate::error::{bail, error};
use crate::formats::open::{Formats, LoneFile};
use crate::formats::python::scalars::sizes;
use crate::formats::python::{self, attribute};
use crate::formats::ranks::{self, Copies, RankFiles, metadata_rank, require_same};
use crate::view::window::{self, Window};
use crate::view::{Dims, Piece, View};
use crate::{DType, ErrorKind, Result};

const METADATA: &str = ".metadata";

/// Where the bytes of a value, or of its chunk at an offset, lie, by the number of the metadata file.
type Places<'p> = HashMap<(usize, &'p str, Option<Dims>), Value<'p>>;

/// What shows whether ranks that saved without coordination belong together, and are all there.
#[derive(Default)]
struct Evidence {
    copies: Copies,
    /// Whether some tensor is cut among all ranks, so that a further one would have left a hole in it.
    spans_all_ranks: bool,
}

fn require<'p>(object: Value<'p>, name: &str) -> Result<Value<'p>> {
    attribute(object, name).ok_or_else(|| error!(Malformed, "the metadata lacks {name}"))
}

fn dict<'p>(object: Value<'p>, name: &str) -> Result<Dict<'p>> {
    require(object, name)?.as_dict().ok_or_else(|| error!(Malformed, "the metadata's {name} is not a dict"))
}

pub(in crate::formats) fn is_part(file: &LoneFile<'_>) -> Result<bool> {
    Ok(writer_of(file.name).or(metadata_rank(file.name)).is_some())
}

/// Ranks that save without coordination each write their own metadata. Beside a common one, those are left
/// from an earlier checkpoint, and PyTorch ignores them too.
fn metadata_files(folder: &mut Folder<'_>) -> Result<RankFiles> {
    if folder.has(METADATA) {
        ranks::pass_over(folder, |name| metadata_rank(name).is_some())?;
        return Ok(RankFiles(vec![METADATA.to_owned()]));
    }
    let files = RankFiles::find(folder, metadata_rank)?;
    if folder.names().any(|(_, name)| writer_of(name) >= Some(files.len())) {
        bail!(Malformed, "rank {} is missing its metadata", files.len());
    }
    Ok(files)
}

pub(in crate::formats) fn read(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    _marker: &str,
    formats: Formats,
) -> Result<()> {
    let names = metadata_files(folder)?;
    let rank_count = Some(names.len()).filter(|_| !folder.has(METADATA));
    let data_files = folder.names().map(|(_, name)| name).filter(|name| writer_of(name).is_some());
    let all: Vec<_> = data_files.map(str::to_owned).chain(names.0.clone()).collect();
    folder.open_ahead(all.iter().map(String::as_str))?;
    let files: Vec<_> = names.0.iter().map(|name| folder.read(name)).collect::<Result<_>>()?;
    let pickles = files
        .iter()
        .map(|file| python::evaluate(builder, file, 0).map_err(|error| error.in_file(file.path())));
    let pickles: Vec<_> = pickles.collect::<Result<_>>()?;

    let mut places = Places::default();
    let mut values = IndexMap::<&str, Vec<(usize, Value<'_>)>, RandomState>::default();
    let mut paths = HashMap::default();
    for (rank, metadata) in pickles.iter().map(|pickle| pickle.root()).enumerate() {
        for (index, place) in dict(metadata, "storage_data")?.assignments() {
            let offset = attribute(index, "offset")
                .filter(|offset| !offset.is_none())
                .map(|offset| sizes(offset, "an offset"))
                .transpose()?;
            let name = require(index, "fqn")?.as_str().unwrap_or_default();
            builder.charge(1 + offset.as_ref().map_or(0, Dims::len), name.len())?;
            let writer = attribute(place, "relative_path").and_then(Value::as_str).and_then(writer_of);
            if let Some(writer) = writer.filter(|&writer| rank_count.is_some() && writer != rank) {
                bail!(
                    Malformed,
                    "rank {writer} is repeated: the metadata of rank {rank} describes its files"
                );
            }
            places.insert((rank, name, offset), place);
        }
        for (name, value) in dict(metadata, "state_dict_metadata")?.assignments() {
            let name =
                name.as_str().ok_or_else(|| error!(Malformed, "a name in the metadata is not a string"))?;
            builder.charge(1, name.len())?;
            values.entry(name).or_default().push((rank, value));
        }
        for (name, keys) in dict(metadata, "planner_data").into_iter().flat_map(Dict::assignments) {
            let name = name.as_str().unwrap_or_default();
            builder.charge(1, name.len())?;
            paths.insert(name, keys);
        }
    }

    let (mut data, mut evidence) = (DataFiles::new(folder, formats), Evidence::default());
    for (name, parts) in values {
        let mark = builder.path.mark();
        keys(name, paths.get(name).copied()).into_iter().for_each(|key| builder.path.push(key));
        match read_value(builder, &mut data, &places, name, &parts, rank_count, &mut evidence) {
            Err(error) if error.kind() == ErrorKind::Unsupported => builder.skip(error)?,
            result => result.map_err(|error| builder.here(error))?,
        }
        builder.path.restore(mark);
    }
    evidence.copies.require_equal(builder, folder)?;
    if let Some(count) = rank_count.filter(|_| !evidence.spans_all_ranks) {
        ranks::note_unknown_count(builder, count);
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

/// The type and the whole shape. `None` for a value that is no tensor.
fn layout(value: Value<'_>) -> Result<Option<(DType, Dims)>> {
    let Some(properties) = attribute(value, "properties") else { return Ok(None) };
    let by_position =
        || properties.as_object()?.state()?.index(0).filter(|first| first.as_global().is_some());
    let dtype = storage::dtype(by_position().map_or_else(|| require(properties, "dtype"), Ok)?)?;
    Ok(Some((dtype, sizes(require(value, "size")?, "a dimension")?)))
}

/// `parts` are what each metadata file says of the value. `rank_count` is their number, if each rank has one.
fn read_value(
    builder: &mut Builder,
    data: &mut DataFiles<'_, '_>,
    places: &Places<'_>,
    name: &str,
    parts: &[(usize, Value<'_>)],
    rank_count: Option<usize>,
    evidence: &mut Evidence,
) -> Result<()> {
    let Some((dtype, shape)) = layout(parts[0].1)? else {
        return data.chunk(places.get(&(parts[0].0, name, None)))?.list(builder);
    };
    let mut chunks = IndexMap::<Window, (usize, Chunk), RandomState>::default();
    for &(rank, part) in parts {
        let its = layout(part)?.map(|(dtype, shape)| (dtype.name(), shape));
        builder.charge(its.as_ref().map_or(0, |(_, shape)| shape.len()), 0)?;
        require_same(rank, "its type and shape", its.unwrap_or_default(), (dtype.name(), shape.clone()))?;
        for chunk in require(part, "chunks")?.as_sequence().into_iter().flatten() {
            let (corner, lens) = (
                sizes(require(chunk, "offsets")?, "an offset")?,
                sizes(require(chunk, "sizes")?, "a dimension")?,
            );
            builder.charge(1 + corner.len() + lens.len(), name.len())?;
            if !lens.contains(&0) {
                let bounds = window::at(&corner, &lens)
                    .ok_or_else(|| error!(Malformed, "a chunk's offsets do not fit its sizes"))?;
                let chunk = data.chunk(places.get(&(rank, name, Some(corner))))?;
                // Without coordination, each rank saves its copy of what all have.
                match chunks.get(&bounds) {
                    None => drop(chunks.insert(bounds, (rank, chunk))),
                    Some((first, read)) if *first != rank && ranks::is_worth_comparing(&shape) => {
                        let (read, copy) = (read.open(dtype, &lens)?, chunk.open(dtype, &lens)?);
                        evidence.copies.add(name, [(*first, &read), (rank, &copy)]);
                    }
                    Some(_) => {}
                }
            }
        }
    }
    evidence.spans_all_ranks |= chunks.len() > 1 && rank_count == Some(parts.len());
    builder.context.note_deferred();
    let pieces = chunks.into_iter().map(|(bounds, (_, chunk))| {
        let lens = window::shape(&bounds);
        Piece::deferred(bounds, move || chunk.open(dtype, &lens))
    });
    let whole = View::of_pieces(dtype, &shape, pieces.collect()).map_err(|error| match rank_count {
        Some(next) => error.at(format_args!("rank {next} is missing, or one is from another run")),
        None => error,
    });
    builder.add_tensor(whole?)
}
