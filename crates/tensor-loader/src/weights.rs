use std::fmt;
use std::iter::FusedIterator;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::catalog::{Builder, Catalog, Table};
use crate::context::Context;
use crate::formats::FORMATS;
use crate::source::{Address, Region};
use crate::{
    DType, Error, Format, Map, Notice, OpenOptions, Part, Result, SideFile, Skipped, Source, Store, Tensor,
    Value, derive,
};

/// A model: its tensors by name, and all that describes them. Cheap to clone.
///
/// [Open](Self::open) one, and take it through steps such as [`state_dict`](Self::state_dict) and
/// [`cast`](Self::cast). Each is lazy, and edits tensors, ties, quantization and settings together.
#[derive(Clone)]
pub struct Weights {
    catalog: Arc<Catalog>,
}

impl OpenOptions {
    /// Opens a file or a folder with these settings.
    ///
    /// # Errors
    ///
    /// As [`Weights::open`].
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Weights> {
        self.open_address(&Address::Disk(path.as_ref().to_owned()))
    }

    /// Opens a file or a folder of `store`, and fetches only headers to do so.
    ///
    /// A path that is empty or ends in `/` is a folder. Any other is tried as a file first.
    ///
    /// # Errors
    ///
    /// As [`Weights::open`].
    pub fn open_store(&self, store: impl Store + 'static, path: &str) -> Result<Weights> {
        self.open_address(&Address::Store(Arc::new(store), path.to_owned()))
    }

    pub(crate) fn open_address(&self, address: &Address) -> Result<Weights> {
        let mut builder = Builder::new(&Context::new(Some(address.label()), self));
        let opened = FORMATS
            .read_address(&mut builder, address)
            .and_then(|()| Weights::opened(builder, Some(address)));
        opened.map_err(|error| error.in_file(Some(&address.label())))
    }

    /// Opens one file that is read by range, and fetches only headers to do so.
    ///
    /// # Errors
    ///
    /// As [`Weights::open`].
    pub fn open_source(&self, source: impl Source + 'static) -> Result<Weights> {
        Weights::of_file(&Region::of_source(&Context::new(None, self), Box::new(source), None)?)
    }

    /// Opens the contents of a file with these settings.
    ///
    /// # Errors
    ///
    /// As [`Weights::open`].
    pub fn from_bytes(&self, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Weights> {
        Weights::of_file(&Region::given(&Context::new(None, self), bytes))
    }
}

impl Weights {
    pub(crate) fn of(catalog: Catalog) -> Self {
        Self { catalog: Arc::new(catalog) }
    }

    fn of_file(file: &Region) -> Result<Self> {
        let mut builder = Builder::new(file.context());
        FORMATS.read(&mut builder, file)?;
        Self::opened(builder, None)
    }

    fn opened(builder: Builder, address: Option<&Address>) -> Result<Self> {
        let mut catalog = builder.finish();
        catalog.notes.part = FORMATS.part(&catalog, address)?;
        catalog.notes.notices.extend(catalog.notes.part.as_ref().map(|part| Notice::new(part.to_string())));
        Ok(Self::of(derive::marked_if_quantized(catalog)))
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Opens a file or a folder, whose format is told by its contents. Reads no tensor data.
    ///
    /// The file is mapped, so it must not be changed while its tensors are alive; see
    /// [`OpenOptions::mmap`].
    ///
    /// # Errors
    ///
    /// If it cannot be read, is no weight file, is damaged, or exceeds a [`Limit`](crate::Limit).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(path)
    }

    /// Opens the contents of a file, from any owner of bytes. Tensors are views of those bytes.
    ///
    /// # Errors
    ///
    /// As [`open`](Self::open).
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self> {
        Self::options().from_bytes(bytes)
    }

    /// The default settings, to be changed before opening.
    pub fn options() -> OpenOptions {
        OpenOptions::default()
    }

    /// What the input turned out to be.
    pub fn format(&self) -> Format {
        self.catalog.format
    }

    /// Set if this is just one rank's file of a split checkpoint, or a selection from one. Such a file opens as
    /// what it is, and the model only by its folder.
    pub fn part_of(&self) -> Option<&Part> {
        self.catalog.notes.part.as_ref()
    }

    /// The type of floats that its `config.json` names, which is what transformers means by `"auto"`.
    ///
    /// # Errors
    ///
    /// If that file cannot be read.
    pub fn declared_dtype(&self) -> Result<Option<DType>> {
        derive::declared_dtype(&self.catalog).map_err(|error| self.here(error))
    }

    /// The number of tensors.
    pub fn len(&self) -> usize {
        self.catalog.table.entries.len()
    }

    /// Whether there is no tensor.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The tensors, in file order.
    pub fn tensors(&self) -> Tensors {
        Tensors { table: self.catalog.table.clone(), positions: 0..self.len() as u32 }
    }

    /// The names of the tensors, in file order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.len() as u32).map(|position| self.catalog.table.name(position))
    }

    /// The tensor with this name, if there is one.
    pub fn get(&self, name: &str) -> Option<Tensor> {
        self.catalog.tensor(name)
    }

    /// The tensor with this name.
    ///
    /// # Errors
    ///
    /// If there is none. The message suggests near names, or says why the entry was skipped.
    pub fn tensor(&self, name: &str) -> Result<Tensor> {
        self.get(name).ok_or_else(|| self.here(derive::miss(&self.catalog, name)))
    }

    /// Numbers, strings and lists of them, such as an epoch or a learning rate.
    pub fn metadata(&self) -> &Map<Value> {
        &self.catalog.notes.metadata
    }

    /// The Python class of each pickled object. The root's name is empty.
    pub fn classes(&self) -> &Map<String> {
        &self.catalog.notes.classes
    }

    /// For each alias of a CTranslate2 model, the name that it stands for. Aliases are tensors too.
    pub fn aliases(&self) -> &Map<String> {
        &self.catalog.notes.aliases
    }

    /// For each path to a pickled object that is not listed again, the name that it is listed under.
    ///
    /// There are none unless listing every path would cost too much; `docs/limits.md` says when. The
    /// second name is always that in the whole file, also in a [`subtree`](Self::subtree).
    pub fn references(&self) -> &Map<String> {
        &self.catalog.notes.references
    }

    /// The other files of the archive or folder, such as a configuration or a tokenizer.
    pub fn files(&self) -> &Map<SideFile> {
        &self.catalog.notes.files
    }

    /// Whatever holds data but could not be given as a tensor. Nothing else is left out.
    pub fn skipped(&self) -> &[Skipped] {
        &self.catalog.notes.skipped
    }

    /// What opening and each step since have left out or changed, in their order.
    pub fn notices(&self) -> &[Notice] {
        &self.catalog.notes.notices
    }

    /// Every Python name, as `module.name`, in the pickles that were read to open this.
    ///
    /// To judge a file, use `scan`, which also reads the pickles that opening has no need for.
    pub fn globals(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.catalog.notes.globals.iter().map(String::as_str)
    }

    pub(crate) fn here(&self, error: Error) -> Error {
        error.in_file(self.catalog.table.context.path.as_deref())
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Weights")
            .field("format", &self.format())
            .field("tensors", &self.len())
            .finish_non_exhaustive()
    }
}

impl IntoIterator for &Weights {
    type Item = Tensor;
    type IntoIter = Tensors;

    fn into_iter(self) -> Tensors {
        self.tensors()
    }
}

/// The iterator of [`Weights::tensors`].
#[derive(Clone)]
pub struct Tensors {
    table: Arc<Table>,
    positions: Range<u32>,
}

impl Iterator for Tensors {
    type Item = Tensor;

    fn next(&mut self) -> Option<Tensor> {
        self.nth(0)
    }

    fn nth(&mut self, skipped: usize) -> Option<Tensor> {
        self.positions.nth(skipped).map(|position| Tensor::at(&self.table, position))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.positions.size_hint()
    }
}

impl DoubleEndedIterator for Tensors {
    fn next_back(&mut self) -> Option<Tensor> {
        self.positions.next_back().map(|position| Tensor::at(&self.table, position))
    }
}

impl ExactSizeIterator for Tensors {}

impl FusedIterator for Tensors {}

impl fmt::Debug for Tensors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}
