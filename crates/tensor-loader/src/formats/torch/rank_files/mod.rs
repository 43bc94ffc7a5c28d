//! One checkpoint for each rank, in which a tensor is a `DTensor` or a `ShardedTensor`. The names of the files
//! are those of verl and of accelerate.

mod placements;
mod shards;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use self::shards::{Share, read_rank};
use crate::catalog::{Builder, Catalog};
use crate::container::Folder;
use crate::error::bail;
use crate::formats::open::{Formats, LoneFile};
use crate::formats::ranks::{self, Copies, RankFiles, in_rank, rank_file, require_same, require_same_names};
use crate::view::window::{self, Window};
use crate::view::{Dims, Piece, View};
use crate::{Error, Result};

/// Where the configuration and the tokenizer are.
const SIDE_FILES: &str = "huggingface/";

/// Under any name, a file is a part if one of its distributed tensors is spread over several ranks.
pub(in crate::formats) fn is_part(file: &LoneFile<'_>) -> Result<bool> {
    let notes = &file.catalog.notes;
    if !notes.globals.iter().any(|global| global.ends_with(".DTensor") || global.ends_with(".ShardedTensor"))
    {
        return Ok(false);
    }
    let is_piece = |(name, value): (&str, &crate::Value)| match name.strip_suffix("._spec.tensor_meta.0") {
        Some(tensor) => file.catalog.view(&format!("{tensor}._local_tensor")).is_some_and(|local| {
            value.as_list().is_some_and(|shape| {
                !shape.iter().map(|len| len.as_i64()).eq(local.shape().iter().map(|&len| Some(len as i64)))
            })
        }),
        None => name.ends_with(".shards_metadata.1.shard_offsets"),
    };
    Ok(rank_file(file.name).is_some_and(|(ranks, rank)| ranks > Some(1) || rank > 0)
        || notes.metadata.iter().any(is_piece))
}

pub(in crate::formats) fn read(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    marker: &str,
    _: Formats,
) -> Result<()> {
    let world_size = rank_file(marker).and_then(|(ranks, _)| ranks);
    let names = || folder.names().filter_map(|(_, name)| Some((rank_file(name)?, name)));
    if let Some(((_, rank), name)) = names().find(|((ranks, _), _)| *ranks != world_size) {
        bail!(Malformed, "rank {rank} in {name:?} is from another run than {marker:?}");
    }
    let files = RankFiles::find(folder, |name| rank_file(name).map(|(_, rank)| rank))?;
    world_size.map_or(Ok(()), |count| files.require_count(count, "the world size"))?;
    files.open_ahead(folder)?;

    let (first, shares) = read_rank(builder, &folder.region(&files.0[0])?).map_err(in_rank(0))?;
    // For each distributed tensor, the share of each rank.
    let mut tensors: IndexMap<_, _, RandomState> =
        shares.into_iter().map(|(name, share)| (name, vec![share])).collect();
    let mut copies = Copies::default();
    for (rank, name) in files.0.iter().enumerate().skip(1) {
        let (file, shares) = read_rank(builder, &folder.region(name)?).map_err(in_rank(rank))?;
        require_same_tensors(rank, &file, &first)?;
        require_same_names(rank, shares.iter().map(|(name, _)| &**name), tensors.keys().map(|name| &**name))?;
        shares.into_iter().for_each(|(name, share)| tensors[&name].push(share));
        // Only rank 0's is read of an ordinary tensor, though nothing says that the others are the same.
        for (name, array) in file.arrays().filter(|(name, _)| !tensors.contains_key(*name)) {
            first.view(name).inspect(|read| copies.add(name, [(0, read), (rank, &array.view)]));
        }
    }
    let twins = find_twins(&tensors)?;

    let mut merged = HashMap::<_, (&[Share], View)>::default();
    for entry in &first.table.entries {
        let (name, mut entry) = (first.table.names.text(entry.name), entry.clone());
        if let Some(shares) = tensors.get(name) {
            let key = (entry.array.view.shape().to_vec(), shares[0].identity());
            let is_tied = |(others, _): &&(&[Share], View)| {
                others.iter().map(Share::identity).eq(shares.iter().map(Share::identity))
            };
            let whole = match merged.get(&key).filter(is_tied) {
                Some((_, tied)) => tied.clone(),
                None => assemble(builder, name, &entry.array.view, shares, &mut copies).map_err(|error| {
                    let mut error = error.at(format_args!("{name:?}"));
                    if world_size.is_none() {
                        error = error.at(format_args!("rank {} is missing, or one is damaged", files.len()));
                    }
                    twins.map_or(error.clone(), |twins| error.at(repeated(twins)))
                })?,
            };
            merged.insert(key, (shares, whole.clone()));
            entry.array = whole.into();
        }
        builder.add_entry(first.table.names.keys(entry.name), &entry, entry.role)?;
    }
    copies.require_equal(builder, folder)?;
    // A distributed tensor has its whole shape, which the pieces must cover.
    if world_size.is_none() && tensors.is_empty() {
        ranks::note_unknown_count(builder, files.len());
    }
    builder.add_notes(&first.notes, |name| Some(name))?;

    ranks::pass_over(folder, is_training_state)?;
    folder.list_subfolder(SIDE_FILES)?;
    folder.within(SIDE_FILES, |folder| builder.add_unopened(folder))?;
    builder.add_unopened(folder)
}

fn is_training_state(name: &str) -> bool {
    name.contains("_world_size_") && name.ends_with(".pt")
        || ranks::numbers::<2>(name, "optimizer_#_rank#.bin").is_some()
}

fn require_same_tensors(rank: usize, file: &Catalog, first: &Catalog) -> Result<()> {
    let [its, firsts] = [file, first].map(|file| file.arrays().map(|(name, _)| name));
    require_same_names(rank, its, firsts)?;
    file.arrays().try_for_each(|(name, array)| {
        let [its, firsts] = [Some(&array.view), first.view(name)]
            .map(|view| view.map(|view| (view.dtype().name(), view.shape())));
        its.zip(firsts).map_or(Ok(()), |(its, firsts)| require_same(rank, name, its, firsts))
    })
}

fn repeated([first, second]: [usize; 2]) -> String {
    format!("rank {first} is repeated: rank {second} has the same place among the ranks")
}

/// Two ranks that have the same place for every tensor. That is in order where meshes are smaller than the
/// world, but then each place is taken equally often.
fn find_twins(tensors: &IndexMap<String, Vec<Share>, RandomState>) -> Result<Option<[usize; 2]>> {
    let mut by_place = IndexMap::<Vec<_>, Vec<usize>, RandomState>::default();
    for rank in 0..tensors.values().next().map_or(0, Vec::len) {
        let Some(place) = tensors.values().map(|shares| shares[rank].place()).collect() else {
            return Ok(None);
        };
        by_place.entry(place).or_default().push(rank);
    }
    let most = by_place.values().max_by_key(|ranks| ranks.len());
    let Some(most @ &[first, second, ..]) = most.map(Vec::as_slice) else { return Ok(None) };
    if by_place.values().any(|ranks| ranks.len() < most.len()) {
        return Err(Error::malformed(repeated([first, second])));
    }
    Ok(Some([first, second]))
}

fn assemble(
    builder: &Builder,
    name: &str,
    whole: &View,
    shares: &[Share],
    copies: &mut Copies,
) -> Result<View> {
    // Releases store the mesh's shape in different ways, but the ranks together always fill it.
    let mut mesh = Dims::new();
    for coordinate in shares.iter().filter_map(Share::place) {
        mesh.resize(mesh.len().max(coordinate.len()), 0);
        mesh.iter_mut().zip(coordinate).for_each(|(len, index)| *len = index.saturating_add(1).max(*len));
    }
    let mut pieces = IndexMap::<Window, (usize, View), RandomState>::default();
    for (rank, share) in shares.iter().enumerate() {
        require_same(rank, "the placement", share.placements(), shares[0].placements())?;
        let boxes = match share {
            Share::InMesh { coordinate: None, .. } => continue,
            Share::InMesh { local, placements, coordinate: Some(coordinate) } => {
                placements::place(builder, local, whole.shape(), placements, [&mesh, coordinate])
                    .map_err(in_rank(rank))?
            }
            Share::Boxes { boxes, .. } => boxes.clone(),
        };
        for (bounds, view) in boxes.into_iter().filter(|(bounds, _)| window::count(bounds) > 0) {
            require_same(rank, "the type", view.dtype().name(), whole.dtype().name())?;
            // Of copies, the first is read.
            let (first, read) = pieces.entry(bounds).or_insert_with(|| (rank, view.clone()));
            if *first != rank && ranks::is_worth_comparing(whole.shape()) {
                copies.add(name, [(*first, read), (rank, &view)]);
            }
        }
    }
    View::of_pieces(
        whole.dtype(),
        whole.shape(),
        pieces.into_iter().map(|(bounds, (_, view))| Piece::new(bounds, view)).collect(),
    )
    .map_err(|error| error.at("a rank is repeated or from another run"))
}
