//! How NumPy names the members of an npz.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use zipview::Zip;

pub(super) const SUFFIX: &str = ".npy";

/// The keys of an npz in NumPy's order, each once, with the index of its entry in `zip`.
///
/// A key is an entry's name less one `.npy`. Of entries with one name the last wins, and `a` wins over
/// `a.npy`. Entries that are no arrays have keys too: only the [`MAGIC`](crate::MAGIC) tells.
pub fn npz_keys(zip: &Zip<'_>) -> Vec<(String, usize)> {
    let mut keys = Vec::with_capacity(zip.len());
    // For each key, its place in `keys` and whether its entry lacks the suffix.
    let mut seen = HashMap::with_capacity(zip.len());
    for entry in zip.entries() {
        let name = entry.raw_name();
        let key = name.strip_suffix(SUFFIX).unwrap_or(name);
        let is_bare = key.len() == name.len();
        match seen.entry(key) {
            Entry::Vacant(slot) => {
                slot.insert((keys.len(), is_bare));
                keys.push((key.to_owned(), entry.index()));
            }
            Entry::Occupied(mut slot) => {
                let (place, was_bare) = slot.get_mut();
                if is_bare || !*was_bare {
                    keys[*place].1 = entry.index();
                    *was_bare = is_bare;
                }
            }
        }
    }
    keys
}
