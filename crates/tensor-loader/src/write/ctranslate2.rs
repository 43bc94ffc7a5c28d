//! A CTranslate2 model in another mode of quantization.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use ct2_format::{Mode, Model};

use super::SaveOptions;
use super::staging::Staging;
use crate::error::bail;
use crate::formats::ct2_error;
use crate::source::Region;
use crate::tensor::Work;
use crate::{Error, Result, Weights};

const MODEL: &str = "model.bin";

impl SaveOptions {
    /// Writes a CTranslate2 model in another mode, and gives the files that were written.
    ///
    /// If `weights` was opened from a folder, `target` is a folder too, and gets the other files of the
    /// source beside its `model.bin`. Otherwise `target` is a file, and nothing else is written. Files
    /// appear as with [`save`](Self::save). Of the options, only [`overwrite`](Self::overwrite) applies.
    ///
    /// ```no_run
    /// use tensor_loader::{QuantizeMode, SaveOptions, Weights};
    ///
    /// let weights = Weights::open("whisper-tiny")?;
    /// SaveOptions::default().requantize(&weights, "whisper-tiny-int8", QuantizeMode::Int8)?;
    /// # Ok::<(), tensor_loader::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `weights` is not one whole CTranslate2 model, the model cannot take the mode (an AWQ model takes
    /// none), another option is set, the target exists without `overwrite`, or writing fails.
    pub fn requantize(
        &self,
        weights: &Weights,
        target: impl AsRef<Path>,
        mode: Mode,
    ) -> Result<Vec<PathBuf>> {
        let source = weights.catalog().table.context.path.as_deref();
        self.write_model(weights, target.as_ref(), mode).map_err(|error| error.in_file(source))
    }

    fn write_model(&self, weights: &Weights, target: &Path, mode: Mode) -> Result<Vec<PathBuf>> {
        if self.format.is_some()
            || self.compress
            || self.max_shard_size.is_some()
            || !self.metadata.is_empty()
        {
            bail!(
                InvalidArgument,
                "a CTranslate2 model takes no other format, compression, shards or metadata"
            );
        }
        let (context, notes) = (&weights.catalog().table.context, &weights.catalog().notes);
        let Some(bytes) = &notes.ct2_model else {
            bail!(Unsupported, "only one whole CTranslate2 model can be requantized");
        };
        let model = Model::parse(bytes).map_err(Error::malformed)?;
        let (model_path, side_files) = match context.path.as_deref().filter(|source| source.is_dir()) {
            Some(source) => {
                // In the Hugging Face cache, the model lies deeper than the folder that was opened.
                let folder = bytes.path().and_then(Path::parent).unwrap_or(source);
                (target.join(MODEL), side_files(weights, folder, target)?)
            }
            None => (target.to_owned(), Vec::new()),
        };

        let mut staging = Staging::new(self.overwrite);
        staging.check(&model_path)?;
        side_files.iter().try_for_each(|(path, _)| staging.check(path).map(drop))?;
        for (path, bytes) in &side_files {
            staging.add(path, 0, |out| out.write_all(bytes).map_err(Error::io))?;
        }
        let size = estimated_size(&model, mode);
        let work = Work::new(context, size as u64);
        staging.add(&model_path, 0, |out| {
            let mut out = Observed { out, work: &work, unreported: size, failure: None };
            match model.requantize(mode, &mut out) {
                Ok(()) => work.advance(out.unreported),
                Err(cause) => {
                    Err(out.failure.unwrap_or_else(|| ct2_error(cause).in_file(context.path.as_deref())))
                }
            }
        })?;
        staging.commit()
    }
}

/// The files in `source`, with their places in `target`. Paths come from the disk, never from an archive.
fn side_files(weights: &Weights, source: &Path, target: &Path) -> Result<Vec<(PathBuf, Region)>> {
    let is_plain = |name: &&Path| name.components().all(|part| matches!(part, Component::Normal(_)));
    let mut files = Vec::new();
    for (_, file) in weights.files().iter() {
        let name = file.disk_path().and_then(|path| path.strip_prefix(source).ok()).filter(is_plain);
        if let Some(name) = name.filter(|&name| name != Path::new(MODEL)) {
            files.push((target.join(name), file.storage()?.region()?));
        }
    }
    Ok(files)
}

/// For progress only. Nearly all values are weights, which take the type that the mode is named after.
fn estimated_size(model: &Model<'_>, mode: Mode) -> usize {
    let width = match mode.name() {
        "float32" => 4,
        name if name.starts_with("int8") => 1,
        _ => 2,
    };
    let counts = model.variables().iter().map(|variable| variable.data().len() / variable.dtype().size());
    counts.sum::<usize>().saturating_mul(width).max(1)
}

/// Reports progress, and keeps its own error, which `ct2_format` would pass on as text.
struct Observed<'a> {
    out: &'a mut dyn Write,
    work: &'a Work,
    unreported: usize,
    failure: Option<Error>,
}

impl Observed<'_> {
    fn keep(&mut self, result: Result<()>) -> io::Result<()> {
        result.map_err(|error| io::Error::other(self.failure.insert(error).clone()))
    }
}

impl Write for Observed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A weight that is copied comes whole, and a cancel should not wait for all of it.
        let piece = &bytes[..bytes.len().min(4 << 20)];
        // The last byte of the estimate is kept for the end.
        let reported = piece.len().min(self.unreported - 1);
        self.unreported -= reported;
        let written = self.out.write_all(piece).map_err(Error::io).and_then(|()| self.work.advance(reported));
        self.keep(written).map(|()| piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let flushed = self.out.flush().map_err(Error::io);
        self.keep(flushed)
    }
}
