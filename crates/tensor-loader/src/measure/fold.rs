//! Folds the tensors of repeated layers into one row.

use std::fmt::Write;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::{Inventory, Totals};

/// Each is a pass over all names. Stage, block, layer and expert are the most that models have.
const MOST_NUMBERS: usize = 4;

/// Tensors of one type and shape whose names differ only in their numbers. From [`Inventory::folded`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fold {
    /// Such as `layers.{0-31}.experts.{0-2,5}.up`. It stands for every combination, and for no other name.
    pub name: String,
    /// Where they are in [`Inventory::tensors`]. There is at least one.
    pub positions: Vec<usize>,
    /// Of all of them, also of those that are tied.
    pub totals: Totals,
}

/// A fold whose name is settled from its end up to `start`.
struct Partial<'n> {
    start: &'n str,
    end: String,
    positions: Vec<usize>,
}

impl Inventory {
    /// The tensors with repeated layers folded, in the order of the first of each fold.
    ///
    /// A number counts where it is a key of its own or ends one after `_`, so `w1` and `w3` stay apart.
    ///
    /// ```
    /// use tensor_loader::{Inventory, Tensor, Weights};
    ///
    /// let layers = (0..3).map(|layer| Tensor::from_slice(&format!("h.{layer}.norm"), &[1u8], &[1]).unwrap());
    /// let folds = Inventory::new(&Weights::from_tensors(layers)?).folded();
    /// assert_eq!((folds[0].name.as_str(), folds[0].totals.count), ("h.{0-2}.norm", 3));
    /// # Ok::<(), tensor_loader::Error>(())
    /// ```
    pub fn folded(&self) -> Vec<Fold> {
        let tensors = self.tensors();
        let alone =
            |at: usize| Partial { start: tensors[at].name(), end: String::new(), positions: vec![at] };
        let alone = (0..tensors.len()).map(alone).collect();
        let folds = (0..MOST_NUMBERS).fold(alone, |folds, _| self.fold_last_number(folds));
        let finish = |Partial { start, end, positions }: Partial<'_>| Fold {
            name: [start, &end].concat(),
            totals: positions.iter().map(|&at| self.totals_of(&tensors[at])).sum(),
            positions,
        };
        folds.into_iter().map(finish).collect()
    }

    fn fold_last_number<'n>(&'n self, folds: Vec<Partial<'n>>) -> Vec<Partial<'n>> {
        let mut groups = IndexMap::<_, (Vec<u64>, Vec<usize>), RandomState>::default();
        for Partial { start, end, positions } in folds {
            let tensor = &self.tensors()[positions[0]];
            let kind = (tensor.dtype(), tensor.shape(), tensor.scheme(), tensor.has_data());
            let (before, number, after) = split_at_last_number(start);
            let key = (before, number.is_some(), [after, &end].concat(), kind);
            let (numbers, members) = groups.entry(key).or_default();
            numbers.extend(number);
            members.extend(positions);
        }
        let mut folded = Vec::with_capacity(groups.len());
        for ((start, _, end, _), (numbers, positions)) in groups {
            folded.push(Partial { start, end: spelled(numbers) + &end, positions });
        }
        folded
    }
}

fn split_at_last_number(name: &str) -> (&str, Option<u64>, &str) {
    let mut end = name.len();
    for key in name.rsplit(['.', '/']) {
        let digits = key.rsplit('_').next().unwrap_or(key);
        // Only a number that is spelled the usual way can be spelled again.
        if let Some(number) = digits.parse::<u64>().ok().filter(|number| number.to_string() == digits) {
            return (&name[..end - digits.len()], Some(number), &name[end..]);
        }
        end = end.saturating_sub(key.len() + 1);
    }
    ("", None, name)
}

fn spelled(mut numbers: Vec<u64>) -> String {
    numbers.sort_unstable();
    let mut text = String::new();
    for run in numbers.chunk_by(|a, b| b - a == 1) {
        let _ = match run {
            [first, .., last] => write!(text, ",{first}-{last}"),
            _ => write!(text, ",{}", run[0]),
        };
    }
    let text = text.trim_start_matches(',');
    if numbers.len() > 1 { format!("{{{text}}}") } else { text.to_owned() }
}
