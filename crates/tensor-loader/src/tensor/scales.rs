//! Whether the scales of quantized tensors are tensors of their own.

use std::cell::LazyCell;

use foldhash::{HashMap, HashSet};

use crate::Tensor;
use crate::source::Storage;
use crate::view::Quantization;

/// Names a tensor of a quantized model folder under any name and in any copy: its model, and its position there.
pub(crate) type PairingKey = (usize, u32);

impl Tensor {
    pub(crate) fn paired_as(&self) -> Option<PairingKey> {
        let (pairings, position) = self.entry().array.pairing()?;
        Some((std::ptr::from_ref(pairings).addr(), position))
    }

    /// Those of the other tensors of its layer, if it holds the codes of a model folder.
    pub(crate) fn keys_of_parts(&self) -> Option<Vec<PairingKey>> {
        let ((model, _), Quantization::Layer(layer)) = (self.paired_as()?, self.quantization()?) else {
            return None;
        };
        Some(layer.parts.iter().map(|part| (model, part.position)).collect())
    }

    /// The storages that it is made from, such as the bytes of 4-bit zero points. `None` for one that lies in no
    /// file, since `load` packs many tensors into one.
    fn stored_in(&self) -> Vec<Option<u64>> {
        let (view, mut ids) = (self.view(), Vec::new());
        let visited = view.inputs(&view.whole(), &mut |storage, _| {
            ids.push(storage.frame().is_input().then(|| storage.id()));
        });
        if visited.is_err() || ids.is_empty() { vec![None] } else { ids }
    }

    /// Whether it is the one zero point that a reader supplies where a file has none.
    fn is_implied_zero_point(&self) -> bool {
        let is_made_up =
            |storage: &Storage| !storage.frame().is_input() && storage.len() == self.dtype().size() as u64;
        self.path().next_back() == Some("zero_point")
            && self.view().as_stored().is_some_and(|its| is_made_up(&its.storage))
    }

    /// Whether each of the `keys` of its parts is there under a name by which a reader would find it.
    fn has_parts_among(&self, keys: &[PairingKey], names: &HashMap<&str, PairingKey>) -> bool {
        let Some(Quantization::Layer(layer)) = self.quantization() else { return false };
        let Some(stem) = self.name().strip_suffix(&layer.endings[0]) else { return false };
        let key_of = |ending: &String| names.get(&*[stem, ending].concat());
        keys.iter().zip(&layer.endings[1..]).all(|(key, ending)| key_of(ending) == Some(key))
    }
}

/// Those of `tensors` whose real values would be lost if only the elements of all `tensors` were kept.
///
/// That is each quantized tensor, unless its scales are among `tensors` themselves, as in a whole CTranslate2
/// model or model folder, and their names still show whose they are. A copy of its elements in a format that knows no quantization is then only integers.
pub fn bare_codes(tensors: &[Tensor]) -> Vec<&Tensor> {
    let mut quantized: Vec<_> = tensors.iter().filter(|tensor| tensor.is_quantized()).collect();
    if !quantized.is_empty() {
        let storages: HashSet<_> = tensors.iter().filter_map(Tensor::storage).collect();
        let in_files = LazyCell::new(|| {
            tensors
                .iter()
                .filter(|its| its.entry().array.is_quantization_part() || its.len() == 1)
                .flat_map(Tensor::stored_in)
                .flatten()
                .collect::<HashSet<_>>()
        });
        let is_listed = |part: &Tensor| {
            part.storage().is_some_and(|storage| storages.contains(&storage))
                || part.is_implied_zero_point()
                || part.stored_in().iter().all(|id| id.is_some_and(|id| in_files.contains(&id)))
        };
        let paired: HashSet<_> = tensors.iter().filter_map(Tensor::paired_as).collect();
        let mut is_whole = HashMap::default();
        // Any tensor among layers that are not understood may be a scale.
        let mut has_all_of_scope = |tensor: &Tensor| {
            let Some(((pairings, at), (model, _))) = tensor.entry().array.pairing().zip(tensor.paired_as())
            else {
                return true;
            };
            let all = pairings.not_understood_with(at);
            *is_whole
                .entry(all.as_ptr())
                .or_insert_with(|| all.iter().all(|&at| paired.contains(&(model, at))))
        };
        let names: HashMap<_, _> =
            tensors.iter().filter_map(|its| Some((its.name(), its.paired_as()?))).collect();
        quantized.retain(|tensor| match (tensor.keys_of_parts(), &*tensor.parts()) {
            (Some(keys), _) => !tensor.has_parts_among(&keys, &names),
            (None, _) if tensor.blocks().is_some() => true,
            // Its scales lie among its codes, or else are not known and so cannot be lost.
            (None, []) => tensor.dequantized().is_ok() || !has_all_of_scope(tensor),
            (None, parts) => !parts.iter().all(is_listed),
        });
    }
    quantized
}
