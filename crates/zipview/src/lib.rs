#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod error;
mod name;
mod read;
mod records;
#[cfg(feature = "tar")]
mod tar;
#[cfg(feature = "write")]
mod write;

pub use crate::error::{Error, ErrorKind, Result};
pub use crate::read::{Data, Entry, Inflater, Location, Reader, Tail, Zip};
#[cfg(feature = "tar")]
pub use crate::tar::{Member, SkippedMember, Tar, TarIndex};
#[cfg(feature = "write")]
pub use crate::write::{EntryOptions, Writer};
