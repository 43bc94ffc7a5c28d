//! Reading a zip: its directory, then an entry's location, then that entry's data.

mod archive;
mod data;
mod directory;
mod end;
mod inflate;
mod location;
mod name;
mod reader;
mod tail;

pub use archive::{Entry, Zip};
pub use data::Data;
pub use inflate::Inflater;
pub use location::Location;
pub use reader::Reader;
pub use tail::Tail;
