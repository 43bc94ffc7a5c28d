//! Opens a file with the readers that list it, which make a tree of its pickle when they are told to.

use std::path::Path;
use std::sync::Arc;

use super::Tree;
use crate::catalog::tree::{
    FormSlot, Label, Origin, Reading, SavedStorage, Slot, Slots, Strided, TensorSlot,
};
use crate::catalog::{Builder, Catalog, Entry, KeyPath, Names, Role, Table};
use crate::context::Context;
use crate::error::bail;
use crate::formats::FORMATS;
use crate::source::{Address, Region};
use crate::{Format, OpenOptions, Result, Store};

impl OpenOptions {
    /// As [`Tree::open`], with these settings.
    ///
    /// # Errors
    ///
    /// As [`Tree::open`].
    pub fn open_tree(&self, path: impl AsRef<Path>) -> Result<Tree> {
        self.tree_at(&Address::Disk(path.as_ref().to_owned()))
    }

    /// As [`open_tree`](Self::open_tree), for a file of `store`.
    ///
    /// # Errors
    ///
    /// As [`Tree::open`].
    pub fn open_tree_in(&self, store: impl Store + 'static, path: &str) -> Result<Tree> {
        self.tree_at(&Address::Store(Arc::new(store), path.to_owned()))
    }

    /// As [`Tree::from_bytes`], with these settings.
    ///
    /// # Errors
    ///
    /// As [`Tree::open`].
    pub fn tree_from_bytes(&self, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Tree> {
        let file = Region::given(&Context::new(None, self), bytes);
        Tree::read(file.context(), |builder| FORMATS.read(builder, &file))
    }

    fn tree_at(&self, address: &Address) -> Result<Tree> {
        Tree::read(&Context::new(Some(address.label()), self), |builder| {
            FORMATS.read_address(builder, address)
        })
        .map_err(|error| error.in_file(Some(&address.label())))
    }
}

impl Tree {
    /// Opens what `torch.save` wrote, in any of its formats, or a plain pickle. A safetensors file is a dict of
    /// its tensors, as it is to `torch.load`. Of several saves in a row it takes the first. Reads no tensor data.
    ///
    /// # Errors
    ///
    /// As [`Weights::open`](crate::Weights::open), and for any other format, or a tensor that cannot be read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        OpenOptions::default().open_tree(path)
    }

    /// Opens the contents of a file, from any owner of bytes.
    ///
    /// # Errors
    ///
    /// As [`open`](Self::open).
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self> {
        OpenOptions::default().tree_from_bytes(bytes)
    }

    fn read(context: &Arc<Context>, read: impl FnOnce(&mut Builder) -> Result<()>) -> Result<Self> {
        let mut builder = Builder::new(context);
        builder.reading = Reading::Tree;
        read(&mut builder)?;
        let reading = std::mem::take(&mut builder.reading);
        let catalog = builder.finish();
        let slots = match (catalog.format, reading) {
            (
                Format::PyTorch | Format::PyTorchLegacy | Format::PyTorchTar | Format::Pickle,
                Reading::Grown(slots),
            ) => *slots,
            (Format::Safetensors, _) => dict_of(&catalog)?,
            (format, _) => bail!(
                Unsupported,
                "it is {format}, but not one object as `torch.save` writes it; open it to get its tensors by name"
            ),
        };
        Ok(Self { format: catalog.format, storages: Arc::new(table_of(context, &slots.storages)), slots })
    }
}

fn table_of(context: &Arc<Context>, storages: &[SavedStorage]) -> Table {
    let (mut names, mut path) = (Names::default(), KeyPath::default());
    path.push("storage");
    let entry = |(position, saved): (usize, &SavedStorage)| {
        path.push(position);
        let name = names.add(&path, "");
        path.pop();
        Entry { name, role: Role::Free, array: saved.data.clone().into() }
    };
    let entries = storages.iter().enumerate().map(entry).collect();
    Table { context: context.clone(), names: Arc::new(names), entries }
}

/// Each tensor by its name, with a storage of its own.
fn dict_of(catalog: &Catalog) -> Result<Slots> {
    if let Some(skipped) = catalog.notes.skipped.first() {
        bail!(Unsupported, "{:?}: {}", skipped.name(), skipped.reason());
    }
    let in_root = |key| Origin { holder: 0, key };
    let mut tree = Slots {
        slots: vec![Slot::None],
        origins: vec![in_root(Label::None)],
        storages: Vec::new(),
        saved_len: catalog.notes.file.as_ref().map_or(0, |file| file.len()),
    };
    let mut entries = Vec::new();
    for (name, array) in catalog.arrays() {
        let key = tree.slots.len() as u32;
        let form = FormSlot::Strided(Strided::row_major(tree.storages.len(), &array.view));
        tree.storages.push(SavedStorage { data: array.view.clone(), device: "cpu".into() });
        tree.slots.push(Slot::Str(name.into()));
        tree.slots.push(Slot::Tensor(Box::new(TensorSlot::new(Ok(array.clone()), form))));
        tree.origins.extend([Label::None, Label::Slot(key)].map(in_root));
        entries.push([key, key + 1]);
    }
    tree.slots[0] = Slot::Dict(entries.into());
    Ok(tree)
}
