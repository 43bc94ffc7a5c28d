//! The MessagePack that `flax.serialization` writes: `flax_model.msgpack`, or `checkpoint_12`.

mod array;
mod input;
mod tree;

pub use self::array::Array;
pub use self::input::ReadAt;
pub use self::tree::{Leaf, Tree, may_start};
