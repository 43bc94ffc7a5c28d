//! Writing tensors. Every file is planned, and so checked, before the first byte of any is written.
//!
//! `planner` decides what goes into which file, and asks one of `formats` to lay each out. A format knows only
//! the contract in `writer`. The `plan` that results is carried out by `pump`, onto the `disk`.

mod blocks;
#[cfg(feature = "ctranslate2")]
mod ctranslate2;
mod disk;
mod family;
mod folder;
mod formats;
mod metadata;
mod notice;
mod options;
mod overflow;
mod plan;
mod planner;
mod pump;
mod shards;
mod writer;

pub use self::formats::SaveFormat;
pub use self::notice::Notice;
pub use self::options::SaveOptions;
pub use self::plan::{PlannedFile, SavePlan};
pub use self::planner::save;
