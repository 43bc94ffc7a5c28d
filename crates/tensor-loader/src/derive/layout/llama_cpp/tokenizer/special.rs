//! The tokens that have a role, and which of them are put around a text.

use serde_json::{Value, json};

use super::pipeline::{steps, unknown};
use super::{Token, id_of};
use crate::Result;
use crate::error::bail;
use crate::hub::keys::TEXT_CONFIG;

/// What transformers and GGUF call each role. The misspelling is GGUF's.
pub(super) const ROLES: [(&str, &str); 6] = [
    ("bos", "bos"),
    ("eos", "eos"),
    ("sep", "seperator"),
    ("unk", "unknown"),
    ("pad", "padding"),
    ("mask", "mask"),
];
pub(super) const BOS: usize = 0;
pub(super) const EOS: usize = 1;
const SEP: usize = 2;
pub(super) const UNK: usize = 3;
pub(super) const PAD: usize = 4;

/// In the order of [`ROLES`].
#[derive(Default)]
pub(super) struct Special {
    pub(super) ids: [Option<usize>; 6],
    /// Whether each of the first roles is added to a text, if that is stated.
    pub(super) adds: [Option<bool>; 3],
    /// Further tokens that end an answer.
    pub(super) ends: Vec<usize>,
}

impl Special {
    /// From `tokenizer.json`, the tokenizer's settings and the model's. The first two may be null.
    pub(super) fn of(tokens: &[Token], file: &Value, settings: &Value, config: &Value) -> Result<Self> {
        let mut special = Self::default();
        let is_added = |text: &&str| {
            file["added_tokens"]
                .as_array()
                .is_some_and(|all| all.iter().any(|token| token["content"] == *text))
        };
        for (position, (role, _)) in ROLES.into_iter().enumerate() {
            let named = &settings[format!("{role}_token")];
            let text = named.as_str().or(named["content"].as_str());
            // As in llama.cpp's converter, the roles that do not change a text need an added token.
            let by_text =
                text.filter(|text| position <= EOS || is_added(text)).and_then(|it| id_of(tokens, it));
            let by_number = [config, &config[TEXT_CONFIG]].into_iter().find_map(|config| {
                let number = &config[format!("{role}_token_id")];
                usize::try_from(number.as_u64().or(number[0].as_u64())?).ok()
            });
            special.ids[position] = by_text.or(by_number.filter(|&id| id < tokens.len()));
        }
        for step in steps(&file["post_processor"], "processors") {
            match step["type"].as_str() {
                Some("ByteLevel") => {}
                Some("TemplateProcessing") => special.follow(step, tokens, settings)?,
                _ => return Err(unknown("post-processor", step)),
            }
        }
        for (position, (role, _)) in ROLES.into_iter().enumerate().take(special.adds.len()) {
            special.adds[position] =
                settings[format!("add_{role}_token")].as_bool().or(special.adds[position]);
            if position != SEP && special.adds[position] == Some(true) && special.ids[position].is_none() {
                bail!(NotFound, "the tokenizer adds a {role}_token, but names none that it has");
            }
        }
        Ok(special)
    }

    fn follow(&mut self, template: &Value, tokens: &[Token], settings: &Value) -> Result<()> {
        let pieces = |name: &str| template[name].as_array().map_or(&[][..], Vec::as_slice);
        let id = |piece: &Value| id_of(tokens, piece["SpecialToken"]["id"].as_str()?);
        let is_text = |piece: &Value| piece["Sequence"].is_object();
        let refusal = || unknown("template", &template["single"]);
        let [before, after] = pieces("single").split(is_text).collect::<Vec<_>>()[..] else {
            return Err(refusal());
        };
        for (role, added) in [(BOS, before), (EOS, after)] {
            let [piece] = added else {
                if added.is_empty() {
                    continue;
                }
                return Err(refusal());
            };
            let is_named = !settings[format!("{}_token", ROLES[role].0)].is_null();
            if id(piece).is_none() || is_named && id(piece) != self.ids[role] {
                return Err(refusal());
            }
            (self.ids[role], self.adds[role]) = (id(piece), Some(true));
        }
        if let Some(between) = pieces("pair").split(is_text).nth(1).filter(|between| !between.is_empty()) {
            let separates = |piece| id(piece).is_some_and(|id| self.ids[EOS..=SEP].contains(&Some(id)));
            self.adds[SEP] = Some(between.iter().take(2).skip(after.len()).any(separates));
        }
        Ok(())
    }

    /// The token of a role, if it is put around a text.
    pub(super) fn added(&self, role: usize) -> Option<usize> {
        self.ids[role].filter(|_| self.adds[role] == Some(true))
    }

    pub(super) fn post_processor(&self, tokens: &[Token]) -> Value {
        let around = |text: &str, type_id: u8| {
            let piece = |id: usize| json!({"SpecialToken": {"id": tokens[id].text, "type_id": type_id}});
            let text = json!({"Sequence": {"id": text, "type_id": type_id}});
            self.added(BOS).map(piece).into_iter().chain([text]).chain(self.added(EOS).map(piece)).collect()
        };
        let describe = |id: usize| {
            let text = &tokens[id].text;
            (text.clone(), json!({"id": text, "ids": [id], "tokens": [text]}))
        };
        let used = [BOS, EOS].into_iter().filter_map(|role| self.added(role)).map(describe);
        let (first, second): (Vec<_>, Vec<_>) = (around("A", 0), around("B", 1));
        let (pair, used) = ([first.clone(), second].concat(), serde_json::Map::from_iter(used));
        json!({"type": "TemplateProcessing", "single": first, "pair": pair, "special_tokens": used})
    }
}
