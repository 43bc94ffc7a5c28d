//! The ways of cutting text into words that llama.cpp has built in, and knows by name.

use self::Cut::{Digits, Gpt2, Pattern};

/// How a byte-level BPE tokenizer prepares text.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PreTokenizer {
    /// What `tokenizer.ggml.pre` calls it. llama.cpp cuts alike under all, and the first is written.
    pub names: &'static [&'static str],
    /// In order.
    pub cuts: &'static [Cut<'static>],
    /// Whether a word that is a token is taken without merging.
    pub ignores_merges: bool,
    /// Whether llama.cpp starts a text with a token unless it is told not to.
    pub adds_bos: bool,
    /// Whether its models compose characters first (NFC), which llama.cpp leaves out.
    pub composes: bool,
}

/// One step of cutting text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut<'p> {
    /// Each match of this regular expression is a word.
    Pattern(&'p str),
    /// Each digit is a word.
    Digits,
    /// GPT-2's expression, which `ByteLevel` has built in.
    Gpt2,
}

const LLAMA3: Cut<'static> = Pattern(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const QWEN2: Cut<'static> = Pattern(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const TEKKEN: Cut<'static> = Pattern(concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|",
    r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
));
const GPT_4O: Cut<'static> = Pattern(concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|",
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
));

const fn merging(names: &'static [&'static str], cuts: &'static [Cut<'static>]) -> PreTokenizer {
    PreTokenizer { names, cuts, ignores_merges: false, adds_bos: false, composes: false }
}

const fn whole_words(names: &'static [&'static str], cuts: &'static [Cut<'static>]) -> PreTokenizer {
    PreTokenizer { ignores_merges: true, adds_bos: true, ..merging(names, cuts) }
}

const ALL: &[PreTokenizer] = &[
    whole_words(&["llama-bpe", "llama3", "llama-v3"], &[LLAMA3]),
    whole_words(&["tekken"], &[TEKKEN]),
    PreTokenizer { composes: true, ..merging(&["qwen2", "deepseek-r1-qwen"], &[QWEN2]) },
    merging(&["dbrx", "smaug-bpe"], &[LLAMA3]),
    merging(&["gpt-4o"], &[GPT_4O]),
    merging(&["smollm", "starcoder", "refact"], &[Digits, Gpt2]),
    merging(&["gpt-2", "phi-2"], &[Gpt2]),
];

impl PreTokenizer {
    /// The one that `tokenizer.ggml.pre` names.
    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.iter().find(|known| known.names.contains(&name))
    }

    /// The one that does just this.
    pub fn doing(cuts: &[Cut<'_>], ignores_merges: bool) -> Option<&'static Self> {
        ALL.iter().find(|known| known.cuts == cuts && known.ignores_merges == ignores_merges)
    }
}
