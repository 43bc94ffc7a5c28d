//! Writing models. Every file is planned, and so checked, before the first byte of any is written.
//!
//! `planner` decides which files there are. `contents` checks that the format takes every tensor, `weight_files` has
//! one of `formats` lay out each shard, and `folder` adds what a served model needs beside them. A format knows
//! only the contract in `writer`. The `plan` that results is carried out by `pump`, onto the `disk` or
//! into a `store`, either of which is a `place`.

mod blocks;
mod contents;
#[cfg(feature = "ctranslate2")]
mod ctranslate2;
mod disk;
mod family;
mod folder;
mod formats;
mod metadata;
mod options;
mod overflow;
mod place;
mod plan;
mod planner;
mod pump;
mod shards;
mod sources;
mod store;
mod weight_files;
mod writer;

pub use self::formats::SaveFormat;
pub use self::options::SaveOptions;
pub use self::place::is_folder_target;
pub use self::plan::{PlannedFile, SavePlan};
pub use self::planner::save;
pub use self::store::{Uploads, WritableStore};
