//! What `tokenizer.json` does to a text before its model sees it: recognised by structure, and spelled again.

use model_layouts::llama_cpp::{Cut, PreTokenizer};
use serde_json::{Value, json};

use super::SPACE;
use crate::derive::layout::llama_cpp::settings::brief;
use crate::error::{bail, error};
use crate::{Error, Result};

pub(super) enum Pipeline {
    Bytes {
        words: &'static PreTokenizer,
        composes: bool,
    },
    SentencePiece {
        adds_space: bool,
        /// No token may then reach across a space.
        cuts_at_spaces: bool,
    },
}

/// The steps of a part, which is null, one step or a sequence under `list`.
pub(super) fn steps<'p>(part: &'p Value, list: &str) -> Vec<&'p Value> {
    match part[list].as_array() {
        Some(inner) if part["type"] == "Sequence" => {
            inner.iter().flat_map(|step| steps(step, list)).collect()
        }
        _ if part.is_null() => Vec::new(),
        _ => vec![part],
    }
}

pub(super) fn unknown(what: &str, part: &Value) -> Error {
    error!(Unsupported, "llama.cpp is not known to have the {what} {}", brief(part))
}

impl Pipeline {
    pub(super) fn of(file: &Value) -> Result<Self> {
        let model = &file["model"];
        if model["type"] != "BPE" && !model["type"].is_null() {
            return Err(unknown("model", &model["type"]));
        }
        for name in ["dropout", "continuing_subword_prefix", "end_of_word_suffix"] {
            if !(model[name].is_null() || model[name] == "" || model[name] == 0.0) {
                bail!(Unsupported, "its {name} is {}, which llama.cpp lacks", brief(&model[name]));
            }
        }
        let normalizers = steps(&file["normalizer"], "normalizers");
        let cutters = steps(&file["pre_tokenizer"], "pretokenizers");
        let ignores_merges = model["ignore_merges"] == true;
        if !cutters.iter().any(|step| step["type"] == "ByteLevel") {
            return of_sentencepiece(file, &normalizers, &cutters);
        }
        if let Some(other) = normalizers.iter().find(|step| step["type"] != "NFC") {
            return Err(unknown("normalizer", other));
        }
        let words = cuts(&cutters).and_then(|cuts| PreTokenizer::doing(&cuts, ignores_merges));
        let what = if ignores_merges { "pre-tokenizer, with ignore_merges," } else { "pre-tokenizer" };
        let words = words.ok_or_else(|| unknown(what, &file["pre_tokenizer"]))?;
        Ok(Self::Bytes { words, composes: !normalizers.is_empty() })
    }
}

fn cuts<'s>(steps: &[&'s Value]) -> Option<Vec<Cut<'s>>> {
    let (last, others) = steps.split_last()?;
    if last["type"] != "ByteLevel" || last["add_prefix_space"] != false {
        return None;
    }
    let cut = |step: &&'s Value| match (
        step["type"].as_str()?,
        step["behavior"].as_str(),
        step["invert"] == true,
    ) {
        ("Digits", ..) => (step["individual_digits"] == true).then_some(Cut::Digits),
        // Every known pattern matches all of a text, so removing the rest removes nothing.
        ("Split", Some("Isolated"), _) | ("Split", Some("Removed"), true) => {
            step["pattern"]["Regex"].as_str().map(Cut::Pattern)
        }
        _ => None,
    };
    others.iter().map(cut).chain((last["use_regex"] != false).then_some(Some(Cut::Gpt2))).collect()
}

fn of_sentencepiece(file: &Value, normalizers: &[&Value], cutters: &[&Value]) -> Result<Pipeline> {
    let (mut adds_space, mut replaces, mut cuts_at_spaces) = (false, false, false);
    for step in normalizers {
        match step["type"].as_str() {
            Some("Prepend") if step["prepend"] == SPACE => adds_space = true,
            Some("Replace") if step["pattern"]["String"] == " " && step["content"] == SPACE => {
                replaces = true
            }
            _ => return Err(unknown("normalizer", step)),
        }
    }
    for step in cutters {
        match step["type"].as_str() {
            Some("Metaspace") if step["replacement"] == SPACE => {
                adds_space |= step["prepend_scheme"] != "never" && step["add_prefix_space"] != false;
                (replaces, cuts_at_spaces) = (true, step["split"] != false);
            }
            // No space is left to cut at.
            Some("Split") if replaces && step["pattern"]["String"] == " " && step["invert"] != true => {}
            _ => return Err(unknown("pre-tokenizer", step)),
        }
    }
    if !replaces {
        return Err(unknown("pre-tokenizer", &file["pre_tokenizer"]));
    }
    if file["model"]["ignore_merges"] == true {
        bail!(Unsupported, "llama.cpp has ignore_merges only for byte-level tokenizers");
    }
    Ok(Pipeline::SentencePiece { adds_space, cuts_at_spaces })
}

/// The normalizer, the pre-tokenizer and the decoder of a byte-level tokenizer.
pub(super) fn for_bytes(words: &PreTokenizer) -> [Value; 3] {
    let bytes = json!({
        "type": "ByteLevel",
        "add_prefix_space": false,
        "trim_offsets": false,
        "use_regex": words.cuts.contains(&Cut::Gpt2),
    });
    let step = |cut: &Cut<'_>| match cut {
        Cut::Pattern(pattern) => Some(
            json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false}),
        ),
        Cut::Digits => Some(json!({"type": "Digits", "individual_digits": true})),
        Cut::Gpt2 => None,
    };
    let cutters: Vec<_> = words.cuts.iter().filter_map(step).chain([bytes.clone()]).collect();
    let normalizer = if words.composes { json!({"type": "NFC"}) } else { Value::Null };
    [normalizer, json!({"type": "Sequence", "pretokenizers": cutters}), bytes]
}

/// The same for SentencePiece. Like that and llama.cpp, it puts a space before each stretch of text.
pub(super) fn for_sentencepiece(adds_space: bool) -> [Value; 3] {
    let replace =
        |old: &str, new: &str| json!({"type": "Replace", "pattern": {"String": old}, "content": new});
    let mut normalizers = vec![replace(" ", SPACE)];
    let mut decoders = vec![replace(SPACE, " "), json!({"type": "ByteFallback"}), json!({"type": "Fuse"})];
    if adds_space {
        normalizers.insert(0, json!({"type": "Prepend", "prepend": SPACE}));
        decoders.push(json!({"type": "Strip", "content": " ", "start": 1, "stop": 0}));
    }
    [
        json!({"type": "Sequence", "normalizers": normalizers}),
        Value::Null,
        json!({"type": "Sequence", "decoders": decoders}),
    ]
}
