//! Runs the built command as a user would.

mod expectations;
mod support;
