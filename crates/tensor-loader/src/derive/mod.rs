//! Makes one catalog from another.

mod holder;
mod state_dict;
mod subtree;
mod suggest;

pub(crate) use self::state_dict::state_dict;
pub(crate) use self::subtree::subtree;
pub(crate) use self::suggest::{miss, nothing_under};
