//! A checkpoint as the nested object that was saved. Start from [`Tree`].

mod node;
mod open;
mod storage;

use std::fmt;
use std::sync::Arc;

pub use self::node::{Form, Items, Kind, Node, Object, Pairs, SavedTensor};
pub use self::storage::Storage;
use crate::catalog::Table;
use crate::catalog::tree::Slots;
pub use crate::catalog::tree::{Composite, Strided, TypedStorage};
use crate::{Format, Tensor};

/// What `torch.load` would give, with nothing imported or called: containers, scalars and lazy tensors. An
/// object of any other class is a record of its name and its contents.
///
/// [`Weights`](crate::Weights) gives each tensor of the same file a flat name. A tree keeps the nesting, the
/// types of keys, and which values are one and the same. It may have cycles, so a walk must note each
/// [`Node::id`].
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/torch/mlp.pt");
/// use tensor_loader::Tree;
/// use tensor_loader::tree::Kind;
///
/// let tree = Tree::open(path)?;
/// for (key, value) in tree.root().entries() {
///     if let Kind::Tensor(saved) = value.kind() {
///         println!("{:?}: {:?}", key.as_str(), saved.tensor()?.shape());
///     }
/// }
/// # Ok::<(), tensor_loader::Error>(())
/// ```
pub struct Tree {
    format: Format,
    slots: Slots,
    /// A tensor for each storage.
    storages: Arc<Table>,
}

impl Tree {
    /// What the input turned out to be.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The object that was saved.
    pub fn root(&self) -> Node<'_> {
        Node::at(self, 0)
    }

    /// Every node once, in the order of their [`id`](Node::id)s.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = Node<'_>> + Clone {
        (0..self.slots.slots.len()).map(|position| Node::at(self, position as u32))
    }

    /// The memory that its tensors are views of, each once.
    pub fn storages(&self) -> impl ExactSizeIterator<Item = Storage<'_>> + Clone {
        (0..self.slots.storages.len()).map(|position| self.storage_at(position))
    }

    /// The storage at a position, if there is one.
    pub fn storage(&self, position: usize) -> Option<Storage<'_>> {
        (position < self.slots.storages.len()).then(|| self.storage_at(position))
    }

    fn storage_at(&self, position: usize) -> Storage<'_> {
        Storage {
            data: Tensor::at(&self.storages, position as u32),
            device: &self.slots.storages[position].device,
        }
    }

    /// How many bytes of the file it took. A further save may follow them.
    pub fn saved_len(&self) -> u64 {
        self.slots.saved_len
    }
}

impl fmt::Debug for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tree").field("format", &self.format).field("nodes", &self.nodes().len()).finish()
    }
}
