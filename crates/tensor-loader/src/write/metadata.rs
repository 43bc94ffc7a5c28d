//! Which of the model's metadata goes along with the tensors.

use foldhash::HashSet;

use super::options::SaveOptions;
use super::writer::Writer;
use crate::Notice;
use crate::hub::keys::HEADER_PREFIX;
use crate::{Tensor, Value, Weights};

/// This much is carried whatever the size of the tensors.
const LEAST_ROOM: u64 = 64 << 10;
/// Well below the 100 MB that safetensors allows a header, which also lists the tensors.
const MOST_ROOM: u64 = 32 << 20;
/// Deep keys get this fraction of the room. A pickled module repeats its configuration under every layer.
const DEEP_SHARE: u64 = 100;

pub(super) struct Carried<'o> {
    /// Under their keys in the target, in the order of the model.
    pub(super) entries: Vec<(&'o str, &'o Value)>,
    pub(super) notices: Vec<Notice>,
}

struct Candidate<'o> {
    position: usize,
    name: &'o str,
    key: &'o str,
    value: &'o Value,
    depth: usize,
    size: u64,
}

impl<'o> Carried<'o> {
    /// Each entry will be written `copies` times.
    pub(super) fn choose(
        options: &'o SaveOptions,
        writer: &dyn Writer,
        model: &'o Weights,
        tensors: &[Tensor],
        copies: usize,
    ) -> Self {
        let is_needed = writer.needs_metadata_of(model);
        let given = options.metadata.iter().map(|(name, _)| writer.carried_key(name, model).unwrap_or(name));
        let mut taken: HashSet<_> = given.collect();
        let is_mixed = writer.mixes_metadata_with_tensors();
        if is_mixed && !model.metadata().is_empty() {
            taken.extend(tensors.iter().map(Tensor::name));
        }

        let (mut candidates, mut unfit) = (Vec::new(), Vec::new());
        for (position, (name, value)) in model.metadata().iter().enumerate() {
            let is_held = writer.holds_metadata(value) && !(is_mixed && model.catalog().notes.is_state_dict);
            match writer.carried_key(name, model).filter(|key| is_held && taken.insert(key)) {
                Some(key) => {
                    let depth =
                        name.strip_prefix(HEADER_PREFIX).map_or_else(|| name.matches('.').count(), |_| 0);
                    let size = (text_size(key) + size_of(value)).saturating_mul(copies as u64);
                    candidates.push(Candidate { position, name, key, value, depth, size });
                }
                None => unfit.push(name),
            }
        }
        let excess = if is_needed { Vec::new() } else { take_excess(&mut candidates, tensors) };
        let notices = [
            Notice::about("metadata left behind", unfit),
            Notice::about("metadata left behind, as too much beside the tensors", excess),
        ];
        Self {
            entries: candidates.iter().map(|candidate| (candidate.key, candidate.value)).collect(),
            notices: notices.into_iter().flatten().collect(),
        }
    }

    /// For a file that has no room for any.
    pub(super) fn give_up(&mut self) {
        let keys = self.entries.drain(..).map(|(key, _)| key);
        self.notices.extend(Notice::about("metadata left behind, as the file has no room for it", keys));
    }
}

/// Keeps what fits, shallow keys and then small values first. Gives the names of the rest.
fn take_excess<'o>(candidates: &mut Vec<Candidate<'o>>, tensors: &[Tensor]) -> Vec<&'o str> {
    let weight = tensors.iter().fold(0u64, |sum, tensor| sum.saturating_add(tensor.byte_len_u64()));
    let [mut room, mut deep_room] =
        [weight, weight / DEEP_SHARE].map(|room| room.clamp(LEAST_ROOM, MOST_ROOM));
    let mut excess = Vec::new();
    candidates.sort_by_key(|candidate| (candidate.depth, candidate.size));
    candidates.retain(|&Candidate { name, depth, size, .. }| {
        let deep_size = if depth > 1 { size } else { 0 };
        let fits = size <= room && deep_size <= deep_room;
        if fits {
            (room, deep_room) = (room - size, deep_room - deep_size);
        } else {
            excess.push(name);
        }
        fits
    });
    candidates.sort_by_key(|candidate| candidate.position);
    excess
}

/// About the most that a value takes in any format.
fn size_of(value: &Value) -> u64 {
    match value {
        Value::Str(text) | Value::BigInt(text) => text_size(text),
        Value::Bytes(bytes) => 2 * bytes.len() as u64,
        Value::List(items) => items.iter().map(size_of).sum(),
        _ => 9,
    }
}

/// With its length or its quotes, and with JSON's escapes.
fn text_size(text: &str) -> u64 {
    let escaped = |byte| match byte {
        b'"' | b'\\' | b'\n' | b'\t' | b'\r' => 2,
        ..0x20 => 6,
        _ => 1,
    };
    8 + text.bytes().map(escaped).sum::<u64>()
}
