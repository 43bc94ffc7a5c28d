//! A write that has been checked and laid out, and its execution.

use std::fmt;
use std::fs::Permissions;
use std::io::Write;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::disk::{self, Staging};
use super::options::SaveOptions;
use super::pump::{self, Buffered};
use super::writer::FileLayout;
use crate::Notice;
use crate::error::{bail, error};
use crate::source::Address;
use crate::{Error, ReadOptions, Result, SideFile, Tensor};

/// What a write will do, from [`SaveOptions::plan_model`]. Nothing is written yet, and
/// only reading the tensors and writing them can still fail.
///
/// ```no_run
/// use tensor_loader::{DType, SaveOptions, Weights};
///
/// let weights = Weights::open("checkpoint-500")?;
/// let plan = SaveOptions::new().plan_model("served/", &weights.cast(DType::BFloat16)?)?;
/// for file in plan.files() {
///     println!("{}: {} tensors", file.path().display(), file.tensors().len());
/// }
/// for notice in plan.save()? {
///     eprintln!("{notice}");
/// }
/// # Ok::<(), tensor_loader::Error>(())
/// ```
pub struct SavePlan {
    /// The file that a loader looks for first, such as the index, comes last.
    files: Vec<PlannedFile>,
    /// Existing files, in the order in which they will be removed.
    replaced: Vec<PathBuf>,
    overwrite: bool,
    notices: Vec<Notice>,
    reading: ReadOptions,
}

/// A plan while it is being put together.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) files: Vec<PlannedFile>,
    /// The files of an earlier model, in the order in which to remove them. Any other file that has the name of a
    /// new one is removed after these.
    pub(super) superseded: Vec<PathBuf>,
    pub(super) notices: Vec<Notice>,
}

/// One file of a [`SavePlan`].
pub struct PlannedFile {
    path: PathBuf,
    tensors: Vec<Tensor>,
    data_len: u64,
    contents: Contents,
    /// The permissions of the source file, if this is a copy of one.
    permissions: Option<Permissions>,
}

type Producer = dyn Fn(&mut dyn Write) -> Result<()> + Send + Sync;

enum Contents {
    Tensors { layout: Box<dyn FileLayout>, is_compressed: bool },
    Produced(Box<Producer>),
}

impl PlannedFile {
    pub(super) fn of_tensors(
        path: PathBuf,
        tensors: Vec<Tensor>,
        layout: Box<dyn FileLayout>,
        is_compressed: bool,
    ) -> Self {
        let sizes = layout.payload().iter().map(|tensor| tensor.byte_len() as u64);
        let data_len = sizes.fold(0, u64::saturating_add);
        Self {
            path,
            tensors,
            data_len,
            contents: Contents::Tensors { layout, is_compressed },
            permissions: None,
        }
    }

    pub(super) fn produced(
        path: PathBuf,
        data_len: u64,
        produce: impl Fn(&mut dyn Write) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            path,
            tensors: Vec::new(),
            data_len,
            contents: Contents::Produced(Box::new(produce)),
            permissions: None,
        }
    }

    pub(super) fn text(path: PathBuf, text: String) -> Self {
        Self::produced(path, text.len() as u64, move |out| out.write_all(text.as_bytes()).map_err(Error::io))
    }

    pub(super) fn copy(path: PathBuf, file: &SideFile) -> Self {
        let permissions = match file.address() {
            Some(Address::Disk(source)) => source.metadata().ok().map(|found| found.permissions()),
            _ => None,
        };
        let file = file.clone();
        let copy =
            Self::produced(path, file.size(), move |out| out.write_all(&file.read()?).map_err(Error::io));
        Self { permissions, ..copy }
    }

    /// Where it goes.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The tensors that it will list, with the types that they will have. None for an index or a side file.
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    /// Its size, without headers and before compression.
    pub fn data_len(&self) -> u64 {
        self.data_len
    }

    fn layout(&self) -> Option<&dyn FileLayout> {
        if let Contents::Tensors { layout, .. } = &self.contents { Some(&**layout) } else { None }
    }

    /// A lower bound of its size, which can be reserved on the disk.
    fn least_len(&self) -> u64 {
        if matches!(self.contents, Contents::Tensors { is_compressed: false, .. }) {
            self.data_len
        } else {
            0
        }
    }
}

impl Draft {
    pub(super) fn finish(self, options: &SaveOptions) -> Result<SavePlan> {
        let Self { files, superseded, notices } = self;
        let namesakes = files.iter().rev().map(|file| file.path.clone());
        let mut replaced: Vec<_> = superseded.into_iter().chain(namesakes).collect();
        let mut seen = HashSet::default();
        replaced.retain(|path| path.symlink_metadata().is_ok() && seen.insert(path.clone()));
        // A rename would put a file in the place of a pipe or a device.
        if let Some(other) = replaced.iter().find(|path| path.metadata().is_ok_and(|found| !found.is_file()))
        {
            return Err(
                error!(InvalidArgument, "this exists, and is not a regular file").in_file(Some(other))
            );
        }
        Ok(SavePlan {
            files,
            replaced,
            overwrite: options.overwrite,
            notices,
            reading: options.reading.clone(),
        })
    }
}

impl SavePlan {
    /// The files that will be written.
    pub fn files(&self) -> &[PlannedFile] {
        &self.files
    }

    /// The files that exist, and that will be replaced or removed as parts of the earlier model.
    pub fn replaced(&self) -> &[PathBuf] {
        &self.replaced
    }

    /// The model's [`notices`](crate::Weights::notices), and how the target will differ from the model, as far as
    /// that is known without reading the tensors.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    /// Checks that the plan may replace what it [would](Self::replaced). [`save`](Self::save) begins with this.
    ///
    /// # Errors
    ///
    /// [`AlreadyExists`](crate::ErrorKind::AlreadyExists) if there is any such file, unless
    /// [`overwrite`](crate::SaveOptions::overwrite) was asked for.
    pub fn check(&self) -> Result<()> {
        let taken = self.replaced.first().filter(|_| !self.overwrite);
        taken.map_or(Ok(()), |path| Err(disk::exists(path)))
    }

    /// Writes the files, as [`SaveOptions::save_model`] describes. Gives the
    /// [`notices`](Self::notices), and those that came up while writing.
    ///
    /// # Errors
    ///
    /// As [`check`](Self::check), and if reading or writing fails.
    pub fn save(&self) -> Result<Vec<Notice>> {
        self.check()?;
        let mut staging = Staging::new(self.files.iter().map(|file| file.path.clone()), &self.replaced);
        let (mut targets, mut positions) = (Vec::new(), Vec::new());
        for (position, file) in self.files.iter().enumerate() {
            match &file.contents {
                Contents::Tensors { layout, .. } => {
                    targets.push((Some(&*file.path), &**layout));
                    positions.push(position);
                }
                Contents::Produced(produce) => {
                    let mut out = Buffered::new(staging.create(position, 0, file.permissions.as_ref())?);
                    let written = produce(&mut out).and_then(|()| out.flush().map_err(Error::io));
                    written.map_err(|error| error.in_file(Some(&file.path)))?;
                }
            }
        }
        let found = pump::run(&targets, &self.reading, |nth| {
            Ok(Box::new(staging.create(positions[nth], self.files[positions[nth]].least_len(), None)?))
        })?;
        let leftovers = staging.commit(self.overwrite)?;
        Ok(self.notices.iter().cloned().chain(found).chain(leftovers).collect())
    }

    /// Writes the plan's only file to `out`, which needs no buffer and is flushed. Gives what
    /// [`save`](Self::save) gives.
    ///
    /// # Errors
    ///
    /// If the plan is not one file of tensors, or if reading or writing fails.
    pub fn write(&self, out: impl Write) -> Result<Vec<Notice>> {
        let (1, Some(layout)) = (self.files.len(), self.files.first().and_then(PlannedFile::layout)) else {
            bail!(InvalidArgument, "a stream takes one file of tensors");
        };
        let mut out = Some(out);
        let found = pump::run(&[(None, layout)], &self.reading, |_| {
            Ok(Box::new(out.take().expect("there is one file to open")))
        })?;
        Ok(self.notices.iter().cloned().chain(found).collect())
    }

    pub(super) fn save_files(self) -> Result<Vec<PathBuf>> {
        self.save().map(|_| self.files.into_iter().map(|file| file.path).collect())
    }
}

impl fmt::Debug for SavePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SavePlan")
            .field("files", &self.files)
            .field("replaced", &self.replaced)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for PlannedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PlannedFile({:?}, {} tensors)", self.path, self.tensors.len())
    }
}
