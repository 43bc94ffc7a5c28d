//! The tokens that have a role, and which of them are put around a text.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::pipeline::{steps, unknown};
use super::{Token, id_of};
use crate::catalog::Catalog;
use crate::derive::layout::llama_cpp::files;
use crate::error::bail;
use crate::hub::keys::TEXT_CONFIG;
use crate::hub::tokenizer::{GENERATION_SETTINGS, SPECIAL_TOKENS, TOKENIZER, TOKENIZER_SETTINGS};
use crate::{Notice, Result};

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

/// The classes whose settings overrule the template of `tokenizer.json` in transformers 4. In 5, none do.
const OVERRULING: [&str; 3] = ["LlamaTokenizer", "CodeLlamaTokenizer", "GemmaTokenizer"];

/// The tokenizer's settings as transformers reads them: unless they list the added tokens, another file names the roles.
pub(super) fn settings(catalog: &Catalog) -> Result<Value> {
    let mut settings = files::json(catalog, TOKENIZER_SETTINGS)?.as_object().cloned().unwrap_or_default();
    if !settings.contains_key("added_tokens_decoder") {
        let roles = files::json(catalog, SPECIAL_TOKENS)?;
        settings.extend(roles.as_object().cloned().unwrap_or_default());
    }
    Ok(settings.into())
}

/// In the order of [`ROLES`].
#[derive(Default)]
pub(super) struct Special {
    pub(super) ids: [Option<usize>; 6],
    /// Whether each of the first roles is added to a text, if that is stated.
    pub(super) adds: [Option<bool>; 3],
    /// Further tokens that end an answer.
    pub(super) ends: Vec<usize>,
    pub(super) notices: Vec<Notice>,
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
        let class = settings["tokenizer_class"].as_str();
        let overrules = class.is_none_or(|class| OVERRULING.iter().any(|start| class.starts_with(start)));
        for (position, (role, _)) in ROLES.into_iter().enumerate().take(special.adds.len()) {
            let (setting, in_file) = (format!("add_{role}_token"), special.adds[position] == Some(true));
            let mut stated = settings[&setting].as_bool();
            if position != SEP && !file.is_null() && stated == Some(!in_file) {
                match overrules {
                    true => special.notices.push(Notice::new(format!(
                        "{setting} is followed, as in transformers 4; transformers 5 follows {TOKENIZER}, which differs"
                    ))),
                    false => stated = Some(in_file),
                }
            }
            special.adds[position] = stated.or(special.adds[position]);
            if position != SEP && special.adds[position] == Some(true) && special.ids[position].is_none() {
                bail!(NotFound, "the tokenizer adds a {role}_token, but names none that it has");
            }
        }
        Ok(special)
    }

    /// Takes the added tokens at which `generate` stops.
    pub(super) fn read_ends(&mut self, catalog: &Catalog, tokens: &[Token], config: &Value) -> Result<()> {
        let generation = files::json(catalog, GENERATION_SETTINGS)?;
        let ids = &(if generation.is_null() { config } else { &generation })["eos_token_id"];
        let ids = ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice);
        let is_further = |&id: &usize| {
            Some(id) != self.ids[EOS] && tokens.get(id).is_some_and(|token| token.kind.is_added())
        };
        let ends = ids.iter().filter_map(|id| usize::try_from(id.as_u64()?).ok()).filter(is_further);
        self.ends = Vec::from_iter(BTreeSet::from_iter(ends));
        Ok(())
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
