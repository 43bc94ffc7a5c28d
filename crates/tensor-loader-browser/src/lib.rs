//! An [`Inbox`](tensor_loader::Inbox) for JavaScript. `page/tensor-loader.js` is the other side.
//!
//! One instance of the module holds one model. A call takes its argument from the memory that `input` gave, and answers with
//! the address of JSON that ends in a NUL and stays until the next call.

// The functions are exported by name. No pointer is followed here.
#![allow(unsafe_code)]

mod model;

use std::cell::RefCell;

use serde_json::{Value, json};

use self::model::{Failure, Model};

thread_local! {
    static MODEL: RefCell<Model> = RefCell::default();
    /// The argument of a call, and then its answer.
    static MESSAGE: RefCell<Vec<u8>> = RefCell::default();
}

fn answer(call: impl FnOnce(&mut Model, Vec<u8>) -> Result<Value, Failure>) -> *const u8 {
    let answer = MODEL.with_borrow_mut(|model| call(model, MESSAGE.take()));
    let answer = answer.unwrap_or_else(|error| json!({ "error": error.to_string() }));
    MESSAGE.set(format!("{answer}\0").into_bytes());
    MESSAGE.with_borrow(Vec::as_ptr)
}

/// Room for the argument of the next call, or null if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn input(len: usize) -> *mut u8 {
    let Ok(room) = bytemuck::try_zeroed_vec(len) else { return std::ptr::null_mut() };
    MESSAGE.set(room);
    MESSAGE.with_borrow_mut(Vec::as_mut_ptr)
}

/// Begins to open `[path, [[file, size], …]]`.
#[unsafe(no_mangle)]
pub extern "C" fn start_opening() -> *const u8 {
    answer(|model, json| model.start_opening(serde_json::from_slice(&json)?))
}

/// Begins to stream the tensors `[name, …]`.
#[unsafe(no_mangle)]
pub extern "C" fn start_streaming() -> *const u8 {
    answer(|model, json| model.start_streaming(&serde_json::from_slice::<Vec<String>>(&json)?))
}

/// Goes on with what was begun. The answer has `needs`, `tensors` or a `chunk`, or is empty at the end.
#[unsafe(no_mangle)]
pub extern "C" fn advance() -> *const u8 {
    answer(|model, _| model.advance())
}

/// Takes the bytes of one of the last `needs`.
#[unsafe(no_mangle)]
pub extern "C" fn supply(number: usize) -> *const u8 {
    answer(|model, bytes| model.supply(number, bytes))
}
