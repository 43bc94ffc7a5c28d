//! A tokenizer as llama.cpp holds it. `folder` makes one from side files and `export` makes those from it; `metadata`
//! does both for the keys of GGUF.

mod export;
mod folder;
mod json;
mod metadata;
mod pipeline;
mod sentencepiece;
mod special;
mod templates;

use model_layouts::llama_cpp::PreTokenizer;

pub(super) use self::metadata::count;
pub(super) use self::templates::template_name;
use crate::Notice;

/// What SentencePiece writes for a space.
const SPACE: &str = "▁";

/// llama.cpp drops the whitespace after added tokens if a model's name has one of these, and then needs `PHI_TOKENS`.
const PHI_NAMES: [&str; 2] = ["phi3", "phi-3"];
/// Of these, only the first strips.
const PHI_TOKENS: [&str; 4] = ["</s>", "<unk>", "<s>", "<|endoftext|>"];

pub(super) struct Tokenizer {
    model: Model,
    /// By id.
    tokens: Vec<Token>,
    special: special::Special,
    /// `None` leaves it to llama.cpp, which puts a space before SentencePiece's text only.
    adds_space: Option<bool>,
    strips_after_added: bool,
    /// Each with its name.
    templates: Vec<(String, String)>,
    notices: Vec<Notice>,
}

enum Model {
    /// Joins the neighbours that make the token with the highest score.
    SentencePiece,
    /// Joins bytes by a list of pairs, each with a space in between.
    Bytes { words: &'static PreTokenizer, merges: Vec<String> },
}

struct Token {
    text: String,
    score: f32,
    kind: Kind,
}

/// With the numbers that SentencePiece and GGUF give them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Normal = 1,
    Unknown = 2,
    Control = 3,
    UserDefined = 4,
    Unused = 5,
    Byte = 6,
}

impl Kind {
    fn numbered(number: u64) -> Option<Self> {
        let all = [Self::Normal, Self::Unknown, Self::Control, Self::UserDefined, Self::Unused, Self::Byte];
        all.into_iter().find(|&kind| kind as u64 == number)
    }

    /// Whether such a token is found in a text before the rest is cut.
    fn is_added(self) -> bool {
        matches!(self, Self::Unknown | Self::Control | Self::UserDefined)
    }
}

impl Model {
    /// What llama.cpp assumes if no key says it.
    fn adds_bos(&self) -> bool {
        match self {
            Self::SentencePiece => true,
            Self::Bytes { words, .. } => words.adds_bos,
        }
    }
}

fn id_of(tokens: &[Token], text: &str) -> Option<usize> {
    tokens.iter().position(|token| token.text == text)
}

fn is_phi(name: &str) -> bool {
    PHI_NAMES.iter().any(|phi| name.to_ascii_lowercase().contains(phi))
}

impl Tokenizer {
    /// `name`, changed if llama.cpp would conclude the wrong thing from it about whitespace.
    pub(super) fn fitting_name(&self, mut name: String) -> String {
        if self.strips_after_added {
            return if is_phi(&name) { name } else { format!("{name} {}", PHI_NAMES[0]) };
        }
        while let Some(at) = PHI_NAMES.iter().find_map(|phi| name.to_ascii_lowercase().find(phi)) {
            let end = at + "phi".len();
            name.replace_range(end..end + usize::from(name[end..].starts_with('-')), " ");
        }
        name
    }
}
