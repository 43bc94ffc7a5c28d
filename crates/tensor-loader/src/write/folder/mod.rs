//! A folder that `transformers`, `diffusers` or vLLM loads as it is: what it holds beside the weights.

mod config;
mod embedding;
mod json;
mod roles;
mod subfolders;

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use self::config::Config;
pub(super) use self::roles::is_plain;
use self::roles::{ADAPTER_CONFIG, CONFIG, Role};
use super::family::Family;
use super::formats::SaveFormat;
use super::notice::Notice;
use super::options::SaveOptions;
use super::plan::PlannedFile;
use crate::error::bail;
use crate::{DType, Result, SideFile, Tensor, ViewId, Weights};

/// The names of a model's weights in safetensors and in PyTorch's format. Loaders prefer the first.
const TRANSFORMERS: [&str; 2] = ["model.safetensors", "pytorch_model.bin"];
const DIFFUSERS: [&str; 2] = ["diffusion_pytorch_model.safetensors", "diffusion_pytorch_model.bin"];
const PEFT: [&str; 2] = ["adapter_model.safetensors", "adapter_model.bin"];

/// A larger file that loading does not read is some other form of the weights, or data.
const LARGEST_OTHER_FILE: u64 = 100 << 20;

pub(super) struct Folder<'o> {
    options: &'o SaveOptions,
    path: &'o Path,
    weights_name: &'static str,
    /// The side files that go into it, by their names there.
    files: Vec<(&'o str, &'o SideFile)>,
    config: Option<Config>,
    notices: Vec<Notice>,
}

impl<'o> Folder<'o> {
    pub(super) fn new(options: &'o SaveOptions, path: &'o Path, format: SaveFormat) -> Result<Self> {
        let Some(choice) =
            [SaveFormat::Safetensors, SaveFormat::PyTorch].iter().position(|&usual| usual == format)
        else {
            bail!(InvalidArgument, "a folder gets safetensors or pytorch; for {format}, name a file");
        };
        let root = root_of(options);
        let (mut files, mut left, mut taken) = (Vec::new(), Vec::new(), HashSet::default());
        for (listed, file) in wanted(options) {
            let is_served = |name: &&str| match Role::of(name) {
                Role::NotServed => false,
                Role::Other => is_plain(name) && file.size() <= LARGEST_OTHER_FILE,
                role => is_plain(name) && !(role == Role::Quantization && options.is_dequantized),
            };
            match Some(listed.strip_prefix(root).unwrap_or(listed)).filter(is_served) {
                // Some file systems ignore letter case.
                Some(name) if taken.insert(name.to_lowercase()) => files.push((name, file)),
                _ => left.push(listed),
            }
        }
        let find = |wanted| files.iter().find(|&&(name, _)| name == wanted).map(|&(_, file)| file);
        if find("model_index.json").is_some() {
            bail!(Unsupported, "a pipeline is several models; convert the folder of each, or write one file");
        }

        let mut notices = Vec::from_iter(Notice::about("side files left behind", left));
        let config = find(CONFIG).map(SideFile::read).transpose()?.map(|bytes| Config::parse(&bytes));
        let names = match &config {
            Some(Some(config)) if config.is_for_diffusers() => DIFFUSERS,
            _ if find(ADAPTER_CONFIG).is_some() => PEFT,
            _ => TRANSFORMERS,
        };
        if matches!(config, Some(None)) {
            notices.push(Notice::new("config.json is no JSON object, and is copied as it is"));
        } else if config.is_none() && names != PEFT {
            notices.push(Notice::new(if path.join(CONFIG).exists() {
                "the source has no config.json, so the one in the folder stays as it is"
            } else {
                "the source has no config.json, which transformers and vLLM need beside the weights"
            }));
        }
        Ok(Self { options, path, weights_name: names[choice], files, config: config.flatten(), notices })
    }

    pub(super) fn family(&self) -> Result<Family> {
        Family::of(self.path.join(self.weights_name))
    }

    /// Makes the configuration and the tensors agree on the embedding.
    pub(super) fn reconcile(&mut self, tensors: &mut Vec<Tensor>, keeps_ties: bool) -> Result<()> {
        let original = self.options.original.as_ref().or(self.options.source.as_ref());
        if let (Some(config), Some(source)) = (&mut self.config, original) {
            self.notices.extend(embedding::reconcile(config, tensors, source, keeps_ties)?);
        }
        Ok(())
    }

    /// The codes and scales of quantized layers, whose types the configuration prescribes.
    pub(super) fn fixed_types(&self) -> HashSet<ViewId> {
        let source = self.options.source.as_ref().filter(|_| self.options.dtype.is_some());
        // A model whose scheme we do not know can still be copied.
        let layers = source.and_then(|source| source.quantized_layers().ok()).unwrap_or_default();
        layers.iter().flat_map(|layer| layer.stored()).map(Tensor::view_id).collect()
    }

    /// `tensors` are those that are written.
    pub(super) fn side_files<'t>(
        &mut self,
        tensors: impl Iterator<Item = &'t Tensor>,
    ) -> Result<Vec<PlannedFile>> {
        let mut config = self.config.as_mut().and_then(|config| {
            if self.options.is_dequantized {
                config.drop_quantization();
            }
            // The floats of a quantized model are mostly scales, whose type says nothing of the model's.
            let asked = self.options.dtype.filter(|dtype| dtype.size() > 1);
            if let Some(dtype) = if config.is_quantized() { asked } else { main_dtype(tensors) } {
                config.set_dtype(dtype);
            }
            config.new_text()
        });
        let planned = |&(name, file): &(&str, &SideFile)| match config.take_if(|_| name == CONFIG) {
            Some(text) => PlannedFile::text(self.path.join(name), text),
            None => PlannedFile::copy(self.path.join(name), file),
        };
        let mut files: Vec<_> = self.files.iter().map(planned).collect();
        let config = self.files.iter().find(|&&(name, _)| name == CONFIG);
        if let Some((_, config)) = config {
            let (copies, left) = subfolders::copies(config, self.path)?;
            files.extend(copies);
            self.notices.extend(left);
        }
        Ok(files)
    }

    /// What is in the folder of an earlier model: weights that would hide the new ones or be taken for them, and
    /// side files that would be read together with new ones. They can be taken away in this order.
    pub(super) fn superseded(&self) -> Result<Vec<PathBuf>> {
        let brings = |wanted: &str| self.files.iter().any(|&(name, _)| name == wanted);
        let brings_tokenizer = self.files.iter().any(|(name, _)| Role::of(name) == Role::Tokenizer);
        let mut paths = Vec::new();
        for names in [PEFT, DIFFUSERS, TRANSFORMERS] {
            // An adapter may be put beside its base, but `transformers` would apply an old one to a new base.
            if names.contains(&self.weights_name) || (names == PEFT && brings(CONFIG)) {
                for name in names.into_iter().rev() {
                    paths.extend(Family::of(self.path.join(name))?.existing());
                }
            }
        }
        let is_superseded = |name: &String| match Role::of(name) {
            Role::Settings | Role::Quantization => brings(CONFIG),
            Role::Tokenizer => brings_tokenizer,
            Role::NotServed | Role::Other => false,
        };
        paths.extend(self.present().into_iter().filter(is_superseded).map(|name| self.path.join(name)));
        Ok(paths)
    }

    pub(super) fn into_notices(mut self, replaced: &[PathBuf]) -> Vec<Notice> {
        let replaced: HashSet<_> = replaced.iter().flat_map(|path| path.ancestors()).collect();
        let mut staying = self.present();
        staying.retain(|name| !name.starts_with('.') && !replaced.contains(&*self.path.join(name)));
        self.notices.extend(Notice::about("already in the folder, and left as they are", staying));
        self.notices
    }

    /// The names in the folder, sorted.
    fn present(&self) -> Vec<String> {
        let entries = self.path.read_dir().into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        names
    }
}

/// For a target that is no folder, and so takes no side files.
pub(super) fn left_behind(options: &SaveOptions) -> Option<Notice> {
    Notice::about("side files left behind", wanted(options).map(|(name, _)| name))
}

fn wanted(options: &SaveOptions) -> impl Iterator<Item = (&str, &SideFile)> {
    let files = options.source.iter().flat_map(Weights::files);
    files.filter(|(name, _)| !options.left_behind.contains(*name))
}

/// The subfolder, with its slash, that holds the outermost `config.json`: people zip a model together with its
/// folder, and some trainers keep these files apart. Empty if that is the top.
fn root_of(options: &SaveOptions) -> &str {
    let folders = wanted(options).filter_map(|(name, _)| name.strip_suffix(CONFIG));
    folders
        .filter(|folder| folder.is_empty() || folder.ends_with('/'))
        .min_by_key(|folder| folder.len())
        .unwrap_or_default()
}

/// The type of most floating-point values, among those that a model can compute in.
fn main_dtype<'t>(tensors: impl Iterator<Item = &'t Tensor>) -> Option<DType> {
    let mut counts = HashMap::<DType, usize>::default();
    for tensor in tensors.filter(|tensor| tensor.dtype().is_float() && tensor.dtype().size() > 1) {
        let count = counts.entry(tensor.dtype()).or_default();
        *count = count.saturating_add(tensor.len());
    }
    counts.into_iter().max_by_key(|&(dtype, count)| (count, dtype)).map(|(dtype, _)| dtype)
}
