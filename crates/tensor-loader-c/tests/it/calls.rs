use std::ffi::{CStr, CString, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, slice};

use dlpark::DlpackFlags;
use dlpark::versioned::Dlpack;
use tensor_loader::{DType, Value, Weights};
use tensor_loader_c::Status::*;
use tensor_loader_c::ValueKind::*;
use tensor_loader_c::*;

use crate::support::*;

const VARIED: [&str; 6] = [
    "torch/views-torch2.pt",
    "torch/dtypes-legacy-torch2.pt",
    "torch/dtypes.safetensors",
    "torch/big-endian.pt",
    "torch/conj-neg-torch2.pt",
    "numpy/stored.npz",
];

#[test]
fn tensors_are_described_and_read_as_in_rust() {
    for name in VARIED {
        let expected = Weights::open(fixture(name)).unwrap();
        let found = tensors(&open(name));
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().map(|found| Some(&**found)).zip(&expected) {
            assert_eq!(bytes(tl_tensor_name(found)), expected.name().as_bytes());
            assert_eq!(
                unsafe { CStr::from_ptr(tl_tensor_dtype(found)) }.to_str(),
                Ok(expected.dtype().name())
            );
            assert_eq!(
                unsafe { slice::from_raw_parts(tl_tensor_shape(found), tl_tensor_rank(found)) },
                expected.shape()
            );
            assert_eq!(read(found.unwrap()).unwrap(), *expected.bytes().unwrap());
        }
    }
}

#[test]
fn views_compose() {
    let name = "ct2/decoder-int8.bin";
    let expected =
        Weights::open(fixture(name)).unwrap().tensors().find(|tensor| tensor.is_quantized()).unwrap();
    let key = CString::new(expected.name()).unwrap();
    let stored = handle(|out| unsafe { tl_weights_tensor(Some(&open(name)), key.as_ptr(), out) }).unwrap();
    let real = handle(|out| tl_tensor_dequantize(Some(&stored), out)).unwrap();
    let part = handle(|out| tl_tensor_narrow(Some(&real), 1, 1, 3, out)).unwrap();
    let half = handle(|out| unsafe { tl_tensor_cast(Some(&part), c"bfloat16".as_ptr(), out) }).unwrap();
    assert_eq!(bytes(tl_tensor_scheme(Some(&stored))), expected.scheme().unwrap().as_bytes());
    let expected = expected.dequantized().unwrap().narrow(1, 1..3).unwrap().cast(DType::BFloat16).unwrap();
    assert_eq!(read(&half).unwrap(), *expected.bytes().unwrap());
}

#[test]
fn each_failure_has_its_code_and_a_message() {
    for (name, status) in [
        ("absent.pt", TL_NO_SUCH_FILE),
        ("broken/picture.pt", TL_UNKNOWN_FORMAT),
        ("broken/cut.safetensors", TL_MALFORMED),
    ] {
        assert_eq!(open_with(name, None).unwrap_err(), status);
        assert!(last_error().contains(name), "{}", last_error());
    }
    let weights = open("torch/mlp.pt");
    let tensor = &tensors(&weights)[0];
    assert_eq!(
        handle(|out| unsafe { tl_weights_tensor(Some(&weights), c"nope".as_ptr(), out) }).unwrap_err(),
        TL_NOT_FOUND
    );
    assert_eq!(
        handle(|out| tl_weights_state_dict(Some(&open("torch/model-and-ema-torch2.pt")), out)).unwrap_err(),
        TL_AMBIGUOUS
    );
    let meta =
        tensors(&open("torch/meta-torch2.pt")).into_iter().find(|tensor| !tl_tensor_has_data(Some(tensor)));
    assert_eq!(read(&meta.unwrap()), Err(TL_NO_DATA));
    for status in [
        handle(|out| tl_weights_tensor_at(Some(&weights), usize::MAX, out)).unwrap_err(),
        handle(|out| tl_tensor_narrow(Some(tensor), 0, 2, 1, out)).unwrap_err(),
        handle(|out| tl_tensor_narrow(Some(tensor), 9, 0, 1, out)).unwrap_err(),
        handle(|out| unsafe { tl_tensor_cast(Some(tensor), c"float17".as_ptr(), out) }).unwrap_err(),
        handle(|out| unsafe { tl_weights_subtree(Some(&weights), c"\xff".as_ptr(), out) }).unwrap_err(),
        unsafe { tl_tensor_read(Some(tensor), [0u8; 3].as_mut_ptr().cast(), 3) },
    ] {
        assert_eq!(status, TL_INVALID_ARGUMENT);
    }
    assert_eq!(std::thread::spawn(last_error).join().unwrap(), "");
}

#[test]
fn null_is_refused_or_counts_as_nothing() {
    let tensor = &tensors(&open("torch/mlp.pt"))[0];
    for status in [
        handle(|out| unsafe { tl_open(null(), None, out) }).unwrap_err(),
        handle(|out| unsafe { tl_open_bytes(null(), 8, None, null_mut(), None, out) }).unwrap_err(),
        handle(|out| tl_tensor_dequantize(None, out)).unwrap_err(),
        tl_tensor_dequantize(Some(tensor), None),
        tl_options_set_threads(None, 1),
        unsafe { tl_tensor_read(Some(tensor), null_mut(), tl_tensor_byte_len(Some(tensor))) },
        unsafe { tl_read(null(), 1) },
        unsafe { tl_stream(null(), 0, None, null_mut()) },
    ] {
        assert_eq!(status, TL_INVALID_ARGUMENT);
        assert!(last_error().ends_with("is NULL"));
    }
    assert_eq!(unsafe { tl_read(null(), 0) }, TL_OK);
    assert_eq!((tl_weights_count(None), tl_tensor_rank(None), tl_tensor_name(None).len), (0, 0, 0));
}

#[cfg(feature = "remote")]
#[test]
fn a_url_goes_to_the_remote_stores() {
    assert_eq!(handle(|out| unsafe { tl_open(c"hf://gpt2".as_ptr(), None, out) }).unwrap_err(), TL_IO);
    assert!(last_error().contains("hf://owner/name"), "{}", last_error());
}

#[test]
fn options_limit_and_cancel() {
    extern "C" fn stop(_: *mut c_void, _: u64, _: u64) -> bool {
        false
    }
    let mut options = tl_options_new();
    assert_eq!(unsafe { tl_options_set_progress(Some(&mut options), Some(stop), null_mut()) }, TL_OK);
    assert_eq!(read(&tensors(&open_with("torch/mlp.pt", Some(&options)).unwrap())[0]), Err(TL_CANCELLED));
    assert_eq!(
        unsafe { tl_options_set_limit(Some(&mut options), c"height".as_ptr(), 1) },
        TL_INVALID_ARGUMENT
    );
    assert_eq!(unsafe { tl_options_set_limit(Some(&mut options), c"expansion".as_ptr(), 1) }, TL_OK);
    assert_eq!(open_with("torch/nemo-gzip-torch2.nemo", Some(&options)).unwrap_err(), TL_LIMIT);
}

#[test]
fn lent_bytes_are_released_once_by_their_last_user() {
    unsafe extern "C" fn count(releases: *mut c_void) {
        unsafe { &*releases.cast::<AtomicUsize>() }.fetch_add(1, Relaxed);
    }
    let (file, releases) = (fs::read(fixture("torch/mlp.pt")).unwrap(), AtomicUsize::new(0));
    let context = (&raw const releases).cast_mut().cast();
    let lend = |len| {
        handle(|out| unsafe { tl_open_bytes(file.as_ptr().cast(), len, Some(count), context, None, out) })
    };
    let tensor = tensors(&lend(file.len()).unwrap()).remove(0);
    assert_eq!((read(&tensor), releases.load(Relaxed)), (read(&tensors(&open("torch/mlp.pt"))[0]), 0));
    tl_tensor_free(Some(tensor));
    assert_eq!(releases.load(Relaxed), 1);
    assert!(lend(100).is_err());
    assert_eq!(releases.load(Relaxed), 2);
}

#[test]
fn many_tensors_are_read_and_streamed_at_once() {
    unsafe extern "C" fn gather(all: *mut c_void, chunk: &Chunk) -> bool {
        let Some(buffer) = unsafe { &mut *all.cast::<Vec<Vec<u8>>>() }.get_mut(chunk.index) else {
            return false;
        };
        assert_eq!(chunk.offset_u64, chunk.offset as u64);
        buffer.resize(chunk.offset, 0xff);
        buffer.extend(bytes(Text { data: chunk.data.cast(), len: chunk.len }));
        true
    }
    let owned = tensors(&open("torch/views-torch2.pt"));
    let tensors: Vec<_> = owned.iter().map(|tensor| Some(&**tensor)).collect();
    let expected: Vec<_> = owned.iter().map(|tensor| read(tensor).unwrap()).collect();
    let stream = |all: &mut Vec<Vec<u8>>| unsafe {
        tl_stream(tensors.as_ptr(), tensors.len(), Some(gather), (&raw mut *all).cast())
    };
    let mut buffers = vec![Vec::new(); tensors.len()];
    assert_eq!((stream(&mut buffers), &buffers), (TL_OK, &expected));
    assert_eq!(stream(&mut vec![Vec::new()]), TL_CANCELLED);

    buffers.iter_mut().for_each(|buffer| buffer.fill(0));
    let target = |(&tensor, buffer): (_, &mut Vec<u8>)| Target {
        tensor,
        buffer: buffer.as_mut_ptr().cast(),
        len: buffer.len(),
    };
    let mut targets: Vec<_> = tensors.iter().zip(&mut buffers).map(target).collect();
    assert_eq!(unsafe { tl_read(targets.as_ptr(), targets.len()) }, TL_OK);
    assert_eq!(buffers, expected);
    targets.push(Target { ..targets[0] });
    assert_eq!(unsafe { tl_read(targets.as_ptr(), targets.len()) }, TL_INVALID_ARGUMENT);
}

fn to_dlpack(tensor: &TensorHandle, writable: bool) -> Dlpack {
    unsafe { Dlpack::from_raw(output(|out| tl_tensor_to_dlpack(Some(tensor), writable, out))) }.unwrap()
}

#[test]
fn dlpack_tensors_are_aligned_row_major_and_outlive_their_source() {
    let mut in_place = 0;
    for (name, writable) in VARIED.into_iter().flat_map(|name| [(name, false), (name, true)]) {
        for (tensor, expected) in tensors(&open(name)).into_iter().zip(&Weights::open(fixture(name)).unwrap())
        {
            let shared = to_dlpack(&tensor, writable);
            drop(tensor);
            let view = unsafe { shared.tensor() };
            assert!(
                shared
                    .validate()
                    .unwrap()
                    .shape()
                    .iter()
                    .map(|len| *len as usize)
                    .eq(expected.shape().iter().copied())
            );
            assert_eq!(
                Some((view.dtype.code.0, view.dtype.bits, view.dtype.lanes)),
                expected.dtype().dlpack()
            );
            assert_eq!(view.data.addr() % expected.dtype().size(), 0);
            if !expected.is_empty() {
                assert_eq!(
                    bytes(Text { data: view.data.cast(), len: expected.byte_len() }),
                    &*expected.bytes().unwrap()
                );
            }
            let is_read_only = shared.flags().contains(DlpackFlags::READ_ONLY);
            assert!(!(is_read_only && writable));
            in_place += usize::from(is_read_only);
        }
    }
    assert!(in_place > 0);
}

#[test]
fn writing_to_a_dlpack_tensor_changes_nothing_else() {
    let tensor = &tensors(&open("torch/mlp.pt"))[0];
    let before = read(tensor).unwrap();
    let shared = to_dlpack(tensor, true);
    unsafe { shared.tensor().data.cast::<u8>().write_bytes(0xff, before.len()) };
    assert_eq!(read(tensor).unwrap(), before);
}

fn to_value(view: ValueView) -> Value {
    let text = || String::from_utf8(bytes(view.text).to_vec()).unwrap();
    let item = |index| to_value(output(|out| unsafe { tl_value_item(view, index, out) }));
    match view.kind {
        TL_VALUE_NONE => Value::None,
        TL_VALUE_BOOL => Value::Bool(view.integer == 1),
        TL_VALUE_INTEGER => Value::Int(view.integer),
        TL_VALUE_BIG_INTEGER => Value::BigInt(text()),
        TL_VALUE_REAL => Value::Float(view.real),
        TL_VALUE_STRING => Value::Str(text()),
        TL_VALUE_BYTES => Value::Bytes(bytes(view.text).to_vec()),
        TL_VALUE_LIST => Value::List((0..view.count).map(item).collect()),
    }
}

#[test]
fn metadata_is_as_in_rust() {
    let name = "torch/values-protocol-4-torch2.pt";
    let (weights, expected) = (open(name), Weights::open(fixture(name)).unwrap());
    assert!(tl_weights_metadata_count(Some(&weights)) > 5);
    for (index, (name, value)) in expected.metadata().iter().enumerate() {
        let found = output(|out| {
            tl_weights_metadata_at(Some(&weights), index, out, Some(&mut MaybeUninit::uninit()))
        });
        assert_eq!(bytes(found), name.as_bytes());
        let name = CString::new(name).unwrap();
        let found = output(|out| unsafe { tl_weights_metadata(Some(&weights), name.as_ptr(), out) });
        // Printed, NaN equals itself.
        assert_eq!(format!("{:?}", to_value(found)), format!("{value:?}"));
    }
}

#[test]
fn side_files_and_skipped_entries_are_listed() {
    let weights = open("ct2/seq2seq-folder");
    assert!(tl_weights_file_count(Some(&weights)) > 0);
    let mut name = MaybeUninit::uninit();
    let mut file =
        vec![0; output(|size| tl_weights_file_at(Some(&weights), 0, Some(&mut name), size)) as usize];
    let name = str::from_utf8(bytes(unsafe { name.assume_init() })).unwrap();
    assert_eq!(
        unsafe { tl_weights_read_file(Some(&weights), 0, file.as_mut_ptr().cast(), 1) },
        TL_INVALID_ARGUMENT
    );
    assert_eq!(
        unsafe { tl_weights_read_file(Some(&weights), 0, file.as_mut_ptr().cast(), file.len()) },
        TL_OK
    );
    assert_eq!(file, fs::read(fixture(&format!("ct2/seq2seq-folder/{name}"))).unwrap());

    let name = "torch/nested-torch2.pt";
    let (weights, expected) = (open(name), Weights::open(fixture(name)).unwrap());
    assert_eq!(tl_weights_skipped_count(Some(&weights)), expected.skipped().len());
    let reason =
        output(|out| tl_weights_skipped_at(Some(&weights), 0, Some(&mut MaybeUninit::uninit()), out));
    assert_eq!(bytes(reason), expected.skipped()[0].reason().as_bytes());
}

#[test]
fn steps_keep_the_librarys_rules() {
    let rank = open("split/meta-llama3/consolidated.01.pth");
    assert_eq!(handle(|out| tl_weights_state_dict(Some(&rank), out)).unwrap_err(), TL_INVALID_ARGUMENT);

    let fp8 = open("quantized/fp8-blocks");
    let cast = handle(|out| unsafe { tl_weights_cast(Some(&fp8), c"float16".as_ptr(), out) }).unwrap();
    let mut is_routine = MaybeUninit::uninit();
    let notice = output(|text| tl_weights_notice_at(Some(&cast), 0, text, Some(&mut is_routine)));
    assert!(bytes(notice).starts_with(b"not cast") && !unsafe { is_routine.assume_init() });
    assert_eq!(tl_weights_notice_count(Some(&cast)), 1);

    let codes =
        handle(|out| unsafe { tl_weights_tensor(Some(&cast), c"mlp.up.weight".as_ptr(), out) }).unwrap();
    let as_float = |tensor: &TensorHandle| {
        handle(|out| unsafe { tl_tensor_cast(Some(tensor), c"float32".as_ptr(), out) })
    };
    assert_eq!(as_float(&codes).unwrap_err(), TL_WRONG_TYPE);
    assert!(as_float(&handle(|out| tl_tensor_codes(Some(&codes), out)).unwrap()).is_ok());
    let expected = Weights::open(fixture("quantized/fp8-blocks")).unwrap().dequantized().unwrap();
    let real = handle(|out| tl_tensor_dequantize(Some(&codes), out)).unwrap();
    assert_eq!(read(&real).unwrap(), *expected.tensor("mlp.up.weight").unwrap().bytes().unwrap());
}
