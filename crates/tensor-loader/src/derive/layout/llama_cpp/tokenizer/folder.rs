//! Makes a tokenizer from the side files of a model's folder.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use model_layouts::llama_cpp::Vocabulary;
use serde_json::Value;

use super::json::TokenizerFile;
use super::pipeline::Pipeline;
use super::sentencepiece::SentencePiece;
use super::special::{self, BOS, Special};
use super::{Kind, Model, PHI_TOKENS, SPACE, Token, Tokenizer, id_of, templates};
use crate::catalog::Catalog;
use crate::derive::layout::llama_cpp::config::{Config, TOKENS};
use crate::derive::layout::llama_cpp::files::{self, within};
use crate::error::{bail, error};
use crate::hub::tokenizer::{ADDED_TOKENS, SENTENCEPIECE, TOKENIZER};
use crate::{Notice, Result};

/// The scores that llama.cpp's converter gives to added tokens, and to ids without a token.
const ADDED_SCORE: f32 = -1000.0;
const PADDING_SCORE: f32 = -10_000.0;

#[derive(Default)]
struct Added {
    text: String,
    is_special: bool,
    strips_after: bool,
    /// It strips before itself, or must be a whole word.
    has_other_rules: bool,
    /// Only `tokenizer.json` lists it.
    is_undeclared: bool,
}

impl Tokenizer {
    /// `whole` is all of the model's settings.
    pub(in crate::derive::layout::llama_cpp) fn of_folder(
        catalog: &Catalog,
        config: &Config,
        whole: &Value,
    ) -> Result<Self> {
        let (style, size) = (config.family.vocabulary, config.count(TOKENS)?);
        let settings = special::settings(catalog)?;
        let pieces = files::bytes(catalog, SENTENCEPIECE)?.filter(|bytes| SentencePiece::is_one(bytes));
        let pieces =
            pieces.map(|bytes| SentencePiece::parse(&bytes)).transpose().map_err(within(SENTENCEPIECE))?;
        let file =
            files::bytes(catalog, TOKENIZER)?.map(|bytes| TokenizerFile::parse(&bytes, pieces.is_none()));
        let mut file = file.transpose().map_err(within(TOKENIZER))?;
        let description = file.as_mut().map(|file| file.settings.take()).unwrap_or_default();
        let pipeline =
            file.is_some().then(|| Pipeline::of(&description)).transpose().map_err(within(TOKENIZER))?;

        let mut added = added_tokens(&files::json(catalog, ADDED_TOKENS)?, &settings, &description);
        if let (Some(pieces), Some(file)) = (&pieces, &file) {
            require_agreement(pieces, file, &added)?;
        }

        let base = Base::of(pieces, file.zip(pipeline), size)?;
        let (mut tokens, is_sentencepiece) = (base.tokens, matches!(base.model, Model::SentencePiece));
        let beyond = added.split_off(&size);
        for (&id, added) in &added {
            add(&mut tokens[id], added, is_sentencepiece && style == Vocabulary::AsDeclared);
        }
        require_usable(&tokens, is_sentencepiece)?;

        let mut special = Special::of(&tokens, &description, &settings, whole)?;
        special.read_ends(catalog, &tokens, whole)?;
        let adds_bos = description.is_null() && base.model.adds_bos() && special.ids[BOS].is_some();
        if style == Vocabulary::Explicit || adds_bos != base.model.adds_bos() {
            special.adds[BOS].get_or_insert(adds_bos);
        }
        let stated_space = settings["add_prefix_space"].as_bool();
        let adds_space = is_sentencepiece && stated_space.unwrap_or(base.adds_space);
        let is_stated =
            adds_space != is_sentencepiece || style == Vocabulary::Explicit && stated_space.is_some();

        let strips_in_phi = |added: &Added| !PHI_TOKENS[1..].contains(&&*added.text);
        let strips_after_added =
            added.values().filter(|added| strips_in_phi(added)).all(|it| it.strips_after)
                && added.values().any(|added| added.strips_after)
                && PHI_TOKENS.iter().all(|text| id_of(&tokens, text).is_some());
        let unruly = added.values().filter(|it| it.has_other_rules || it.strips_after && !strips_after_added);
        let notices = [
            Notice::about(
                "tokens left out, as the model has no rows for them",
                beyond.values().map(|it| &it.text),
            ),
            Notice::about("llama.cpp ignores lstrip, rstrip and single_word of", unruly.map(|it| &it.text)),
            base.notice,
        ];
        Ok(Self {
            model: base.model,
            tokens,
            special,
            adds_space: is_stated.then_some(adds_space),
            strips_after_added,
            templates: templates::of_folder(catalog, &settings)?,
            notices: notices.into_iter().flatten().collect(),
        })
    }
}

/// A tokenizer that was extended or trained anew is often saved beside its old model of SentencePiece.
fn require_agreement(
    pieces: &SentencePiece,
    file: &TokenizerFile,
    added: &BTreeMap<usize, Added>,
) -> Result<()> {
    // Bytes and control tokens may be spelled otherwise.
    let differs = |(text, id): &&(String, u32)| {
        let piece = pieces.tokens.get(*id as usize);
        piece.is_none_or(|piece| piece.kind == Kind::Normal && piece.text != *text)
            && !added.contains_key(&(*id as usize))
    };
    match file.vocabulary.iter().find(differs) {
        Some((text, id)) => bail!(
            Ambiguous,
            "{TOKENIZER} has {text:.80?} at the id {id}, and {SENTENCEPIECE} does not; remove the one that is outdated"
        ),
        None => Ok(()),
    }
}

/// A tokenizer before its added tokens.
struct Base {
    model: Model,
    tokens: Vec<Token>,
    adds_space: bool,
    notice: Option<Notice>,
}

impl Base {
    fn of(
        pieces: Option<SentencePiece>,
        file: Option<(TokenizerFile, Pipeline)>,
        size: usize,
    ) -> Result<Self> {
        let unnormalized = || Notice::new("llama.cpp does not normalize text, as this tokenizer does");
        let sentencepiece =
            |tokens, adds_space, notice| Self { model: Model::SentencePiece, tokens, adds_space, notice };
        Ok(match (pieces, file) {
            (None, None) => bail!(NotFound, "llama.cpp needs a tokenizer: {TOKENIZER} or {SENTENCEPIECE}"),
            (Some(_), Some((_, Pipeline::Bytes { .. }))) => {
                bail!(Ambiguous, "{TOKENIZER} and {SENTENCEPIECE} are different tokenizers; remove one")
            }
            (Some(pieces), file) => {
                let adds_space = match file {
                    Some((_, Pipeline::SentencePiece { adds_space, .. })) => adds_space,
                    _ => pieces.adds_space,
                };
                // The converter leaves it to the lists of added tokens to say which are matched whole.
                let plain = |token: Token| match token.kind {
                    Kind::UserDefined => Token { kind: Kind::Normal, ..token },
                    _ => token,
                };
                let tokens = placed(pieces.tokens.into_iter().map(plain).enumerate(), size)?;
                sentencepiece(tokens, adds_space, pieces.normalizes.then(unnormalized))
            }
            (None, Some((file, Pipeline::SentencePiece { adds_space, cuts_at_spaces }))) => {
                let spans_words = |(text, _): &(String, u32)| text.rfind(SPACE).is_some_and(|at| at > 0);
                if cuts_at_spaces && file.vocabulary.iter().any(spans_words) {
                    bail!(Unsupported, "{TOKENIZER}: its Metaspace splits, and llama.cpp's does not");
                }
                let mut tokens = of_vocabulary(file.vocabulary, size)?;
                score(&mut tokens, &file.merges);
                sentencepiece(tokens, adds_space, None)
            }
            (None, Some((TokenizerFile { vocabulary, merges, .. }, Pipeline::Bytes { words, composes }))) => {
                let is_pair = |merge: &&String| merge.bytes().filter(|&byte| byte == b' ').count() == 1;
                if merges.is_empty() || !merges.iter().all(|merge| is_pair(&merge)) {
                    bail!(
                        Unsupported,
                        "{TOKENIZER}: llama.cpp needs merges, each of two tokens without spaces"
                    );
                }
                let (model, tokens) = (Model::Bytes { words, merges }, of_vocabulary(vocabulary, size)?);
                Self { model, tokens, adds_space: false, notice: composes.then(|| unnormalized().routine()) }
            }
        })
    }
}

fn of_vocabulary(vocabulary: Vec<(String, u32)>, size: usize) -> Result<Vec<Token>> {
    let token = |(text, id): (String, u32)| (id as usize, Token { text, score: 0.0, kind: Kind::Normal });
    placed(vocabulary.into_iter().map(token), size)
}

/// A token for each row of the embedding.
fn placed(tokens: impl Iterator<Item = (usize, Token)>, size: usize) -> Result<Vec<Token>> {
    let mut slots: Vec<Option<Token>> = std::iter::repeat_with(|| None).take(size).collect();
    for (id, token) in tokens {
        match slots.get_mut(id) {
            Some(slot @ None) => *slot = Some(token),
            Some(_) => bail!(Malformed, "two tokens have the id {id}"),
            None => bail!(Malformed, "the tokenizer has the id {id}, but the model's {TOKENS} is {size}"),
        }
    }
    let padding = |id| Token { text: format!("[PAD{id}]"), score: PADDING_SCORE, kind: Kind::Unused };
    Ok(slots.into_iter().enumerate().map(|(id, slot)| slot.unwrap_or_else(|| padding(id))).collect())
}

/// Gives the scores by which llama.cpp merges in the order of `merges`, and marks the bytes.
fn score(tokens: &mut [Token], merges: &[String]) {
    let ids: HashMap<_, _> = tokens.iter().enumerate().map(|(id, token)| (&*token.text, id)).collect();
    let (mut ranks, mut joined) = (vec![merges.len(); tokens.len()], String::new());
    for (rank, merge) in merges.iter().enumerate().rev() {
        joined.clear();
        joined.extend(merge.splitn(2, ' '));
        ids.get(&*joined).into_iter().for_each(|&id| ranks[id] = rank);
    }
    for (token, rank) in tokens.iter_mut().zip(ranks).filter(|(token, _)| token.kind == Kind::Normal) {
        token.score = -(rank as f32);
        let digits = token.text.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
        if digits.is_some_and(|digits| digits.len() == 2 && digits.bytes().all(|it| it.is_ascii_hexdigit())) {
            token.kind = Kind::Byte;
        }
    }
}

/// By id, from the three places that list them. A later one overrides an earlier one.
fn added_tokens(list: &Value, settings: &Value, file: &Value) -> BTreeMap<usize, Added> {
    let id = |number: &Value| usize::try_from(number.as_u64()?).ok();
    let described = |token: &Value, is_undeclared| {
        Some(Added {
            text: token["content"].as_str()?.to_owned(),
            is_special: token["special"] == true,
            strips_after: token["rstrip"] == true,
            has_other_rules: token["lstrip"] == true || token["single_word"] == true,
            is_undeclared,
        })
    };
    let listed = list.as_object().into_iter().flatten();
    let listed =
        listed.filter_map(|(text, at)| Some((id(at)?, Added { text: text.clone(), ..Added::default() })));
    let in_file = file["added_tokens"].as_array().into_iter().flatten();
    let in_file = in_file.filter_map(|token| Some((id(&token["id"])?, described(token, true)?)));
    let declared = settings["added_tokens_decoder"].as_object().into_iter().flatten();
    let declared = declared.filter_map(|(at, token)| Some((at.parse().ok()?, described(token, false)?)));
    let mut all = BTreeMap::new();
    all.extend(listed.chain(in_file).chain(declared));
    all
}

/// Whether llama.cpp's converter takes it for a control token, whatever the tokenizer says.
fn looks_special(text: &str) -> bool {
    let brackets = [("<|", "|>"), ("<｜", "｜>"), ("<unused", ">")];
    ["<pad>", "<mask>", "<2mass>", "[@BOS@]"].contains(&text)
        || brackets.iter().any(|(start, end)| text.starts_with(start) && text.ends_with(end))
}

fn add(token: &mut Token, added: &Added, is_as_declared: bool) {
    if added.is_undeclared && !is_as_declared && token.kind.is_added() && token.text == added.text {
        return;
    }
    let (text, kind) = match added.is_special || !is_as_declared && looks_special(&added.text) {
        true => (added.text.clone(), Kind::Control),
        // llama.cpp looks for it before it replaces spaces.
        false => (added.text.replace(SPACE, " "), Kind::UserDefined),
    };
    *token = Token { text, score: ADDED_SCORE, kind };
}

/// llama.cpp aborts on a token that is there twice, and on a character that it has no bytes for.
fn require_usable(tokens: &[Token], needs_bytes: bool) -> Result<()> {
    let mut seen = HashSet::with_capacity_and_hasher(tokens.len(), Default::default());
    if let Some(token) = tokens.iter().find(|token| !seen.insert(&*token.text)) {
        bail!(Unsupported, "the token {:.80?} has two ids, which llama.cpp refuses", token.text);
    }
    let is_missing = |byte: &u8| {
        let is_plain = byte.is_ascii() && seen.contains(&*char::from(*byte).to_string());
        needs_bytes && !is_plain && !seen.contains(&*format!("<0x{byte:02X}>"))
    };
    let refusal = |byte| error!(Unsupported, "llama.cpp needs byte_fallback, but <0x{byte:02X}> is no token");
    (0..=u8::MAX).find(is_missing).map_or(Ok(()), |byte| Err(refusal(byte)))
}
