//! The files beside a model's weights, and what each is for.

use std::path::{Component, Path};

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const ADAPTER_CONFIG: &str = "adapter_config.json";
/// Lists the components of a diffusers pipeline.
pub(crate) const PIPELINE_INDEX: &str = "model_index.json";
/// Lists the modules of a model of sentence-transformers, with their subfolders.
pub(crate) const MODULES: &str = "modules.json";
/// The subfolder with a tokenizer's further chat templates.
pub(crate) const TEMPLATES: &str = "additional_chat_templates";
/// The labels of a speech model that decodes with an n-gram model, and the subfolder of that.
pub(crate) const ALPHABET: &str = "alphabet.json";
pub(crate) const NGRAMS: &str = "language_model";
/// `Trainer` saves its arguments as a checkpoint beside the model.
pub(crate) const TRAINING_ARGUMENTS: &str = "training_args.bin";
/// What Meta and Mistral have in place of a config.
pub(crate) const PARAMS: &str = "params.json";
pub(crate) const GPTQ_CONFIG: &str = "quantize_config.json";
pub(crate) const AWQ_CONFIG: &str = "quant_config.json";
pub(crate) const MODELOPT_CONFIG: &str = "hf_quant_config.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileRole {
    /// Changes how the weights are loaded or run.
    Settings,
    /// Describes how the weights are quantized.
    Quantization,
    Tokenizer,
    /// A licence or a model card. Loading does not read it, but it goes where the weights go.
    Papers,
    /// No loader is known to read it, such as the state of a training run or the weights in another form.
    Other,
}

/// The files that loaders ask for by name.
const NAMED: &[(FileRole, &[&str])] = &[
    (
        FileRole::Settings,
        &[
            CONFIG,
            ADAPTER_CONFIG,
            PIPELINE_INDEX,
            MODULES,
            PARAMS,
            ALPHABET,
            "audio_tokenizer_config.json",
            "config_sentence_transformers.json",
            "generation_config.json",
            "preprocessor_config.json",
            "processor_config.json",
            "scheduler_config.json",
            "sentence_bert_config.json",
            "speaker_embeddings_path.json",
            "video_preprocessor_config.json",
        ],
    ),
    (FileRole::Quantization, &[GPTQ_CONFIG, AWQ_CONFIG, MODELOPT_CONFIG, "quantization_config.json"]),
    (
        FileRole::Tokenizer,
        &[
            "added_tokens.json",
            "bpe.codes",
            "byte_maps.json",
            "chat_template.jinja",
            "chat_template.json",
            "dict.txt",
            "emoji.json",
            "entity_vocab.json",
            "merges.txt",
            "normalizer.json",
            "prophetnet.tokenizer",
            "sentencepiece.bpe.model",
            "sentencepiece.model",
            "source.spm",
            "special_tokens_map.json",
            "spiece.model",
            "spm.model",
            "spm_char.model",
            "target.spm",
            "target_vocab.json",
            "tekken.json",
            "tiktoken.model",
            "tokenizer.json",
            "tokenizer.model",
            "tokenizer_config.json",
            "vmap.txt",
            "vocab-src.json",
            "vocab-tgt.json",
            "vocab.json",
            "vocab.txt",
            "word_pronunciation.json",
            "word_shape.json",
        ],
    ),
    (FileRole::Papers, &["LICENSE", "LICENSE.md", "LICENSE.txt", "NOTICE", "README.md", "USE_POLICY.md"]),
];

/// Whether trainers save their state beside the model under this name.
pub(crate) fn is_training_state(name: &str) -> bool {
    let stems = ["optimizer", "random_states", "rng_state", "scaler", "scheduler"];
    name == TRAINING_ARGUMENTS || stems.iter().any(|stem| name.starts_with(stem))
}

/// Whether a file of this name can only be a model's, and no file of the user that happens to be called so.
pub(crate) fn is_only_for_models(name: &str) -> bool {
    ![ALPHABET, PARAMS, "dict.txt", "emoji.json"].contains(&name)
        && usual_side_files().any(|usual| usual == name)
}

/// What is worth asking for in a folder that cannot be listed.
pub(crate) fn usual_side_files() -> impl Iterator<Item = &'static str> {
    NAMED.iter().flat_map(|(_, names)| *names).copied()
}

impl FileRole {
    /// The usual names of such files.
    pub(crate) fn names(self) -> impl Iterator<Item = &'static str> {
        NAMED.iter().filter(move |(role, _)| *role == self).flat_map(|(_, names)| *names).copied()
    }

    pub(crate) fn of(name: &str) -> Self {
        if let Some((role, _)) = NAMED.iter().find(|(_, names)| names.contains(&name)) {
            return *role;
        }
        let name = name.to_ascii_lowercase();
        let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
        let is_text = matches!(extension, "" | "json" | "md" | "txt");
        if name.starts_with("tokenizer.model.v")
            || matches!(extension, "spm" | "tiktoken")
            || (is_text && stem.ends_with("vocabulary"))
        {
            Self::Tokenizer
        } else if name.starts_with("sentence_") && name.ends_with("_config.json") {
            Self::Settings
        } else if is_text && ["license", "licence", "notice"].iter().any(|word| stem.contains(word)) {
            Self::Papers
        } else {
            Self::Other
        }
    }
}

/// Whether loaders may read a subfolder of this name. sentence-transformers names that of a module by its
/// position and its class, as in `1_Pooling`.
pub(crate) fn may_be_served(subfolder: &str) -> bool {
    let is_module = |(position, class): (&str, &str)| {
        position.parse::<u8>().is_ok() && class.starts_with(|first: char| first.is_ascii_uppercase())
    };
    matches!(subfolder, TEMPLATES | NGRAMS)
        || is_further_tokenizer(subfolder)
        || subfolder.split_once('_').is_some_and(is_module)
}

/// A processor with several tokenizers saves all but the first in subfolders, as in `qformer_tokenizer`.
pub(crate) fn is_further_tokenizer(subfolder: &str) -> bool {
    subfolder.ends_with("_tokenizer")
}

/// Whether a name from the source is that of a file right inside a folder, on every system.
pub(crate) fn is_plain(name: &str) -> bool {
    let is_special = |character: char| character.is_control() || "/\\:".contains(character);
    !name.contains(is_special) && matches!(Path::new(name).components().next(), Some(Component::Normal(_)))
}
