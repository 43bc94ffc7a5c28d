//! The flags that merge other checkpoints and adapters into the source.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use clap::builder::{PathBufValueParser, TypedValueParser};
use tensor_loader::{Merge, Weights};

#[derive(Args)]
#[command(next_help_heading = "Merging, in this order")]
pub(super) struct Merging {
    /// Take the weighted mean with this checkpoint; a weight is 1 unless given, as is the source's (repeatable)
    #[arg(long, value_name = "PATH[:WEIGHT]", value_parser = PathBufValueParser::new().map(Weighted::parse))]
    average: Vec<Weighted>,
    /// Merge in the LoRA or DoRA adapter in this folder or file, with WEIGHT times its effect (repeatable)
    #[arg(long, value_name = "PATH[:WEIGHT]", value_parser = PathBufValueParser::new().map(Weighted::parse))]
    lora: Vec<Weighted>,
}

#[derive(Clone)]
struct Weighted {
    path: PathBuf,
    weight: f64,
}

impl Weighted {
    /// A path that exists is taken whole, even if it ends like a weight, as a time of day does.
    fn parse(argument: PathBuf) -> Self {
        let parts = argument.to_str().filter(|_| !argument.exists()).and_then(|text| text.rsplit_once(':'));
        let weighted =
            parts.and_then(|(path, weight)| Some(Self { path: path.into(), weight: weight.parse().ok()? }));
        weighted.unwrap_or(Self { path: argument, weight: 1.0 })
    }
}

impl Merging {
    pub(super) fn is_empty(&self) -> bool {
        self.average.is_empty() && self.lora.is_empty()
    }

    /// Each with its weight.
    pub(super) fn adapters(&self, open: impl Fn(&Path) -> Result<Weights>) -> Result<Vec<(Weights, f64)>> {
        self.lora.iter().map(|Weighted { path, weight }| Ok((open(path)?, *weight))).collect()
    }

    /// `open` takes from a further checkpoint what `base` is of the source.
    pub(super) fn apply(
        &self,
        base: Weights,
        adapters: &[(Weights, f64)],
        open: impl Fn(&Path) -> Result<Weights>,
    ) -> Result<Weights> {
        if self.is_empty() {
            return Ok(base);
        }
        let mut merge = Merge::new(&base);
        for Weighted { path, weight } in &self.average {
            merge = merge.average(&open(path)?, *weight);
        }
        for (adapter, weight) in adapters {
            merge = merge.lora(adapter, *weight);
        }
        Ok(merge.weights()?)
    }
}
