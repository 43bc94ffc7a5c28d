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
    Error, Format, Map, OpenOptions, Part, QuantizedLayer, Result, SideFile, Skipped, Source, Store, Tensor,
    Value, derive,
};

/// An opened file or folder: its tensors by name, and all else that it holds. Cheap to clone.
#[derive(Clone)]
pub struct Weights {
    catalog: Arc<Catalog>,
    /// What this was selected from. A folder's settings speak of the names there.
    origin: Option<Arc<Catalog>>,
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

    fn open_address(&self, address: &Address) -> Result<Weights> {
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
    fn new(builder: Builder) -> Self {
        Self { catalog: Arc::new(builder.finish()), origin: None }
    }

    pub(crate) fn selected(&self, builder: Builder) -> Self {
        Self { origin: Some(self.origin.as_ref().unwrap_or(&self.catalog).clone()), ..Self::new(builder) }
    }

    pub(crate) fn model(&self) -> derive::Model<'_> {
        derive::Model { catalog: &self.catalog, origin: self.origin.as_ref().unwrap_or(&self.catalog) }
    }

    fn of_file(file: &Region) -> Result<Self> {
        let mut builder = Builder::new(file.context());
        FORMATS.read(&mut builder, file)?;
        Self::opened(builder, None)
    }

    fn opened(builder: Builder, address: Option<&Address>) -> Result<Self> {
        let mut catalog = builder.finish();
        catalog.notes.part = FORMATS.part(&catalog, address)?;
        Ok(Self { catalog: Arc::new(catalog), origin: None })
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
        Format::named(self.catalog.format).unwrap_or(Format::Archive)
    }

    /// Set if this is just one rank's file of a split checkpoint, or a selection from one. Such a file opens as
    /// what it is, and the model only by its folder.
    pub fn part_of(&self) -> Option<&Part> {
        self.catalog.notes.part.as_ref()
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
        self.catalog.position(name).map(|position| Tensor::at(&self.catalog.table, position))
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

    /// Every Python name, as `module.name`, in the pickles that were read to open this.
    ///
    /// To judge a file, use `scan`, which also reads the pickles that opening has no need for.
    pub fn globals(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.catalog.notes.globals.iter().map(String::as_str)
    }

    /// What lies under `prefix`, named without it: `subtree("model")` turns `model.bias` into `bias`.
    ///
    /// # Errors
    ///
    /// If nothing does.
    pub fn subtree(&self, prefix: &str) -> Result<Self> {
        let prefix = prefix.trim_end_matches(['.', '/']);
        if prefix.is_empty() {
            return Ok(self.clone());
        }
        let subtree = self.selected(derive::subtree(&self.catalog, self.tensors(), prefix)?);
        if subtree.is_empty() && subtree.metadata().is_empty() && subtree.skipped().is_empty() {
            return Err(self.here(derive::nothing_under(&self.catalog, prefix)));
        }
        Ok(subtree)
    }

    /// The model's weights, under the names that PyTorch's `state_dict()` would give them.
    ///
    /// Looks under the usual wrappers (`state_dict`, `model`, `module.`, `_orig_mod.`), passes over
    /// optimizers and trainers, and takes the parameters and persistent buffers of a whole pickled module.
    ///
    /// # Errors
    ///
    /// If there are no weights, or several candidates, such as `model` and `ema`. The message lists them;
    /// pick one with [`subtree`](Self::subtree) and ask that for its state dict.
    pub fn state_dict(&self) -> Result<Self> {
        let tensors: Vec<_> = self.tensors().collect();
        derive::state_dict(&self.catalog, &tensors)
            .map(|state| self.selected(state))
            .map_err(|error| self.here(error))
    }

    /// The same model with each quantized layer as one lazy `float32` tensor, and without the scales.
    ///
    /// In a model folder, the parts of a layer `X` become `X.weight`. Everything else stays as it is, so a
    /// plain model comes back unchanged. This reads the folder's settings and small parts such as `g_idx`,
    /// but no codes.
    ///
    /// ```
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/quantized/awq-gemm");
    /// use tensor_loader::{DType, Weights};
    ///
    /// let stored = Weights::open(path)?;
    /// assert_eq!(stored.tensor("mlp.up.qweight")?.shape(), [96, 4]);
    /// let weight = stored.dequantized()?.tensor("mlp.up.weight")?;
    /// assert_eq!(weight.shape(), [32, 96]);
    /// let columns = weight.narrow(1, 48..)?.cast(DType::BFloat16)?;
    /// assert_eq!(columns.bytes()?.len(), 32 * 48 * 2);
    /// # Ok::<(), tensor_loader::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the scheme is not supported, a layer lacks a part, or a shape does not fit. The message names it.
    pub fn dequantized(&self) -> Result<Self> {
        let real = self.model().dequantized().map_err(|error| self.here(error))?;
        Ok(real.map_or_else(|| self.clone(), Self::new))
    }

    /// The layers that [`dequantized`](Self::dequantized) replaces, in the order of their codes.
    ///
    /// # Errors
    ///
    /// As `dequantized`.
    pub fn quantized_layers(&self) -> Result<Vec<QuantizedLayer>> {
        self.model().quantized_layers().map_err(|error| self.here(error))
    }

    fn here(&self, error: Error) -> Error {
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
