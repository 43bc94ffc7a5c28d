//! The one function of `bcryptprimitives.dll`, which Rust's standard library needs and Wine 8 lacks.

#![no_std]

unsafe extern "system" {
    #[link_name = "SystemFunction036"]
    fn RtlGenRandom(out: *mut u8, len: u32) -> u8;
}

#[unsafe(no_mangle)]
unsafe extern "system" fn ProcessPrng(out: *mut u8, len: usize) -> i32 {
    // SAFETY: the caller gives room for `len` bytes.
    unsafe { RtlGenRandom(out, len as u32) }.into()
}
