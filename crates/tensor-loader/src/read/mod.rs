//! The one way in which tensors are read: plan, fetch, fill.
//!
//! `schedule` cuts tensors into jobs, as their `survey` advises, and in the `order` of their files. For each batch of
//! jobs, a `worker` makes a `plan` of the bytes that they need, has them brought by `fetch`, adds them to the
//! `sums`, and fills the jobs' windows. `load` gives the jobs places in memory, and `stream` a ring of buffers.
//! `resumable` takes the same jobs one by one, for a caller that hands in their bytes.

mod access;
mod chunk;
mod expansion;
mod fetch;
mod load;
mod options;
mod order;
mod pager;
mod plan;
mod resumable;
mod ring;
mod schedule;
mod shared;
mod slabs;
mod stream;
mod sums;
mod survey;
mod tensor;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod tiles;
#[cfg(feature = "ndarray")]
mod to_ndarray;
mod work;
mod worker;

pub use self::chunk::Chunk;
pub use self::expansion::check_expansion;
pub use self::load::load;
pub use self::options::ReadOptions;
pub(crate) use self::resumable::Resumable;
pub(crate) use self::work::Work;
