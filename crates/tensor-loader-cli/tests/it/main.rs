//! Runs the built command as a user would.

mod convert;
mod diff;
mod escaping;
mod examples;
mod expectations;
mod general;
mod inspect;
mod json_keys;
mod layouts;
mod looking;
mod measures;
mod merging;
mod quantizing;
#[cfg(feature = "remote")]
mod remote;
mod scan;
mod schemes;
mod serving;
mod show;
mod support;
mod writing;
