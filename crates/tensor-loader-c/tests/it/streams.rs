use std::cell::RefCell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null;

use tensor_loader_c::Status::*;
use tensor_loader_c::*;

use crate::support::*;

type Receive<'r> = RefCell<&'r mut dyn FnMut(&Chunk) -> MaybeUninit<Status>>;

fn stream(
    tensors: &[Box<TensorHandle>],
    buffers: &[Buffer],
    options: Option<&ReadSettings>,
    mut receive: impl FnMut(&Chunk) -> MaybeUninit<Status>,
) -> Status {
    unsafe extern "C" fn forward(receive: *mut c_void, chunk: &Chunk) -> MaybeUninit<Status> {
        unsafe { &*receive.cast::<Receive<'_>>() }.borrow_mut()(chunk)
    }
    let receive: Receive<'_> = RefCell::new(&mut receive);
    let (first, count) = (tensors.as_ptr().cast(), tensors.len());
    unsafe {
        tl_stream_through(
            first,
            count,
            buffers.as_ptr(),
            buffers.len(),
            options,
            Some(forward),
            context(&receive),
        )
    }
}

fn buffer(memory: &mut [u8]) -> Buffer {
    Buffer { data: memory.as_mut_ptr().cast(), len: memory.len() }
}

#[test]
fn chunks_lie_in_the_callers_buffers_and_come_in_its_order() {
    let (mut all, mut options) = (tensors(&open("torch/mlp.pt")), tl_read_options_new());
    all.reverse();
    assert_eq!(tl_read_options_set_keep_order(Some(&mut options), true), TL_OK);
    let mut memory = [0u8; 4097];
    let bounds = memory.as_ptr_range();
    let buffers = Vec::from_iter(memory[1..].chunks_mut(2048).map(buffer));
    let mut received = Vec::new();
    let status = stream(&all, &buffers, Some(&options), |chunk| {
        assert!(bounds.contains(&chunk.data.cast()) && chunk.len <= 2048);
        received.extend(bytes(Text { data: chunk.data.cast(), len: chunk.len }));
        OK
    });
    assert_eq!(
        (status, received),
        (TL_OK, all.iter().flat_map(|tensor| read(tensor).unwrap()).collect::<Vec<u8>>())
    );
}

#[test]
fn the_librarys_buffers_keep_to_their_limit() {
    let (embedding, mut options) =
        ([tensor(&open("torch/mlp.pt"), c"model.embed.weight")], tl_read_options_new());
    assert_eq!(tl_read_options_set_buffer_bytes(Some(&mut options), 4096), TL_OK);
    let mut pieces = Vec::new();
    let status = stream(&embedding, &[], Some(&options), |chunk| {
        pieces.push(chunk.len);
        OK
    });
    assert!(status == TL_OK && pieces.iter().all(|&len| len <= 4096));
    assert_eq!(pieces.iter().sum::<usize>(), 6400);
}

#[test]
fn the_callback_ends_a_stream_with_its_own_status() {
    let (all, mut calls) = (tensors(&open("torch/mlp.pt")), 0);
    let status = stream(&all, &[], None, |_| {
        calls += 1;
        fail(TL_OUT_OF_MEMORY, c"the device is full")
    });
    assert_fails(status, TL_OUT_OF_MEMORY, "the device is full");
    assert_eq!(calls, 1);
    assert_fails(
        stream(&all, &[], None, |_| MaybeUninit::new(TL_CANCELLED)),
        TL_CANCELLED,
        "gave TL_CANCELLED",
    );
}

#[test]
fn unfit_buffers_are_refused() {
    let (all, mut memory) = (tensors(&open("torch/mlp.pt")), [0u8; 4096]);
    for (buffers, message) in [
        (vec![buffer(&mut memory[..100])], "1 KiB"),
        (vec![buffer(&mut memory[..2049]), buffer(&mut memory[2048..])], "overlap"),
        (vec![Buffer { data: null::<c_void>().cast_mut(), len: 4096 }], "is NULL"),
        (vec![Buffer { len: usize::MAX, ..buffer(&mut memory) }], "cannot have a length"),
    ] {
        assert_fails(stream(&all, &buffers, None, |_| OK), TL_INVALID_ARGUMENT, message);
    }
}
