//! Takes the input as the choices that make a well-formed file, and reads all that the file holds.

#![no_main]

use tensor_loader_fuzz::{generate, open_and_read};

libfuzzer_sys::fuzz_target!(|choices: &[u8]| open_and_read(generate(choices)));
