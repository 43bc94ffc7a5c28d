//! Makes the side files from which transformers loads a tokenizer.

use std::fmt::Write;

use foldhash::HashMap;
use serde_json::{Value, json};

use super::special::{BOS, EOS, PAD, ROLES, UNK};
use super::{Kind, Model, PHI_TOKENS, SPACE, Token, Tokenizer, pipeline, templates};
use crate::catalog::Catalog;
use crate::derive::layout::llama_cpp::files;
use crate::derive::layout::llama_cpp::settings::Object;
use crate::hub::tokenizer::{TOKENIZER, TOKENIZER_SETTINGS};

fn quote(out: &mut String, text: &str) {
    if text.bytes().any(|byte| matches!(byte, ..0x20 | b'"' | b'\\')) {
        // Writing to a string cannot fail.
        let _ = write!(out, "{}", Value::from(text));
    } else {
        out.extend(["\"", text, "\""]);
    }
}

impl Tokenizer {
    /// Null where there is none, or transformers would assume one.
    pub(in crate::derive::layout::llama_cpp) fn model_settings(&self) -> Object {
        let id = |role: usize| (format!("{}_token_id", ROLES[role].0), self.special.ids[role].into());
        [BOS, EOS, PAD].into_iter().map(id).collect()
    }

    pub(in crate::derive::layout::llama_cpp) fn generation_settings(&self) -> Object {
        let mut settings = self.model_settings();
        settings.retain(|_, id| !id.is_null());
        let mut ends: Vec<_> = self.special.ends.iter().copied().chain(self.special.ids[EOS]).collect();
        ends.sort_unstable();
        ends.dedup();
        if ends.len() > 1 {
            settings.insert("eos_token_id".into(), ends.into());
        }
        settings
    }

    pub(in crate::derive::layout::llama_cpp) fn add_files(&self, model: &mut Catalog, context: usize) {
        let mut settings = json!({
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_max_length": context,
            "model_input_names": ["input_ids", "attention_mask"],
            "clean_up_tokenization_spaces": false,
        });
        for ((role, _), id) in ROLES.into_iter().zip(self.special.ids) {
            settings[format!("{role}_token")] = id.map(|id| self.tokens[id].text.as_str()).into();
        }
        templates::add_to(&mut settings, &self.templates);
        files::add_json(model, TOKENIZER_SETTINGS, &settings);
        files::add(model, TOKENIZER, self.file());
    }

    /// The lists are written as text, to keep their order and to spare a tree of them.
    fn file(&self) -> String {
        let (adds_space, unknown) = (self.adds_space != Some(false), self.special.ids[UNK]);
        let ([normalizer, pre_tokenizer, decoder], ignores_merges, has_fallback) = match &self.model {
            Model::SentencePiece => (pipeline::for_sentencepiece(adds_space), false, true),
            Model::Bytes { words, .. } => (pipeline::for_bytes(words), words.ignores_merges, false),
        };
        let unknown = Value::from(unknown.filter(|_| has_fallback).map(|id| self.tokens[id].text.as_str()));
        let (added, post_processor) = (self.added_tokens(), self.special.post_processor(&self.tokens));
        let mut out = format!(
            r#"{{"version": "1.0", "truncation": null, "padding": null,
"added_tokens": {added},
"normalizer": {normalizer},
"pre_tokenizer": {pre_tokenizer},
"post_processor": {post_processor},
"decoder": {decoder},
"model": {{"type": "BPE", "dropout": null, "unk_token": {unknown}, "continuing_subword_prefix": null,
"end_of_word_suffix": null, "fuse_unk": {has_fallback}, "byte_fallback": {has_fallback},
"ignore_merges": {ignores_merges},
"vocab": {{"#
        );
        // Ids must have no gaps, so only the padding at the end goes.
        let used =
            self.tokens.iter().rposition(|token| token.kind != Kind::Unused).map_or(0, |last| last + 1);
        for (id, token) in self.tokens[..used].iter().enumerate() {
            out.push_str(if id == 0 { "\n" } else { ",\n" });
            quote(&mut out, &self.text_of(token));
            let _ = write!(out, ": {id}");
        }
        out.push_str("},\n\"merges\": [");
        for (rank, (left, right)) in self.merges().into_iter().enumerate() {
            out.push_str(if rank == 0 { "\n[" } else { ",\n[" });
            quote(&mut out, left);
            out.push_str(", ");
            quote(&mut out, right);
            out.push(']');
        }
        out + "]}}\n"
    }

    /// Gemma's runs of spaces are tokens of its model, and llama.cpp has them with plain spaces.
    fn is_run_of_spaces(&self, token: &Token) -> bool {
        matches!(self.model, Model::SentencePiece)
            && token.kind == Kind::UserDefined
            && token.text.bytes().all(|byte| byte == b' ')
    }

    fn text_of<'t>(&self, token: &'t Token) -> std::borrow::Cow<'t, str> {
        if self.is_run_of_spaces(token) {
            token.text.replace(' ', SPACE).into()
        } else {
            (&token.text).into()
        }
    }

    fn added_tokens(&self) -> Value {
        let added = self.tokens.iter().enumerate().filter(|(_, token)| token.kind.is_added());
        let describe = |(id, token): (usize, &Token)| {
            json!({
                "id": id,
                "content": self.text_of(token),
                "single_word": false,
                "lstrip": false,
                "rstrip": self.strips_after_added && !PHI_TOKENS[1..].contains(&&*token.text),
                "normalized": self.is_run_of_spaces(token),
                "special": token.kind != Kind::UserDefined,
            })
        };
        added.map(describe).collect()
    }

    fn merges(&self) -> Vec<(&str, &str)> {
        if let Model::Bytes { merges, .. } = &self.model {
            return merges.iter().filter_map(|merge| merge.split_once(' ')).collect();
        }
        let normal = || self.tokens.iter().enumerate().filter(|(_, token)| token.kind == Kind::Normal);
        let ids: HashMap<_, _> = normal().map(|(id, token)| (&*token.text, id)).collect();
        let mut by_score: Vec<_> = normal().map(|(_, token)| token).collect();
        // Stable, so tokens of one score keep the order of their ids.
        by_score.sort_by(|first, second| (second.score + 0.0).total_cmp(&(first.score + 0.0)));
        let mut merges = Vec::new();
        for Token { text, .. } in by_score {
            let start = merges.len();
            let halves = text.char_indices().skip(1).map(|(at, _)| text.split_at(at));
            merges.extend(halves.filter(|(left, right)| ids.contains_key(left) && ids.contains_key(right)));
            merges[start..].sort_by_key(|(left, _)| std::cmp::Reverse(left.len()));
        }
        merges
    }
}
