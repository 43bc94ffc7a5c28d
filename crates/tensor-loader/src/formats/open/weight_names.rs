//! The names that libraries give a model's weights.

/// In the order in which they are preferred.
const USUAL: &[&str] = &[
    "model.safetensors",
    "pytorch_model.bin",
    "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.bin",
    "adapter_model.safetensors",
    "adapter_model.bin",
    "model.bin",
];

pub(super) const INDEX: &str = ".index.json";

/// Each usual name and then its index, since a single file wins over shards.
pub(super) fn usual() -> impl Iterator<Item = String> {
    USUAL.iter().flat_map(|name| [name.to_string(), format!("{name}{INDEX}")])
}

/// The same weights in another precision or state, such as `model.fp16.safetensors`.
pub(super) struct Variant<'n> {
    pub(super) file: &'n str,
    /// Such as `fp16`.
    pub(super) word: &'n str,
    /// The usual name that it is a variant of.
    pub(super) plain: String,
}

/// The variants among `files`, in the order in which their plain names are preferred.
pub(super) fn variants<'n>(files: impl Iterator<Item = &'n str> + Clone) -> Vec<Variant<'n>> {
    let of_name = |plain: String| {
        files.clone().filter_map(move |file| {
            let (start, extension) = plain.rsplit_once('.')?;
            let word =
                file.strip_prefix(start)?.strip_prefix('.')?.strip_suffix(extension)?.strip_suffix('.')?;
            let is_word = !word.is_empty() && !word.contains(['.', '/']) && shard_count(word).is_none();
            is_word.then(|| Variant { file, word, plain: plain.clone() })
        })
    };
    usual().flat_map(of_name).collect()
}

/// How many shards there are, if `name` is that of one: `model-00001-of-00002.bin`.
pub(super) fn shard_count(name: &str) -> Option<u32> {
    let (before, after) = name.rsplit_once("-of-")?;
    before.rsplit_once('-')?.1.parse::<u32>().ok()?;
    after.split('.').next()?.parse().ok()
}

/// `Trainer` saves its settings as a checkpoint beside the model.
pub(super) fn is_never_a_model(name: &str) -> bool {
    name == "training_args.bin"
}
