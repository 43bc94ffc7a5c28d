//! Tests of the public API.

mod damage;
mod read;
mod support;
mod tar;
mod write;
