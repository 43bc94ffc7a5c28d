//! Finds the steps after which two models would have the same names.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::{Layout, Tensor, Weights};

/// A wrapper adds no more keys than this in front of a model's names.
const DEEPEST_PREFIX: usize = 4;
/// An end that more names than this have, such as a last key, says little about where they belong.
const MOST_NAMESAKES: usize = 8;

/// Steps that pair more tensors of two models than their present names do. They apply in the order of the fields.
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/torch/mlp.pt");
/// use tensor_loader::{Pairing, Weights};
///
/// let checkpoint = Weights::open(path)?;
/// let pairing = Pairing::suggest(&checkpoint, &checkpoint.state_dict()?).unwrap();
/// assert_eq!((pairing.subtree_a.as_deref(), pairing.pairs), (Some("model"), 6));
/// # Ok::<(), tensor_loader::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pairing {
    /// The [`subtree`](Weights::subtree) to take of the first model.
    pub subtree_a: Option<String>,
    /// The same for the second.
    pub subtree_b: Option<String>,
    /// Whether to take the [`state_dict`](Weights::state_dict) of both.
    pub state_dict: bool,
    /// Whether both must be [`dequantized`](Weights::dequantized).
    pub dequantize: bool,
    /// The [layout](Weights::in_layout) to bring both into.
    pub layout: Option<Layout>,
    /// How many tensors then have a partner.
    pub pairs: usize,
}

impl Pairing {
    /// How many tensors of `a` have a partner in `b`: one of their name, whose values have their shape.
    pub fn count(a: &Weights, b: &Weights) -> usize {
        let fits = |a: &Tensor| b.get(a.name()).is_some_and(|b| a.value_shape() == b.value_shape());
        a.tensors().filter(fits).count()
    }

    /// The fewest steps that leave the fewest tensors without a partner. `None` if no steps help, or if they
    /// pair so few that it may be chance. Reads settings, and no values.
    pub fn suggest(a: &Weights, b: &Weights) -> Option<Self> {
        let pairs_now = Self::count(a, b);
        let (mut best, mut fewest_lone) = (None, a.len() + b.len() - 2 * pairs_now);
        if fewest_lone == 0 {
            return None;
        }
        // An optimizer and a running average can make a checkpoint several times as long as its model.
        let fewest_pairs = (pairs_now + 1).max(a.len().min(b.len()) / 8);
        for candidate in candidates(a, b) {
            let side = |model, prefix: &Option<String>| candidate.apply(model, prefix.as_deref());
            let Some(a) = side(a, &candidate.subtree_a) else { continue };
            let Some(b) = side(b, &candidate.subtree_b) else { continue };
            let pairs = Self::count(&a, &b);
            let lone = a.len() + b.len() - 2 * pairs;
            if pairs >= fewest_pairs && 2 * pairs >= a.len().min(b.len()) && lone < fewest_lone {
                (best, fewest_lone) = (Some(Self { pairs, ..candidate }), lone);
            }
            if fewest_lone == 0 {
                break;
            }
        }
        best
    }

    /// `None` if a step fails, and so is none to suggest.
    fn apply(&self, model: &Weights, prefix: Option<&str>) -> Option<Weights> {
        let model = model.subtree(prefix.unwrap_or_default()).ok()?;
        let model = if self.state_dict { model.state_dict().ok()? } else { model };
        let model = if self.dequantize { model.dequantized().ok()? } else { model };
        self.layout.iter().try_fold(model, |model, &layout| model.in_layout(layout).ok())
    }
}

/// Those with fewer steps first.
fn candidates(a: &Weights, b: &Weights) -> Vec<Pairing> {
    let subtrees = likeliest_prefixes(a, b).map(|prefixes| {
        let [subtree_a, subtree_b] = prefixes.map(|prefix| (!prefix.is_empty()).then(|| prefix.to_owned()));
        Pairing { subtree_a, subtree_b, ..Pairing::default() }
    });
    let state_dicts = Pairing { state_dict: true, ..Pairing::default() };
    let mut all: Vec<_> = [Pairing::default()].into_iter().chain(subtrees).chain([state_dicts]).collect();
    if a.tensors().chain(b).any(|tensor| tensor.is_quantized()) {
        all.extend(all.clone().into_iter().map(|steps| Pairing { dequantize: true, ..steps }));
    }
    let as_stored = all.clone();
    for &layout in Layout::ALL {
        all.extend(as_stored.iter().map(|steps| Pairing { layout: Some(layout), ..steps.clone() }));
    }
    all.split_off(1)
}

/// The prefixes under which most names agree, and of those the shortest.
fn likeliest_prefixes<'w>(a: &'w Weights, b: &'w Weights) -> Option<[&'w str; 2]> {
    let mut prefixes_in_b = HashMap::<_, Vec<_>>::default();
    for (prefix, rest) in b.names().flat_map(splits) {
        let prefixes = prefixes_in_b.entry(rest).or_default();
        prefixes.extend((prefixes.len() <= MOST_NAMESAKES).then_some(prefix));
    }
    let mut votes = HashMap::<_, usize>::default();
    for (ours, rest) in a.names().flat_map(splits) {
        let telling = prefixes_in_b.get(rest).filter(|prefixes| prefixes.len() <= MOST_NAMESAKES);
        for &theirs in telling.into_iter().flatten().filter(|&&theirs| theirs != ours) {
            *votes.entry([ours, theirs]).or_default() += 1;
        }
    }
    let best = votes.into_iter().min_by_key(|&([a, b], votes)| (Reverse(votes), a.len() + b.len(), a, b));
    best.map(|(prefixes, _)| prefixes)
}

/// The ways to read `name` as a prefix and a name within that subtree.
fn splits(name: &str) -> impl Iterator<Item = (&str, &str)> {
    let separators = name.match_indices(['.', '/']).take(DEEPEST_PREFIX);
    [("", name)].into_iter().chain(separators.map(|(at, _)| (&name[..at], &name[at + 1..])))
}
