//! Tied weights: one tensor under several names, all of which change together.

use crate::Result;
use crate::catalog::Config;
use crate::derive::merge::{Draft, Slot};
use crate::tensor::ties_of_views;

const HEAD: &str = "lm_head.weight";

/// What the language models of transformers call the embedding that their head is tied to.
const EMBEDDINGS: &[&str] = &[
    "model.embed_tokens.weight",
    "model.language_model.embed_tokens.weight",
    "model.decoder.embed_tokens.weight",
    "model.shared.weight",
    "shared.weight",
    "transformer.wte.weight",
    "transformer.word_embeddings.weight",
    "backbone.embeddings.weight",
    "embed_tokens.weight",
    "wte.weight",
];

/// The slots, grouped by the view that they hold.
pub(super) struct Ties {
    groups: Vec<Vec<usize>>,
    group_of_slot: Vec<usize>,
}

impl Ties {
    /// The slots that are tied to this one, and itself.
    pub(super) fn of(&self, position: usize) -> &[usize] {
        &self.groups[self.group_of_slot[position]]
    }
}

impl Draft<'_> {
    pub(super) fn ties(&self) -> Ties {
        let group_of_slot = ties_of_views(self.slots.values().map(Slot::view));
        let mut groups = vec![Vec::new(); group_of_slot.len()];
        group_of_slot.iter().enumerate().for_each(|(position, &first)| groups[first].push(position));
        Ties { groups, group_of_slot }
    }

    /// transformers saves no head that is tied to the embedding, but an adapter may change either.
    pub(super) fn add_tied_head(&mut self) -> Result<()> {
        const FILE: &str = "config.json";
        let embedding = EMBEDDINGS.iter().find_map(|name| self.slots.get_index_of(*name));
        let (Some(embedding), Some(file)) = (embedding, self.base.notes.files.get(FILE)) else {
            return Ok(());
        };
        if self.slots.contains_key(HEAD) || self.quantized.contains(HEAD) {
            return Ok(());
        }
        let config = Config::read(FILE, file)?;
        let class = config.get("architectures")[0].as_str().unwrap_or_default();
        let has_head =
            ["CausalLM", "LMHeadModel", "ConditionalGeneration"].iter().any(|end| class.ends_with(end));
        if has_head && config.get("tie_word_embeddings") != false {
            let Slot { array, changed_from, .. } = &self.slots[embedding];
            let head =
                Slot { array: array.clone(), changed_from: *changed_from, stands_in_for: Some(embedding) };
            self.slots.insert(HEAD.to_owned(), head);
        }
        Ok(())
    }
}
