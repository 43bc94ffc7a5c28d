//! What Rust's standard library calls, and Debian 12's wasi-libc is too old to have.

#![no_std]

const ENOENT: i32 = 44;
const ENOSYS: i32 = 52;
const PATH_MAX: usize = 4096;

unsafe extern "C" {
    static mut errno: i32;
    fn malloc(len: usize) -> *mut u8;
    fn free(memory: *mut u8);
}

#[link(wasm_import_module = "runner")]
unsafe extern "C" {
    /// Writes the canonical form of `path` to `out`, and gives 0 if it has none.
    fn resolve(path: *const u8, out: *mut u8) -> usize;
}

/// Rust never passes a buffer of its own.
#[unsafe(no_mangle)]
unsafe extern "C" fn realpath(path: *const u8, _buffer: *mut u8) -> *mut u8 {
    // SAFETY: no path is longer than what is allocated, and there is one thread.
    unsafe {
        let out = malloc(PATH_MAX);
        if !out.is_null() && resolve(path, out) > 0 {
            return out;
        }
        free(out);
        errno = ENOENT;
    }
    core::ptr::null_mut()
}

#[unsafe(no_mangle)]
extern "C" fn fchmod(_file: i32, _mode: u32) -> i32 {
    // SAFETY: there is one thread.
    unsafe { errno = ENOSYS };
    -1
}

#[unsafe(no_mangle)]
extern "C" fn pthread_join(_thread: usize, _result: usize) -> i32 {
    ENOSYS
}

#[unsafe(no_mangle)]
extern "C" fn pthread_detach(_thread: usize) -> i32 {
    ENOSYS
}
