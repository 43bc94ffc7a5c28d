//! A tokenizer as keys of GGUF, in both directions.

use model_layouts::llama_cpp::PreTokenizer;

use super::special::{BOS, EOS, ROLES, Special, UNK};
use super::templates::{DEFAULT, plain_name};
use super::{Kind, Model, Token, Tokenizer, is_phi};
use crate::catalog::Map;
use crate::derive::layout::llama_cpp::keys::{self, Keys, NAME};
use crate::error::{bail, error};
use crate::{Notice, Result, Value};

const MODEL: &str = "tokenizer.ggml.model";
const WORDS: &str = "tokenizer.ggml.pre";
const TEXTS: &str = "tokenizer.ggml.tokens";
const SCORES: &str = "tokenizer.ggml.scores";
const KINDS: &str = "tokenizer.ggml.token_type";
const MERGES: &str = "tokenizer.ggml.merges";
const ADDS_SPACE: &str = "tokenizer.ggml.add_space_prefix";
const TEMPLATE: &str = "tokenizer.chat_template";
const TEMPLATE_NAMES: &str = "tokenizer.chat_templates";
/// Keys that would change the tokens, unless they are false.
const UNSUPPORTED: [&str; 2] =
    ["tokenizer.ggml.remove_extra_whitespaces", "tokenizer.ggml.normalizer.lowercase"];
/// Beside those that keys name, llama.cpp ends an answer at these.
const ENDS: [&str; 7] = [
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|end|>",
    "<|endoftext|>",
    "<end_of_turn>",
];
/// The roles whose keys name further ends.
const END_ROLES: [&str; 2] = ["eom", "eot"];

fn id_key(role: &str) -> String {
    format!("tokenizer.ggml.{role}_token_id")
}

fn adds_key(role: &str) -> String {
    format!("tokenizer.ggml.add_{role}_token")
}

/// How many tokens there are.
pub(in crate::derive::layout::llama_cpp) fn count(metadata: &Map<Value>) -> Option<usize> {
    Some(metadata.get(TEXTS)?.as_list()?.len())
}

fn list<T>(metadata: &Map<Value>, key: &str, item: impl Fn(&Value) -> Option<T>) -> Result<Option<Vec<T>>> {
    let items = |value: &Value| value.as_list()?.iter().map(&item).collect::<Option<_>>();
    let wrong = || error!(Malformed, "{key} is no list, or has an item that it cannot have");
    metadata.get(key).map(|value| items(value).ok_or_else(wrong)).transpose()
}

fn texts(metadata: &Map<Value>, key: &str) -> Result<Vec<String>> {
    list(metadata, key, |text| text.as_str().map(str::to_owned))?
        .ok_or_else(|| error!(Malformed, "{key} is missing"))
}

fn tokens(metadata: &Map<Value>) -> Result<Vec<Token>> {
    let texts = texts(metadata, TEXTS)?;
    let scores = list(metadata, SCORES, Value::as_f64)?.unwrap_or_else(|| vec![0.0; texts.len()]);
    let kinds = list(metadata, KINDS, |kind| Kind::numbered(kind.as_i64()?.try_into().ok()?))?;
    let kinds = kinds.unwrap_or_else(|| vec![Kind::Normal; texts.len()]);
    if scores.len() != texts.len() || kinds.len() != texts.len() {
        bail!(Malformed, "{TEXTS}, {SCORES} and {KINDS} differ in length");
    }
    let token = |((text, score), kind)| Token { text, score: score as f32, kind };
    Ok(texts.into_iter().zip(scores).zip(kinds).map(token).collect())
}

/// Finding a token's merges, and listing them, takes the square of its length.
fn require_short(tokens: &[Token]) -> Result<()> {
    let lengths =
        tokens.iter().filter(|token| token.kind == Kind::Normal).map(|token| token.text.len() as u64);
    let squares = lengths.clone().fold(0u64, |sum, len| sum.saturating_add(len.saturating_mul(len)));
    if squares > (16 << 20) + 32 * lengths.sum::<u64>() {
        bail!(Unsupported, "{TEXTS} are far longer than SentencePiece makes them");
    }
    Ok(())
}

fn special(metadata: &Map<Value>, model: &Model, tokens: &[Token]) -> Special {
    let is_token = |id: &usize| *id < tokens.len();
    let id = |role| usize::try_from(metadata.get(&id_key(role))?.as_i64()?).ok().filter(is_token);
    let mut special = Special { ids: ROLES.map(|(_, role)| id(role)), ..Special::default() };
    if matches!(model, Model::SentencePiece) {
        for (role, usual) in [(UNK, 0), (BOS, 1), (EOS, 2)] {
            let is_usual = tokens.get(usual).is_some_and(|token| token.kind.is_added());
            special.ids[role] = special.ids[role].or(is_usual.then_some(usual));
        }
    }
    for (role, usual) in [(BOS, model.adds_bos()), (EOS, false)] {
        special.adds[role] =
            Some(metadata.get(&adds_key(ROLES[role].0)).and_then(Value::as_bool).unwrap_or(usual));
    }
    let is_end = |id: &usize| tokens[*id].kind.is_added() && ENDS.contains(&&*tokens[*id].text);
    special.ends = END_ROLES.into_iter().filter_map(id).chain((0..tokens.len()).filter(is_end)).collect();
    special
}

impl Tokenizer {
    pub(in crate::derive::layout::llama_cpp) fn write(self, keys: &mut Keys) {
        let (model, words, merges) = match self.model {
            Model::SentencePiece => ("llama", "default", None),
            Model::Bytes { words, merges } => ("gpt2", words.names[0], Some(merges)),
        };
        keys.set(MODEL, keys::text(model));
        keys.set(WORDS, keys::text(words));
        let each = |value: fn(&Token) -> Value| Value::List(self.tokens.iter().map(value).collect());
        keys.set(KINDS, each(|token| Value::Int(token.kind as i64)));
        match merges {
            Some(merges) => keys.set(MERGES, Value::List(merges.into_iter().map(Value::Str).collect())),
            None => keys.set(SCORES, each(|token| Value::Float(token.score.into()))),
        }
        let mut ends = self.special.ends.iter().filter(|&&id| !ENDS.contains(&&*self.tokens[id].text));
        for (role, &id) in END_ROLES.into_iter().zip(&mut ends) {
            keys.set(&id_key(role), keys::count(id));
        }
        let unmarked = ends.map(|&id| &self.tokens[id].text);
        keys.notices.extend(Notice::about("GGUF has no key left to end an answer at", unmarked));
        keys.set(TEXTS, Value::List(self.tokens.into_iter().map(|token| Value::Str(token.text)).collect()));
        for ((_, role), id) in ROLES.into_iter().zip(self.special.ids) {
            id.into_iter().for_each(|id| keys.set(&id_key(role), keys::count(id)));
        }
        for ((role, _), adds) in ROLES.into_iter().zip(self.special.adds) {
            adds.into_iter().for_each(|adds| keys.set(&adds_key(role), Value::Bool(adds)));
        }
        self.adds_space.into_iter().for_each(|adds| keys.set(ADDS_SPACE, Value::Bool(adds)));
        let mut names = Vec::new();
        for (name, template) in self.templates {
            let key = if name == DEFAULT { TEMPLATE.into() } else { format!("{TEMPLATE}.{name}") };
            keys.set(&key, Value::Str(template));
            names.extend((name != DEFAULT).then_some(Value::Str(name)));
        }
        if !names.is_empty() {
            keys.set(TEMPLATE_NAMES, Value::List(names));
        }
        keys.notices.extend(self.notices.into_iter().chain(self.special.notices));
    }

    /// `None` if the model has none.
    pub(in crate::derive::layout::llama_cpp) fn of_metadata(metadata: &Map<Value>) -> Result<Option<Self>> {
        let text = |key| metadata.get(key).and_then(Value::as_str);
        let model = match text(MODEL) {
            None | Some("none" | "no_vocab") => return Ok(None),
            Some("llama") => Model::SentencePiece,
            Some("gpt2") => {
                let name = text(WORDS).unwrap_or("default");
                let unknown = || error!(Unsupported, "the pre-tokenizer {name:.80?} is not known");
                let words = PreTokenizer::named(name).ok_or_else(unknown)?;
                Model::Bytes { words, merges: texts(metadata, MERGES)? }
            }
            Some(other) => bail!(Unsupported, "the tokenizer {other:.80?} is not known"),
        };
        let is_set = |key: &&str| metadata.get(key).is_some_and(|value| value.as_bool() != Some(false));
        if let Some(key) = UNSUPPORTED.into_iter().find(is_set) {
            bail!(Unsupported, "{key} is not supported");
        }
        let tokens = tokens(metadata)?;
        if matches!(model, Model::SentencePiece) {
            require_short(&tokens)?;
        }
        let template = |key: &str| {
            let rest = key.strip_prefix(TEMPLATE)?;
            let name = if rest.is_empty() { DEFAULT } else { rest.strip_prefix('.')? };
            Some((plain_name(name), metadata.get(key)?.as_str()?.to_owned()))
        };
        Ok(Some(Self {
            special: special(metadata, &model, &tokens),
            model,
            tokens,
            adds_space: metadata.get(ADDS_SPACE).and_then(Value::as_bool),
            strips_after_added: text(NAME).is_some_and(is_phi),
            templates: metadata.0.keys().filter_map(|key| template(key)).collect(),
            notices: Vec::new(),
        }))
    }
}
