//! Turns a pickled Python value into named entries, by the rules in `docs/names.md`.
//!
//! It knows Python and its standard library. Which calls are arrays is for a [`Hook`] to say.

mod builtins;
mod child;
mod class;
mod evaluate;
mod growth;
mod instance;
mod keys;
mod list;
mod repeats;
pub(crate) mod scalars;
mod tree;
mod walk;

pub(super) use self::child::{Child, Key, Node, Pair};
pub(super) use self::class::{Call, attribute, attribute_dicts, named_call};
pub(crate) use self::evaluate::{InlineData, evaluate, evaluate_with, is_plausible, load, salvage, spelled};
pub(super) use self::growth::Growth;
pub(super) use self::list::list;
pub(super) use self::walk::{Hook, Pass, Walker};
