//! The names of the files that hold a model's weights.

/// Each library's name for them, in safetensors and in PyTorch's format. Loaders prefer the first.
pub(crate) type Names = [&'static str; 2];
pub(crate) const TRANSFORMERS: Names = ["model.safetensors", "pytorch_model.bin"];
pub(crate) const DIFFUSERS: Names = ["diffusion_pytorch_model.safetensors", "diffusion_pytorch_model.bin"];
pub(crate) const PEFT: Names = ["adapter_model.safetensors", "adapter_model.bin"];
/// mlx-lm keeps earlier steps beside it, each with its number in front.
pub(crate) const MLX_ADAPTER: &str = "adapters.safetensors";
pub(crate) const CTRANSLATE2: &str = "model.bin";

pub(crate) const INDEX: &str = ".index.json";

/// In the order in which they are preferred.
pub(crate) fn single_files() -> impl Iterator<Item = &'static str> {
    [TRANSFORMERS, DIFFUSERS, PEFT].into_iter().flatten().chain([CTRANSLATE2])
}

/// Each usual name and then its index, since a single file wins over shards.
pub(crate) fn usual() -> impl Iterator<Item = String> {
    single_files().flat_map(|name| [name.to_string(), format!("{name}{INDEX}")])
}

/// The same weights in another precision or state, such as `model.fp16.safetensors`.
pub(crate) struct Variant<'n> {
    pub(crate) file: &'n str,
    /// Such as `fp16`.
    pub(crate) word: &'n str,
    /// The usual name that it is a variant of.
    pub(crate) plain: String,
}

/// The variants among `files`, in the order in which their plain names are preferred.
pub(crate) fn variants<'n>(files: impl Iterator<Item = &'n str> + Clone) -> Vec<Variant<'n>> {
    let of_name = |plain: String| {
        files.clone().filter_map(move |file| {
            let (start, extension) = plain.rsplit_once('.')?;
            let word =
                file.strip_prefix(start)?.strip_prefix('.')?.strip_suffix(extension)?.strip_suffix('.')?;
            let is_word = !word.is_empty() && !word.contains(['.', '/']) && Shard::of(word).is_none();
            is_word.then(|| Variant { file, word, plain: plain.clone() })
        })
    };
    usual().flat_map(of_name).collect()
}

/// The numbers in a name such as `model-00001-of-00002.bin`.
#[derive(Clone, Copy)]
pub(crate) struct Shard<'n> {
    /// As the name spells them: `-00001-of-00002`.
    pub(crate) numbers: &'n str,
    pub(crate) count: u32,
}

impl<'n> Shard<'n> {
    pub(crate) fn of(name: &'n str) -> Option<Self> {
        let (before, after) = name.rsplit_once("-of-")?;
        let ((stem, nth), count) = (before.rsplit_once('-')?, after.split('.').next()?);
        nth.parse::<u32>().ok()?;
        let numbers = &name[stem.len()..name.len() - after.len() + count.len()];
        Some(Self { numbers, count: count.parse().ok()? })
    }

    /// The `numbers` that libraries write. `nth` counts from 1.
    pub(crate) fn spell(nth: usize, count: usize) -> String {
        format!("-{nth:05}-of-{count:05}")
    }

    /// Whether a library wrote it, where `epoch-1-of-3.pt` is likely a user's own.
    pub(crate) fn is_padded(self) -> bool {
        self.numbers.len() >= Self::spell(0, 0).len()
    }
}
