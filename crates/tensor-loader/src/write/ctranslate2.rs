//! A CTranslate2 model in another mode of quantization.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ct2_format::{Mode, Outline};

use super::folder::{Served, Target};
use super::options::SaveOptions;
use super::place::Place;
use super::plan::{Draft, PlannedFile, SavePlan};
use crate::Format;
use crate::Notice;
use crate::error::bail;
use crate::formats::ct2_error;
use crate::hub::weights::CTRANSLATE2 as MODEL;
use crate::read::Work;
use crate::source::parse_stream;
use crate::{Error, Result, Weights};

impl SaveOptions {
    /// Writes a CTranslate2 model in another mode, and gives the files that were written.
    ///
    /// If `weights` was opened from a folder, or `target` ends in a separator, `target` is a folder, and gets the
    /// settings and the vocabulary of the source beside its `model.bin`. Otherwise it is a file, and nothing else is written. Files
    /// appear as with [`save_model`](Self::save_model). Of the options, only `overwrite`, `store` and `on_progress` apply.
    ///
    /// ```no_run
    /// use tensor_loader::{QuantizeMode, SaveOptions, Weights};
    ///
    /// let weights = Weights::open("whisper-tiny")?;
    /// SaveOptions::new().requantize(&weights, "whisper-tiny-int8", QuantizeMode::Int8)?;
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
        self.plan_requantize(weights, target, mode)?.save_files()
    }

    /// Plans what [`requantize`](Self::requantize) would write.
    ///
    /// # Errors
    ///
    /// If `weights` is not one whole CTranslate2 model, or another option is set.
    pub fn plan_requantize(
        &self,
        weights: &Weights,
        target: impl AsRef<Path>,
        mode: Mode,
    ) -> Result<SavePlan> {
        let source = weights.catalog().table.context.path.as_deref();
        self.plan_in_mode(weights, target.as_ref(), mode).map_err(|error| error.in_file(source))
    }

    fn plan_in_mode(&self, weights: &Weights, given: &Path, mode: Mode) -> Result<SavePlan> {
        if self.format.is_some()
            || self.compress
            || self.dtype.is_some()
            || self.max_shard_size.is_some()
            || !self.metadata.is_empty()
        {
            bail!(
                InvalidArgument,
                "a CTranslate2 model takes no other format, type, compression, shards or metadata"
            );
        }
        let (context, notes) = (&weights.catalog().table.context, &weights.catalog().notes);
        let Some(file) = notes.file.as_ref().filter(|_| weights.format() == Format::CTranslate2) else {
            bail!(Unsupported, "only one whole CTranslate2 model can be requantized");
        };
        // A source is asked once for all of it, since each header would wait for a request of its own.
        let file = if file.source().is_some() { file.load()?.into() } else { file.clone() };
        let model = parse_stream(file.reader(), |headers| Outline::parse(headers, file.len()))?
            .map_err(Error::malformed)?;
        let place = Place::of(self);
        let target = place.target(given)?;
        // A folder in a store is no path on the disk, and only a folder or an archive has side files.
        let source = context.path.as_deref();
        let is_folder =
            source.is_some_and(|path| path.is_dir() || (!path.exists() && !weights.files().is_empty()));
        let mut draft = Draft::new(place.clone(), &[]);
        let model_path = if is_folder || place.names_folder(given) {
            let mut folder = Target::at(&place, &target, None)?;
            folder.expect(MODEL);
            folder.add_side_files(&mut draft, &Served::of(weights, |_| true)?)?;
            target.join(MODEL)
        } else {
            draft.notices.extend(Notice::about(
                "side files left behind",
                weights.files().iter().map(|(name, _)| name),
            ));
            target
        };
        let size = estimated_size(&model, mode);
        let (context, reading) = (context.clone(), self.reading.clone());
        draft.files.push(PlannedFile::produced(model_path, size as u64, move |out| {
            let work = Work::new(&reading, [&context].into_iter(), size as u64);
            let mut out = Observed { out, work: &work, unreported: size, failure: None };
            match parse_stream(file.reader(), |data| model.requantize(mode, data, &mut out))? {
                Ok(()) => work.advance(out.unreported),
                Err(cause) => {
                    Err(out.failure.unwrap_or_else(|| ct2_error(cause).in_file(context.path.as_deref())))
                }
            }
        }));
        draft.finish(self)?.sparing(weights)
    }
}

/// For progress and plans only. Nearly all values are weights, which take the type that the mode is named after.
fn estimated_size(model: &Outline, mode: Mode) -> usize {
    let width = match mode.name() {
        "float32" => 4,
        name if name.starts_with("int8") => 1,
        _ => 2,
    };
    let counts = model.variables().iter().map(|variable| variable.byte_len() / variable.dtype().size());
    counts.fold(0, usize::saturating_add).saturating_mul(width).max(1)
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
