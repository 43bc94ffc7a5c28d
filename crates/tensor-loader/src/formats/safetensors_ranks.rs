//! A distributed checkpoint as safetensors files, each of which says where its pieces start. Neither the
//! whole shapes nor the number of ranks are stored.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::open::{Formats, LoneFile};
use super::ranks::{self, count_without_gap, in_rank, numbers};
use crate::Result;
use crate::catalog::{Builder, Catalog, Config, parse_json};
use crate::container::Folder;
use crate::error::{bail, error};
use crate::hub::{CONFIG, keys};
use crate::view::window::{self, Window};
use crate::view::{Dims, Piece, View};

const OFFSETS: &str = "__metadata__.DCP_SHARDING_INFO";
/// How the name of a model's embedding of tokens ends.
const EMBEDDINGS: [&str; 3] = ["embed_tokens.weight", "word_embeddings.weight", "wte.weight"];

/// The pieces of each tensor, with their ranks and places.
type Tensors = IndexMap<String, Vec<(usize, Window, View)>, RandomState>;

/// The rank, which of its files this is, and how many files a rank has at most.
fn place_of(name: &str) -> Option<[usize; 3]> {
    let [shard, file, files] = numbers(name, "shard-#-model-#-of-#.safetensors")?;
    Some([shard.checked_sub(1)?, file, files])
}

pub(super) fn is_marker(name: &str) -> bool {
    place_of(name).is_some()
}

/// A file that one process saved has the note on offsets too.
pub(super) fn is_part(file: &LoneFile<'_>) -> Result<bool> {
    Ok(is_marker(file.name) && file.catalog.notes.metadata.get(OFFSETS).is_some())
}

/// Each tensor of a file, with its place in the whole.
fn pieces(file: &Catalog) -> Result<Vec<(&str, Window, &View)>> {
    let Some(offsets) = file.notes.metadata.get(OFFSETS).and_then(|text| text.as_str()) else {
        bail!(Malformed, "its metadata lacks DCP_SHARDING_INFO");
    };
    let offsets = parse_json(offsets.as_bytes()).map_err(|error| error.at("DCP_SHARDING_INFO"))?;
    let bounds = |name: &str, view: &View| {
        let corner =
            offsets[name]["saved_offsets"].as_array().filter(|corner| corner.len() == view.shape().len())?;
        let corner: Option<Dims> = corner.iter().map(|start| start.as_u64()?.try_into().ok()).collect();
        window::at(&corner?, view.shape())
    };
    let place = |(name, view): (_, _)| match bounds(name, view) {
        Some(bounds) => Ok((name, bounds, view)),
        None => Err(error!(Malformed, "DCP_SHARDING_INFO does not say where {name:?} starts")),
    };
    file.arrays().map(|(name, array)| (name, &array.view)).map(place).collect()
}

pub(super) fn read(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    _marker: &str,
    formats: Formats,
) -> Result<()> {
    let mut files: Vec<_> =
        folder.names().filter_map(|(_, name)| Some((place_of(name)?, name.to_owned()))).collect();
    files.sort_unstable();
    let rank_count = count_without_gap(files.iter().map(|([rank, ..], _)| *rank))
        .map_err(|error| error.at("with shard-00001 as rank 0"))?;
    folder.open_ahead(files.iter().map(|(_, name)| &**name))?;

    let mut tensors = Tensors::default();
    for ([rank, _, most_files], name) in &files {
        ranks::require_same(*rank, "the number of files", most_files, &files[0].0[2])?;
        let file = ranks::read_file(builder, folder, name, formats).map_err(in_rank(*rank))?;
        for (name, bounds, view) in pieces(&file).map_err(in_rank(*rank))? {
            tensors.entry(name.to_owned()).or_default().push((*rank, bounds, view.clone()));
        }
        builder.add_notes(&file.notes, |name| {
            Some(name).filter(|name| !name.starts_with("__metadata__.DCP_"))
        })?;
    }
    // Which files a rank writes depends on its pieces, but some rank writes each.
    let mut numbers: Vec<_> = files.iter().map(|([_, file, _], _)| *file).collect();
    numbers.sort_unstable();
    if let Some(([_, _, last], _)) = files.first().filter(|([_, _, last], _)| numbers.last() != Some(last)) {
        bail!(Malformed, "file {last} of {last} is missing from every rank");
    }
    for (name, pieces) in &tensors {
        let whole = assemble(pieces, rank_count).map_err(|error| error.at(format_args!("{name:?}")))?;
        builder.under(name, |builder| builder.add_tensor(whole))?;
    }
    if !is_whole_by_config(folder, &tensors, rank_count)? {
        ranks::note_unknown_count(builder, rank_count);
    }
    builder.add_unopened(folder)
}

/// Whether `config.json` shows that no last rank is lost. Fails if it shows that one is.
fn is_whole_by_config(folder: &mut Folder<'_>, tensors: &Tensors, rank_count: usize) -> Result<bool> {
    let mut embeddings = tensors.iter().filter(|(name, _)| EMBEDDINGS.iter().any(|end| name.ends_with(end)));
    // Of several, as a model with a decoder has, the config does not say which is meant.
    let (Some((name, pieces)), None) = (embeddings.next(), embeddings.next()) else { return Ok(false) };
    let Some(config) = folder.get(CONFIG)? else { return Ok(false) };
    let config = Config::read(CONFIG, &config)?;
    let size = |key: &str| config.get(keys::TEXT_CONFIG)[key].as_u64().or(config.get(key).as_u64());

    let (mut is_known, mut is_cut) = (true, false);
    for (axis, key) in ["vocab_size", "hidden_size"].into_iter().enumerate() {
        let ranges = || pieces.iter().filter_map(|(_, bounds, _)| bounds.get(axis));
        let len = ranges().map(|range| range.end as u64).max().unwrap_or(0);
        let is_cut_here = ranges().any(|range| range.start > 0);
        // Some models have an embedding that is narrower than their layers.
        if axis == 1 && !is_cut_here {
            continue;
        }
        match size(key) {
            Some(wanted) if len < wanted => bail!(
                Malformed,
                "rank {rank_count} is missing: {name:?} reaches to {len} along axis {axis}, but {key} in {CONFIG} \
                 is {wanted}"
            ),
            wanted => is_known &= wanted == Some(len),
        }
        is_cut |= is_cut_here;
    }
    // The ranks of a pipeline's later stages have no piece of the embedding, but the last layer.
    let has_last_layer = match (
        tensors.keys().filter_map(|name| layer_of(name)).max(),
        size("num_hidden_layers"),
    ) {
        (Some(last), Some(wanted)) if last < wanted.saturating_sub(1) => bail!(
            Malformed,
            "rank {rank_count} is missing: the last layer is number {last}, but num_hidden_layers in {CONFIG} is \
             {wanted}"
        ),
        (last, wanted) => last.and(wanted).is_some(),
    };
    Ok(is_known && is_cut && has_last_layer && pieces.len() == rank_count)
}

/// The 3 of `model.layers.3.mlp.weight`.
fn layer_of(name: &str) -> Option<u64> {
    name.split('.').skip_while(|key| !matches!(*key, "layers" | "layer" | "h")).nth(1)?.parse().ok()
}

fn assemble(pieces: &[(usize, Window, View)], rank_count: usize) -> Result<View> {
    let (first_rank, _, first) = pieces[0].clone();
    let (mut shape, mut holders) = (Dims::from(first.shape()), HashMap::default());
    for (rank, bounds, view) in pieces {
        if (view.dtype(), bounds.len()) != (first.dtype(), shape.len()) {
            bail!(
                Malformed,
                "rank {rank} is from another run than rank {first_rank}: the type or the axes differ"
            );
        }
        // Just one rank saves what several have.
        if let Some(other) = holders.insert(bounds, rank).filter(|_| view.len() > 0) {
            bail!(Malformed, "rank {other} is repeated: rank {rank} has the same piece");
        }
        shape.iter_mut().zip(bounds).for_each(|(len, range)| *len = range.end.max(*len));
    }
    let holders: Vec<_> = pieces.iter().map(|&(rank, ..)| rank).collect();
    let pieces = pieces.iter().map(|(_, bounds, view)| Piece::new(bounds.clone(), view.clone()));
    View::of_pieces(first.dtype(), &shape, pieces.collect()).map_err(|error| {
        let absent = (0..rank_count).find(|rank| holders.binary_search(rank).is_err()).unwrap_or(rank_count);
        error.at(format_args!("a file of rank {absent} is missing, or one is from another run"))
    })
}
