//! Opens any bytes, and reads all that they hold.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| tensor_loader_fuzz::open_and_read(input.to_vec()));
