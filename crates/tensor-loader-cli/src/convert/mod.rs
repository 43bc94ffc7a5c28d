//! `convert`: from anything that is read to anything that is written.

mod contents;
mod rename;
mod source;
mod watch;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Result, bail};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tensor_loader::{DType, OpenOptions, QuantizeMode, SaveFormat, SaveOptions, Weights};

use self::contents::Contents;
use self::rename::Rule;
use self::watch::Watch;
use crate::failure::Failure;
use crate::output::text::{counted, size};
use crate::output::{self, style};
use crate::reading::parse_size;
use crate::selection::Selection;

#[derive(Args)]
pub(crate) struct Convert {
    /// A weight file or a folder
    source: PathBuf,
    /// The file to write; its extension chooses the format
    target: PathBuf,
    /// Write this format, whatever the extension
    #[arg(long, value_parser = one_of::<SaveFormat>(SaveFormat::ALL.iter().map(|format| format.name())))]
    format: Option<SaveFormat>,
    /// Cast floating-point tensors to this type
    #[arg(long, value_parser = one_of::<DType>(DType::ALL.iter().filter(|dtype| dtype.is_float()).map(|dtype| dtype.name())))]
    dtype: Option<DType>,
    /// Write the real values of quantized tensors
    #[arg(long)]
    dequantize: bool,
    /// Write the integers of quantized tensors, even if their scales are lost
    #[arg(long, conflicts_with = "dequantize")]
    keep_integers: bool,
    /// Leave out skipped entries, meta tensors, and tensors of a type that the format lacks
    #[arg(long)]
    skip_unsupported: bool,
    /// Replace each match of a regular expression in the tensors' names; ${1} is its first group (repeatable)
    #[arg(long, value_name = "PATTERN=REPLACEMENT")]
    rename: Vec<Rule>,
    /// Write shards of at most this size, such as 5GB, and an index file
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_shard_size: Option<u64>,
    /// Deflate the members of an npz
    #[arg(long)]
    compress: bool,
    /// Write a CTranslate2 model from another, with its weights in this type
    #[arg(long, value_name = "MODE", value_parser = one_of::<QuantizeMode>(QuantizeMode::ALL.iter().map(|mode| mode.name())))]
    #[arg(conflicts_with_all = [
        "format", "dtype", "dequantize", "keep_integers", "skip_unsupported", "rename", "max_shard_size",
        "compress", "subtree", "state_dict", "filter",
    ])]
    quantize: Option<QuantizeMode>,
    /// Replace the target if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    selection: Selection,
}

/// Parses as the library does, and tells the choices to the help and to completion scripts.
fn one_of<T>(names: impl Iterator<Item = &'static str>) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err: Error + Send + Sync> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

impl Convert {
    pub(crate) fn run(&self, options: OpenOptions) -> Result<()> {
        let watch = Watch::default();
        let existing_folder = folder_of(&self.target).ancestors().find(|folder| folder.is_dir());
        let options = watch.attach(options.scratch_folder(existing_folder.unwrap_or(Path::new("."))));
        let saving = SaveOptions::default().overwrite(self.force);
        if let Some(mode) = self.quantize {
            let weights = self.open_source(&options)?;
            let files = watch.write(|| saving.requantize(&weights, &self.target, mode))?;
            report(&format!("a model in {}", mode.name()), &files);
            return Ok(());
        }

        let format = self.target_format()?;
        let selected = self.selection.apply(&self.open_source(&options)?)?;
        let Contents { tensors, metadata, notes } = Contents::choose(self, &selected, format)?;
        let mut saving = saving.format(format).compress(self.compress);
        if let Some(bytes) = self.max_shard_size {
            saving = saving.max_shard_size(bytes);
        }
        let saving =
            metadata.into_iter().fold(saving, |saving, (name, value)| saving.metadata(name, value.clone()));
        let files = watch.write(|| saving.save(&self.target, &tensors))?;
        notes.iter().for_each(|note| output::message(style::WARNING, "note", note));
        report(&counted(tensors.len(), "tensor"), &files);
        Ok(())
    }

    fn target_format(&self) -> Result<SaveFormat> {
        let Some(format) = self.format.or_else(|| SaveFormat::from_path(&self.target)) else {
            let names: Vec<_> = SaveFormat::ALL.iter().map(|format| format.name()).collect();
            let unknown =
                Failure::usage(format_args!("the extension of {} names no format", self.target.display()));
            bail!(
                unknown.hint(format!(
                    "--format takes {}; --quantize writes a CTranslate2 model",
                    names.join(", ")
                ))
            );
        };
        if self.compress && format != SaveFormat::Npz {
            bail!(Failure::usage(format_args!("--compress is for npz, not for {format}")));
        }
        Ok(format)
    }

    fn open_source(&self, options: &OpenOptions) -> Result<Weights> {
        let weights = options.open(&self.source)?;
        source::protect(&self.source, &weights, &self.target, self.max_shard_size.is_some())?;
        Ok(weights)
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn report(contents: &str, files: &[PathBuf]) {
    let bytes = files.iter().filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum();
    let place = match files {
        [] => return,
        [file] => file.display().to_string(),
        [first, ..] => format!("{} in {}", counted(files.len(), "file"), folder_of(first).display()),
    };
    output::message(style::GOOD, "done", format_args!("wrote {contents} to {place} ({})", size(bytes)));
}
