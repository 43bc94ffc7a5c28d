//! What can be said about a model without changing it: its size, the statistics of its tensors, and how it
//! differs from another.
//!
//! Whatever reads values streams them and works on one `Block` at a time, so memory does not grow with a
//! tensor.

mod block;
mod diff;
mod difference;
mod floats;
mod fold;
mod histogram;
mod inventory;
mod natural;
mod number;
mod pairing;
mod pieces;
mod statistics;

pub use self::diff::{Change, Diff, DiffOptions, diff};
pub use self::difference::Difference;
pub use self::fold::Fold;
pub use self::histogram::Histogram;
pub use self::inventory::{Inventory, Totals};
pub use self::natural::natural_order;
pub use self::number::Number;
pub use self::pairing::Pairing;
pub use self::statistics::Statistics;
