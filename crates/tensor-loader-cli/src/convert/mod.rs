//! `convert`: from anything that is read to anything that is written.

mod merging;
mod quantizing;
mod rename;
mod report;
mod signals;
mod target;
mod watch;

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use tensor_loader::{DType, Format, OpenOptions, QuantizeMode, SaveFormat, SaveOptions, SavePlan, Weights};

use self::merging::Merging;
use self::quantizing::Quantizing;
use self::rename::Rule;
use self::target::Target;
use self::watch::Watch;
use crate::choices::one_of;
use crate::failure::Failure;
use crate::output::{self, text::counted};
use crate::reading::parse_size;
use crate::selection::Selection;

#[derive(Args)]
pub(crate) struct Convert {
    /// A weight file or a folder, by path or URL
    source: PathBuf,
    /// The file to write, whose extension chooses the format; FOLDER/ for a folder that is ready to serve; either may be
    /// an s3://, gs:// or az:// URL; - for stdout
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
    /// Replace the target if it exists
    #[arg(long)]
    force: bool,
    /// Print the files and tensors that would be written, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    merging: Merging,
    #[command(flatten)]
    quantizing: Quantizing,
}

impl Convert {
    pub(crate) fn run(&self, options: OpenOptions) -> Result<()> {
        let (watch, target) = (Watch::default(), Target::of(&self.target));
        let options = options.scratch_folder(target.scratch_folder());
        let saving = SaveOptions::new().overwrite(self.force).on_progress(watch.observer());
        let open = |path: &Path| watch.open(path, &options);
        // Wrong usage is told before a source is opened, unless that decides what the flags mean.
        let opened = self.quantizing.may_be_for_ctranslate2().then(|| open(&self.source)).transpose()?;
        if let Some(source) = &opened
            && let Some(mode) = self.quantizing.mode(source.format())
        {
            return self.requantize(source, mode, saving, &target, &watch);
        }

        let quantizer = self.quantizing.quantizer(&target, self.format)?;
        let saving = saving.format(self.format(&target)?).compress(self.compress);
        let saving = saving.keep_integers(self.keep_integers).skip_unsupported(self.skip_unsupported);
        let saving = self.max_shard_size.into_iter().fold(saving, SaveOptions::max_shard_size);

        let (source, adapters) =
            (opened.map_or_else(|| open(&self.source), Ok)?, self.merging.adapters(open)?);
        let is_for_folder = matches!(target, Target::Folder(_));
        // An adapter in GGUF needs the names and the order of rows that its base loses on the way to a folder.
        let merges_first =
            source.format() == Format::Gguf && adapters.iter().any(|(its, _)| its.format() == Format::Gguf);
        let choose = |whole: &Weights| self.choose(whole, is_for_folder && !merges_first);
        let merged = self.merging.apply(choose(&source)?, &adapters, |other| choose(&open(other)?))?;
        let merged = if is_for_folder && merges_first { merged.served()? } else { merged };
        let model = self.selection.filtered(&self.selection.arranged(merged)?)?;
        let model = self.dtype.iter().try_fold(model, |model, &dtype| model.cast(dtype))?;
        let model = rename::apply(&self.rename, model)?;
        let model = quantizer.into_iter().try_fold(model, |model, quantizer| model.quantized(quantizer))?;

        let plan = match target.path() {
            Some(path) => {
                let (saving, path) = watch.aim(path, saving)?;
                saving.plan_model(path, &model)?
            }
            None => saving.plan_model_stream(&model)?,
        };
        self.carry_out(&plan, &target, &watch)?;
        let count = plan.files().iter().map(|file| file.tensors().len()).sum();
        report::outcome(&counted(count, "tensor"), &plan, self.dry_run);
        model.quantization_report().inspect(report::cost);
        Ok(())
    }

    fn requantize(
        &self,
        source: &Weights,
        mode: QuantizeMode,
        saving: SaveOptions,
        target: &Target,
        watch: &Watch,
    ) -> Result<()> {
        let flags = [self.dequantize, self.keep_integers, self.skip_unsupported, self.compress];
        let values = [self.format.is_some(), self.dtype.is_some(), self.max_shard_size.is_some()];
        let steps = [
            !self.rename.is_empty(),
            !self.selection.is_empty(),
            !self.merging.is_empty(),
            self.quantizing.has_details(),
        ];
        if [&flags[..], &values, &steps].concat().contains(&true) {
            bail!(Failure::usage(format_args!(
                "--quantize {mode} rewrites a whole CTranslate2 model, and cannot be used with flags that change it"
            )));
        }
        let Some(path) = target.path() else {
            bail!(Failure::usage("a CTranslate2 model cannot be written to stdout"))
        };
        let (saving, path) = watch.aim(path, saving)?;
        let plan = saving.plan_requantize(source, path, mode)?;
        self.carry_out(&plan, target, watch)?;
        report::outcome(&format!("a model in {mode}"), &plan, self.dry_run);
        Ok(())
    }

    /// What the flags take of the source, or of a checkpoint that is averaged with it.
    fn choose(&self, whole: &Weights, as_served: bool) -> Result<Weights> {
        let mut chosen = self.selection.choose(None, whole)?;
        if as_served {
            // A filter or a renaming may yet pick one of several candidates. If not, saving gives the same error.
            chosen = chosen.served().unwrap_or(chosen);
        }
        Ok(if self.dequantize { chosen.dequantized()? } else { chosen })
    }

    fn format(&self, target: &Target) -> Result<SaveFormat> {
        let format = target.format(self.format)?;
        if self.compress && !format.can_compress() {
            bail!(Failure::usage(format_args!("--compress is for npz, not for {format}")));
        }
        Ok(format)
    }

    fn carry_out(&self, plan: &SavePlan, target: &Target, watch: &Watch) -> Result<()> {
        plan.check()?;
        output::notes(match target {
            _ if self.dry_run => report::plan(plan).map(|()| plan.notices().to_vec())?,
            Target::Stdout => watch.write(false, || plan.write(io::stdout().lock()))?,
            _ => watch.write(true, || plan.save())?,
        });
        Ok(())
    }
}
