//! Small files that are built to explode, on a small stack.

use tensor_loader::{ErrorKind, Limit, Result, Weights, check_expansion, load};
use zipview::EntryOptions;

use crate::craft::{self, call, checkpoint, dict, ints, pickle, tensor, text, tuple, view};

fn on_small_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    // It has no threads, and a stack of 1 MiB.
    if cfg!(target_family = "wasm") {
        return work();
    }
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, work).unwrap().join().unwrap()
    })
}

#[track_caller]
fn assert_exceeds<T>(result: Result<T>, limit: Limit) {
    let error = result.map(drop).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit(limit), "{error}");
    assert!(error.to_string().contains(&format!("`{limit}`")));
}

fn open(file: Vec<u8>) -> Result<Weights> {
    on_small_stack(|| Weights::from_bytes(file))
}

#[test]
fn deep_nesting_opens_up_to_the_limit() {
    let nested = |depth| checkpoint(&[tensor(), vec![0x85; depth]].concat());
    assert_eq!(open(nested(4000)).unwrap().len(), 1);
    assert_exceeds(open(nested(200_000)), Limit::Depth);
}

#[test]
fn containers_that_double_are_refused() {
    assert_exceeds(open(pickle(&[b")".to_vec(), b"2\x86".repeat(64)].concat())), Limit::Steps);
}

#[test]
fn long_name_that_repeats_is_refused() {
    let root =
        [b"(".to_vec(), text(&"x".repeat(100_000)), tuple(&vec![b"N".to_vec(); 10_000]), b"d".to_vec()]
            .concat();
    assert_exceeds(open(pickle(&root)), Limit::NameBytes);
}

#[test]
fn archives_within_archives_open_up_to_the_limit() {
    let nested = |depth| {
        (0..depth)
            .fold(checkpoint(&tensor()), |inner, _| craft::zip(EntryOptions::stored(), &[("x", &inner)]))
    };
    assert_eq!(open(nested(7)).unwrap().len(), 1);
    assert_exceeds(open(nested(8)), Limit::Archives);
    assert_exceeds(open((0..20).fold(pickle(b"N"), |inner, _| craft::gzip(&inner))), Limit::Archives);
}

#[test]
fn huge_views_are_listed_and_read_only_in_part() {
    let layout = call("torch.serialization._get_layout", &[text("torch.sparse_coo")]);
    let parts = tuple(&[
        view("Byte", "0", 4, &[2, 2], &[2, 1]),
        view("Byte", "0", 4, &[2], &[3]),
        ints(&[1 << 20, 1 << 20]),
    ]);
    let root = dict(&[
        ("zero", view("Byte", "0", 4, &[1 << 31, 4], &[0, 1])),
        ("sparse", call("torch._utils._rebuild_sparse_tensor", &[layout, parts])),
    ]);
    let weights = open(checkpoint(&root)).unwrap();
    for tensor in &weights {
        assert_exceeds(tensor.bytes(), Limit::Expansion);
        assert_exceeds(tensor.write_to(std::io::sink()), Limit::Expansion);
        assert_exceeds(load([&tensor]), Limit::Expansion);
    }
    let corner = |name| {
        weights.tensor(name).unwrap().narrow(0, 1..2).unwrap().narrow(1, ..4).unwrap().to_vec::<u8>().unwrap()
    };
    assert_eq!([corner("zero"), corner("sparse")], [[0, 1, 2, 3], [0, 0, 0, 3]]);
}

#[test]
fn many_names_for_a_large_view_add_up() {
    let weights = open(checkpoint(&tuple(&vec![view("Byte", "0", 4, &[1 << 27], &[0]); 10]))).unwrap();
    assert!(check_expansion(weights.tensors().take(1)).is_ok());
    assert_exceeds(check_expansion(weights.tensors()), Limit::Expansion);
}

#[test]
fn failed_allocation_is_an_error() {
    let file = checkpoint(&view("Byte", "0", 4, &[1 << 30, 1 << 30], &[0, 0]));
    let weights = Weights::options().limit(Limit::Expansion, u64::MAX).from_bytes(file).unwrap();
    assert_eq!(weights.tensor("tensor").unwrap().bytes().unwrap_err().kind(), ErrorKind::OutOfMemory);
    assert_eq!(load(weights.tensors()).unwrap_err().kind(), ErrorKind::OutOfMemory);
}

#[test]
fn every_limit_can_be_set() {
    for (limit, name) in [
        (Limit::Depth, "torch/mlp.pt"),
        (Limit::Values, "torch/mlp.pt"),
        (Limit::Steps, "ct2/seq2seq-int8.bin"),
        (Limit::NameBytes, "torch/dtypes.safetensors"),
        (Limit::Archives, "torch/nemo-plain-torch2.nemo"),
        (Limit::HeaderBytes, "torch/dtypes.safetensors"),
        (Limit::HeaderBytes, "torch/shards-bin"),
        (Limit::Expansion, "torch/nemo-gzip-torch2.nemo"),
    ] {
        assert_exceeds(Weights::options().limit(limit, 1).open(crate::fixture(name)), limit);
    }
}

#[test]
fn control_characters_never_reach_an_error_message() {
    let error = open(checkpoint(&dict(&[
        ("\x1b[2J\n", view("\x07", "0", 9, &[9], &[1])),
        ("\x1b", view("Byte", "\r", 4, &[4], &[1])),
    ])))
    .unwrap_err();
    assert!(!error.to_string().contains(char::is_control), "{error:?}");
}
