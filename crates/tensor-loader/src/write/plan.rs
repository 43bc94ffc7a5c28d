//! A write that has been checked and laid out, and its execution.

use std::fmt;
use std::fs::Permissions;
use std::io::Write;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::options::SaveOptions;
use super::place::Place;
use super::pump::{self, Buffered};
use super::writer::{FileLayout, Output};
use super::{disk, sources, store};
use crate::Notice;
use crate::error::bail;
use crate::source::Address;
use crate::{Error, ReadOptions, Result, SideFile, Tensor, Weights};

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
    place: Place,
}

/// A plan while it is being put together.
pub(super) struct Draft {
    pub(super) place: Place,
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
        let sizes = layout.payload().iter().map(|tensor| tensor.byte_len_u64());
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

    /// Where it goes. In a [store](SaveOptions::store) that begins with what the store calls its root.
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
    pub(super) fn new(place: Place, notices: &[Notice]) -> Self {
        Self { place, files: Vec::new(), superseded: Vec::new(), notices: notices.to_vec() }
    }

    pub(super) fn finish(self, options: &SaveOptions) -> Result<SavePlan> {
        let Self { place, files, superseded, notices } = self;
        // A stream replaces nothing. Its path is empty, which WASI takes for the working directory.
        let namesakes = files.iter().rev().map(|file| file.path.clone()).filter(|path| path != Path::new(""));
        let mut seen = HashSet::default();
        let replaced = place
            .existing(superseded.into_iter().chain(namesakes).filter(|path| seen.insert(path.clone())))?;
        replaced.iter().try_for_each(|path| place.check_replaceable(path))?;
        Ok(SavePlan {
            place,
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
        let found = match &self.place {
            Place::Disk => {
                let mut staging =
                    disk::Staging::new(self.files.iter().map(|file| file.path.clone()), &self.replaced);
                let mut found = self.write_each(|position, file| {
                    Ok(Box::new(staging.create(position, file.least_len(), file.permissions.as_ref())?))
                })?;
                found.extend(staging.commit(self.overwrite)?);
                found
            }
            Place::Store(listing) => {
                let mut staging = store::Staging::new(listing, &self.replaced);
                let found =
                    self.write_each(|_, file| Ok(Box::new(staging.create(&file.path, file.data_len)?)))?;
                staging.commit(&self.waves(), self.overwrite)?;
                found
            }
        };
        Ok(self.notices.iter().cloned().chain(found).collect())
    }

    /// `create` gives the output of the file at a position. The one before is then complete.
    fn write_each(
        &self,
        mut create: impl FnMut(usize, &PlannedFile) -> Result<Output<'static>>,
    ) -> Result<Vec<Notice>> {
        let (mut targets, mut positions) = (Vec::new(), Vec::new());
        for (position, file) in self.files.iter().enumerate() {
            match &file.contents {
                Contents::Tensors { layout, .. } => {
                    targets.push((Some(&*file.path), &**layout));
                    positions.push(position);
                }
                Contents::Produced(produce) => {
                    let mut out = Buffered::new(create(position, file)?);
                    let written = produce(&mut out).and_then(|()| out.flush().map_err(Error::io));
                    written.map_err(|error| error.in_file(Some(&file.path)))?;
                }
            }
        }
        pump::run(&targets, &self.reading, |nth| create(positions[nth], &self.files[positions[nth]]))
    }

    /// The files in groups whose order among themselves does not matter: side files, shards, and the last alone.
    fn waves(&self) -> Vec<Vec<&Path>> {
        let (others, last) = self.files.split_at(self.files.len().saturating_sub(1));
        let waves = others.chunk_by(|a, b| a.layout().is_some() == b.layout().is_some()).chain([last]);
        waves.map(|wave| wave.iter().map(PlannedFile::path).collect()).collect()
    }

    /// Refuses a plan that would replace a file of `model`.
    pub(super) fn sparing(self, model: &Weights) -> Result<Self> {
        sources::protect(&self.place, model, &self.replaced).map(|()| self)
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
