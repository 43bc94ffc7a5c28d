//! Lets a reader take back what it has added, to list the same values in another way.

use super::Builder;
use super::builder::CHARGED;

/// How much a builder held and had spent.
pub(crate) struct Savepoint {
    tensors: usize,
    notes: [usize; 7],
    spent: [usize; 2],
}

impl Builder {
    pub(crate) fn savepoint(&self) -> Savepoint {
        let (notes, state) = (&self.notes, &self.notes.state);
        Savepoint {
            tensors: self.entries.len(),
            notes: [
                notes.metadata.len(),
                notes.classes.len(),
                notes.references.len(),
                notes.skipped.len(),
                state.keys.len(),
                state.tensors.len(),
                state.modules.len(),
            ],
            spent: self.spent(),
        }
    }

    /// Removes the entries since `savepoint`. The imports stay, since they are a fact about the file.
    pub(crate) fn roll_back(&mut self, savepoint: &Savepoint) {
        self.entries.truncate(savepoint.tensors);
        self.names.truncate(savepoint.tensors);
        self.index.positions.retain(|position| (*position as usize) < savepoint.tensors);
        self.last_suffixes = Default::default();

        let [metadata, classes, references, skipped, keys, tensors, modules] = savepoint.notes;
        self.notes.metadata.0.truncate(metadata);
        self.notes.classes.0.truncate(classes);
        self.notes.references.0.truncate(references);
        self.notes.skipped.truncate(skipped);
        self.notes.state.keys.0.truncate(keys);
        self.notes.state.tensors.0.truncate(tensors);
        self.notes.state.modules.0.truncate(modules);

        for ((limit, spent), before) in CHARGED.into_iter().zip(&mut self.spent).zip(savepoint.spent) {
            self.context.refund(limit, (std::mem::replace(spent.get_mut(), before) - before) as u64);
        }
    }
}
