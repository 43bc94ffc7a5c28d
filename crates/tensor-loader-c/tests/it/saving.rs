use std::ffi::{CStr, c_void};
use std::fs;
use std::mem::MaybeUninit;
use std::path::Path;
use std::ptr::null_mut;

use tempfile::tempdir;
use tensor_loader::{Value, Weights};
use tensor_loader_c::FormatCode::*;
use tensor_loader_c::Status::*;
use tensor_loader_c::*;

use crate::support::*;

fn model() -> Box<WeightsHandle> {
    made(|out| tl_weights_state_dict(Some(&open("torch/mlp.pt")), out))
}

fn save(model: &WeightsHandle, path: &Path, options: Option<&SaveSettings>) -> Status {
    unsafe { tl_save(Some(model), c_path(path).as_ptr(), options, None) }
}

#[test]
fn shards_are_written_with_their_metadata_and_named() {
    let (folder, mut options) = (tempdir().unwrap(), tl_save_options_new());
    assert_eq!(tl_save_options_set_max_shard_size(Some(&mut options), 11_000), TL_OK);
    assert_eq!(
        unsafe { tl_save_options_set_metadata(Some(&mut options), c"by".as_ptr(), c"me".as_ptr()) },
        TL_OK
    );
    let some =
        made(|out| unsafe { tl_weights_cast(Some(&open("quantized/fp8-blocks")), c"float16".as_ptr(), out) });
    let saved =
        made(|out| unsafe { tl_save(Some(&some), c_path(folder.path().join("fp8/")).as_ptr(), None, out) });
    let notice = output(|text| tl_saved_notice_at(Some(&saved), 0, text, Some(&mut MaybeUninit::uninit())));
    assert!(tl_saved_notice_count(Some(&saved)) > 0 && bytes(notice).starts_with(b"not cast"));

    let target = c_path(folder.path().join("m.safetensors"));
    let saved = made(|out| unsafe { tl_save(Some(&model()), target.as_ptr(), Some(&options), out) });
    let file = |index| unsafe { CStr::from_ptr(tl_saved_file_at(Some(&saved), index)) }.to_str().unwrap();
    assert!(tl_saved_file_count(Some(&saved)) == 3 && tl_saved_file_at(Some(&saved), 3).is_null());
    assert!(file(0).ends_with("m-00001-of-00002.safetensors"));
    assert_eq!(contents(&open_path(file(2))), contents(&model()));
    assert_eq!(
        Weights::open(file(0)).unwrap().metadata().get("__metadata__.by"),
        Some(&Value::Str("me".into()))
    );
}

#[test]
fn an_old_file_stays_unless_it_may_go_and_the_save_succeeds() {
    extern "C" fn stop(_: *mut c_void, _: u64, _: u64) -> bool {
        false
    }
    let (folder, mut options) = (tempdir().unwrap(), tl_save_options_new());
    let target = folder.path().join("m.pt");
    fs::write(&target, "old").unwrap();
    assert_eq!(save(&model(), &target, None), TL_ALREADY_EXISTS);
    assert_eq!(tl_save_options_set_overwrite(Some(&mut options), true), TL_OK);
    assert_eq!(save(&model(), &target, Some(&options)), TL_OK);
    assert_eq!(unsafe { tl_save_options_set_progress(Some(&mut options), Some(stop), null_mut()) }, TL_OK);
    assert_eq!(save(&open("torch/views-torch2.pt"), &target, Some(&options)), TL_CANCELLED);
    assert_eq!(contents(&open_path(&target)), contents(&model()));
}

#[test]
fn what_would_be_lost_is_refused_until_an_option_allows_it() {
    type Allow = extern "C" fn(Option<&mut SaveSettings>, bool) -> Status;
    let folder = tempdir().unwrap();
    for (index, (source, allow)) in [
        ("gguf/blocks.gguf", tl_save_options_set_keep_integers as Allow),
        ("torch/meta-torch2.pt", tl_save_options_set_skip_unsupported),
    ]
    .into_iter()
    .enumerate()
    {
        let (target, mut options) =
            (folder.path().join(format!("{index}.safetensors")), tl_save_options_new());
        assert!(save(&open(source), &target, Some(&options)) != TL_OK && !target.exists());
        assert_eq!(
            [allow(Some(&mut options), true), save(&open(source), &target, Some(&options))],
            [TL_OK; 2]
        );
    }
}

#[test]
fn each_format_is_streamed_to_a_callback() {
    unsafe extern "C" fn append(file: *mut c_void, data: *const c_void, len: usize) -> MaybeUninit<Status> {
        let Some(file) = (unsafe { file.cast::<Vec<u8>>().as_mut() }) else {
            return fail(TL_IO, c"the pipe broke");
        };
        file.extend(bytes(Text { data: data.cast(), len }));
        OK
    }
    let one = made(|out| unsafe {
        tl_weights_from_tensors(&Some(&*lend(Type::TL_TYPE_INT8, &[1, 2, 3], &[3])), 1, out)
    });
    let mut options = tl_save_options_new();
    for (format, expected) in [
        (TL_FORMAT_SAFETENSORS, tensor_loader::Format::Safetensors),
        (TL_FORMAT_PYTORCH, tensor_loader::Format::PyTorch),
        (TL_FORMAT_NPZ, tensor_loader::Format::Npz),
        (TL_FORMAT_NPY, tensor_loader::Format::Npy),
        (TL_FORMAT_GGUF, tensor_loader::Format::Gguf),
    ] {
        assert_eq!(
            unsafe { tl_save_options_set_format(Some(&mut options), MaybeUninit::new(format)) },
            TL_OK
        );
        let (mut file, write) = (Vec::<u8>::new(), |file| unsafe {
            tl_save_stream(Some(&one), Some(append), file, Some(&options), None)
        });
        assert_fails(write(null_mut()), TL_IO, "the pipe broke");
        assert_eq!(write((&raw mut file).cast()), TL_OK);
        let written = Weights::from_bytes(file).unwrap();
        assert_eq!(
            (written.format(), written.tensors().next().unwrap().to_vec::<i8>().unwrap()),
            (expected, vec![1, 2, 3])
        );
    }
    assert_fails(
        unsafe { tl_save_options_set_format(Some(&mut options), forged(6)) },
        TL_INVALID_ARGUMENT,
        "no tl_format",
    );
}

#[test]
fn a_ctranslate2_model_changes_its_mode() {
    let (folder, source) = (tempdir().unwrap(), open("ct2/decoder-int8.bin"));
    let target = folder.path().join("model.bin");
    let save = |mode: &CStr| unsafe {
        tl_save_ctranslate2(Some(&source), c_path(&target).as_ptr(), mode.as_ptr(), None, None)
    };
    assert_eq!([c"int7", c"float32"].map(save), [TL_INVALID_ARGUMENT, TL_OK]);
    let layers = |weights: &WeightsHandle| output(|out| tl_weights_layer_count(Some(weights), out));
    assert!(layers(&source) > 0 && layers(&open_path(&target)) == 0);
}

#[test]
fn a_url_never_becomes_a_local_folder() {
    let status = save(&model(), Path::new("ftp://bucket/m.pt"), None);
    assert_fails(
        status,
        if cfg!(feature = "remote") { TL_IO } else { TL_UNSUPPORTED },
        if cfg!(feature = "remote") { "s3://" } else { "without URLs" },
    );
}

#[test]
fn an_npz_is_compressed_on_request() {
    let (folder, mut options) = (tempdir().unwrap(), tl_save_options_new());
    let zeros = lend(Type::TL_TYPE_UINT8, &[0; 10_000], &[10_000]);
    let zeros = made(|out| unsafe { tl_weights_from_tensors(&Some(&*zeros), 1, out) });
    let target = folder.path().join("m.npz");
    assert_eq!(tl_save_options_set_compress(Some(&mut options), true), TL_OK);
    assert_eq!(tl_save_options_set_threads(Some(&mut options), 1), TL_OK);
    assert_eq!(save(&zeros, &target, Some(&options)), TL_OK);
    assert!(fs::metadata(&target).unwrap().len() < 1000);
    assert_eq!(contents(&open_path(&target))["t"], [0; 10_000]);
}
