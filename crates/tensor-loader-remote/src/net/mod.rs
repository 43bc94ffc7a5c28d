//! Requests: the threads that carry them, the HTTP client beneath `object_store`, and how they fail.

mod client;
mod fault;
mod link;
mod outgoing;
mod patience;
mod pause;
mod per_process;
mod runtime;
mod transport;

pub(crate) use self::fault::{Fault, Refusal};
pub(crate) use self::link::{Advice, Cancel, Link};
pub(crate) use self::patience::Patience;
pub(crate) use self::runtime::{CANCEL_INTERVAL, block_on};
pub(crate) use self::transport::{JustChanged, Login, NextPage, Shortcut, Transport};
