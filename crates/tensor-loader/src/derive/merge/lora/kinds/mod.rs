//! The programs that write adapters. Each has a module, which reads its files into an [`Adapter`], and a row.

mod bare;
mod diffusers;
mod gguf;
mod kohya;
mod mlx;
mod older_names;
mod peft;

use super::adapter::Adapter;
use super::settings::Vouched;
use crate::catalog::{Catalog, Config};
use crate::error::{bail, error};
use crate::hub::ADAPTER_CONFIG;
use crate::view::View;
use crate::{Error, Limit, Result, Tensor};

/// Matching a name against settings takes longer than reading it.
const MAX_NAME_KEYS: usize = 64;

struct Kind {
    recognizes: fn(&Source<'_>) -> bool,
    read: fn(&Source<'_>) -> Result<Adapter>,
}

/// The first row that recognizes an adapter reads it.
const KINDS: &[Kind] = &[
    Kind { recognizes: gguf::recognizes, read: gguf::read },
    Kind { recognizes: mlx::recognizes, read: mlx::read },
    Kind { recognizes: diffusers::recognizes, read: diffusers::read },
    Kind { recognizes: kohya::recognizes, read: kohya::read },
    Kind { recognizes: peft::recognizes, read: peft::read },
    Kind { recognizes: bare::recognizes, read: bare::read },
];

struct Source<'s> {
    catalog: &'s Catalog,
    base: &'s Catalog,
    /// With real values, where the file has them quantized.
    tensors: Vec<Tensor>,
    vouched: Vouched<'s>,
}

impl Source<'_> {
    fn has_name(&self, test: impl Fn(&str) -> bool) -> bool {
        self.tensors.iter().any(|tensor| test(tensor.name()))
    }

    /// Gives `take` each tensor, and names the one that it fails on.
    fn for_each(&self, mut take: impl FnMut(&str, &View) -> Result<()>) -> Result<()> {
        self.tensors.iter().try_for_each(|tensor| {
            take(tensor.name(), tensor.view()).map_err(|error| error.at(format_args!("{:?}", tensor.name())))
        })
    }

    fn settings(&self) -> Result<Config> {
        let file = self.catalog.notes.files.get(ADAPTER_CONFIG).ok_or_else(no_settings)?;
        Config::read(ADAPTER_CONFIG, file)
    }
}

fn no_settings() -> Error {
    error!(
        InvalidArgument,
        "only its {ADAPTER_CONFIG} says how the adapter is scaled; name the folder that holds both"
    )
}

fn unknown_part() -> Error {
    error!(Unsupported, "it is no part of a LoRA or DoRA adapter")
}

/// What is left of `name` without the first of `endings` that it has, and what that ending stands for.
fn split_ending<'n, T: Copy>(name: &'n str, endings: &[(&str, T)]) -> Option<(&'n str, T)> {
    endings.iter().find_map(|&(ending, meaning)| Some((name.strip_suffix(ending)?, meaning)))
}

pub(super) fn read(catalog: &Catalog, base: &Catalog) -> Result<Adapter> {
    if let Some(skipped) = catalog.notes.skipped.first() {
        bail!(Unsupported, "{:?} cannot be read: {}", skipped.name(), skipped.reason());
    }
    let (mut tensors, mut bytes) = (Vec::new(), 0u64);
    for tensor in catalog.tensors() {
        bytes = bytes.saturating_add(tensor.byte_len_u64());
        catalog.table.context.check(Limit::Expansion, bytes)?;
        if tensor.name().split('.').nth(MAX_NAME_KEYS).is_some() {
            return Err(tensor.here(error!(Unsupported, "its name has more than {MAX_NAME_KEYS} parts")));
        }
        tensors.push(tensor.dequantized()?);
    }
    let vouched = Vouched([catalog, base].map(|each| each.table.context.options.vouched.as_slice()));
    let source = Source { catalog, base, tensors, vouched };
    let kind = KINDS.iter().find(|kind| (kind.recognizes)(&source));
    let adapter = kind.map_or_else(|| Ok(Adapter::default()), |kind| (kind.read)(&source))?;
    if adapter.layers.is_empty() && adapter.trained_rows.is_empty() {
        let first = source.tensors.first().map(|first| format!("; the first is {:?}", first.name()));
        bail!(InvalidArgument, "the adapter has no LoRA tensors{}", first.unwrap_or_default());
    }
    Ok(adapter)
}
