//! Finds out what a file or a folder is, and calls its reader. It knows formats only as rows of a table.

mod file;
mod foreign;
mod hub_cache;
mod leftovers;
mod marked;
mod model_folder;
pub(super) mod numbered;
mod part;
mod pipeline;
mod row;
mod run;
mod yielding;

pub(crate) use self::file::HEAD;
pub(crate) use self::foreign::{cut_file, hides_contents};
pub(crate) use self::row::{Formats, LoneFile, Row, Surroundings};
