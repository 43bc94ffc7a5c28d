#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod error;
mod name;
mod read;
mod records;
mod tar;
mod write;

pub use crate::error::{Error, ErrorKind, Result};
pub use crate::read::{Data, Entry, Inflater, Location, Reader, Tail, Zip};
pub use crate::tar::{Member, SkippedMember, Tar, TarIndex};
pub use crate::write::{EntryOptions, Writer};
