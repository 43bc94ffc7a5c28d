//! Meta's `consolidated.NN.pth`. No file says how a tensor was cut, so that follows from its name.

use super::open::{Formats, LoneFile};
use super::ranks::{Copies, RankFiles, note_unknown_count, numbers, require_same, require_same_names};
use crate::Result;
use crate::catalog::{Builder, Catalog, Config};
use crate::container::Folder;
use crate::error::bail;
use crate::hub::PARAMS;
use crate::view::View;

const SECOND_FILE: &str = "consolidated.01.pth";
/// Its rows, or the columns of the second, tell how many files there must be.
const WITNESSES: [(&str, usize); 2] =
    [("layers.0.attention.wq.weight", 0), ("layers.0.attention.wo.weight", 1)];

fn rank_of(name: &str) -> Option<usize> {
    numbers(name, "consolidated.#.pth").map(|[rank]| rank)
}

pub(super) fn is_marker(name: &str) -> bool {
    rank_of(name).is_some()
}

pub(super) fn is_model(folder: &mut Folder<'_>, _marker: &str) -> Result<bool> {
    Ok(folder.has(PARAMS) || folder.has(SECOND_FILE))
}

pub(super) fn is_part(file: &LoneFile<'_>) -> Result<bool> {
    let Some(rank) = rank_of(file.name) else { return Ok(false) };
    let Some(mut folder) = file.folder()? else { return Ok(rank > 0) };
    let params = Params::read(&mut folder)?;
    Ok(rank > 0
        || folder.has(SECOND_FILE)
        || params.files_needed(file.catalog).is_some_and(|files| files > 1))
}

struct Params(Option<Config>);

impl Params {
    fn read(folder: &mut Folder<'_>) -> Result<Self> {
        folder.get(PARAMS)?.map(|file| Config::read(PARAMS, &file)).transpose().map(Self)
    }

    fn get(&self, key: &str) -> Option<usize> {
        self.0.as_ref()?.get(key).as_u64()?.try_into().ok().filter(|&size| size > 0)
    }

    /// How many files like `first` hold all heads of attention.
    fn files_needed(&self, first: &Catalog) -> Option<usize> {
        let of_heads = || self.get("n_heads")?.checked_mul(self.get("head_dim")?);
        let whole = of_heads().or(self.get("dim")).or(width(first))?;
        let piece = WITNESSES.iter().find_map(|&(name, axis)| first.view(name)?.shape().get(axis))?;
        (*piece > 0).then(|| whole.div_ceil(*piece))
    }
}

fn width(file: &Catalog) -> Option<usize> {
    file.view("norm.weight").map(View::len)
}

enum Cut {
    Along(usize),
    /// By rows, of which a file has one head at least, even if there are more files than heads.
    ByKeyHeads,
    Not,
    Unknown,
}

impl Cut {
    fn of(name: &str, piece: &View, width: Option<usize>) -> Self {
        let layer = name.strip_suffix(".weight").and_then(|module| module.rsplit('.').next());
        match (layer, piece.shape()) {
            _ if name.ends_with("norm.weight") || name == "rope.freqs" => Self::Not,
            (Some("wq" | "w1" | "w3"), [_, _]) => Self::Along(0),
            (Some("output"), [_, _]) if name == "output.weight" => Self::Along(0),
            (Some("wk" | "wv"), [_, _]) => Self::ByKeyHeads,
            (Some("wo" | "w2"), [_, _]) => Self::Along(1),
            // Llama 3 cuts the words, and earlier ones each word's vector.
            (Some("tok_embeddings"), &[_, columns]) if width.is_some() => {
                Self::Along(usize::from(Some(columns) != width))
            }
            _ => Self::Unknown,
        }
    }
}

fn are_equal(builder: &Builder, pieces: &[View]) -> Result<bool> {
    pieces[1..]
        .iter()
        .try_fold(true, |equal, piece| Ok(equal && piece.has_same_elements(&pieces[0], &builder.context)?))
}

pub(super) fn read(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    _marker: &str,
    formats: Formats,
) -> Result<()> {
    let (files, params) = (RankFiles::find(folder, rank_of)?, Params::read(folder)?);
    files.open_ahead(folder)?;
    let ranks: Vec<_> =
        (0..files.len()).map(|rank| files.read(builder, folder, rank, formats)).collect::<Result<_>>()?;
    let first = &ranks[0];
    for (rank, file) in ranks.iter().enumerate() {
        let [its, firsts] = [file, first].map(|file| file.arrays().map(|(name, _)| name));
        require_same_names(rank, its, firsts)?;
    }
    let pieces_of = |name: &str| ranks.iter().filter_map(|file| file.view(name)).cloned().collect::<Vec<_>>();
    for (name, _) in first.arrays() {
        let pieces = pieces_of(name);
        let is_unknown = matches!(Cut::of(name, &pieces[0], width(first)), Cut::Unknown);
        for (rank, piece) in pieces.iter().enumerate().filter(|_| !is_unknown) {
            let [its, firsts] = [piece, &pieces[0]].map(|piece| (piece.dtype().name(), piece.shape()));
            require_same(rank, name, its, firsts)?;
        }
    }
    match params.files_needed(first) {
        Some(needed) => {
            files.require_count(
                needed,
                &format!("by {PARAMS} and the size of a piece, the number of files"),
            )?;
        }
        None => note_unknown_count(builder, files.len()),
    }
    if let Some((name, _)) = WITNESSES.iter().find(|(name, _)| first.view(name).is_some()) {
        files.require_originals(builder, folder, &pieces_of(name))?;
    }
    if files.len() == 1 {
        return builder.absorb(first).and_then(|()| builder.add_unopened(folder));
    }

    let mut uncut = Copies::default();
    for (name, array) in first.arrays() {
        if matches!(Cut::of(name, &array.view, width(first)), Cut::Not) {
            let pieces = pieces_of(name);
            (1..).zip(&pieces[1..]).for_each(|copy| uncut.add(name, [(0, &array.view), copy]));
        }
    }
    uncut.require_equal(builder, folder)?;

    let copies = params.get("n_kv_heads").map_or(1, |heads| files.len().div_ceil(heads));
    for (name, _) in first.arrays() {
        let pieces = pieces_of(name);
        let whole = match Cut::of(name, &pieces[0], width(first)) {
            Cut::Along(axis) => Some(View::concat(&pieces, axis)?),
            Cut::ByKeyHeads => Some(join_key_heads(builder, name, &pieces, copies)?),
            Cut::Not => Some(pieces[0].clone()),
            Cut::Unknown => are_equal(builder, &pieces)?.then(|| pieces[0].clone()),
        };
        builder.under(name, |builder| match whole {
            Some(whole) => builder.add_tensor(whole),
            None => builder.skip("it differs between the files, and nothing says how it was cut"),
        })?;
    }
    builder.add_notes(&first.notes, |name| Some(name))?;
    builder.add_unopened(folder)
}

/// Each piece is in `copies` files in a row. One layer is enough to make sure of that.
fn join_key_heads(builder: &Builder, name: &str, pieces: &[View], copies: usize) -> Result<View> {
    if name.starts_with("layers.0.") && !are_equal(builder, &pieces[..copies])? {
        bail!(
            Unsupported,
            "there are more files than n_kv_heads, but they do not repeat the heads of {name:?}"
        );
    }
    View::concat(&pieces.iter().step_by(copies).cloned().collect::<Vec<_>>(), 0)
}
