//! The limits leave room for the files that people bring, and say what to raise them to.

use tensor_loader::{Limit, Tensor, Weights, check_expansion, save, scan};
use zipview::EntryOptions;

use crate::craft::{self, call, checkpoint, ints, pickle, text, tuple, view};
use crate::{cases, fixture};

fn deflated_checkpoint(root: &[u8], storage: &[u8]) -> Vec<u8> {
    craft::zip(
        EntryOptions::deflated(),
        &[("a/data.pkl", &pickle(root)), ("a/data/0", storage), ("a/version", b"3\n")],
    )
}

#[test]
fn expansion_allows_whatever_deflate_can_pack() {
    let len = 1 << 24;
    let file =
        deflated_checkpoint(&view("Byte", "0", len, &[1 << 25, 1 << 25], &[0, 0]), &vec![0; len as usize]);
    let refusal = check_expansion(Weights::from_bytes(file).unwrap().tensors()).unwrap_err().to_string();
    let allowed: i64 = refusal.split("` is ").nth(1).unwrap().split(';').next().unwrap().parse().unwrap();
    assert!(allowed > (1 << 30) + len, "{refusal}");
}

#[test]
fn less_may_be_kept_than_may_be_read() {
    // The dense tensor is tiny, but its indices would have to be kept while it is read.
    let layout = call("torch.serialization._get_layout", &[text("torch.sparse_coo")]);
    let count = 1 << 27;
    let parts =
        [view("Byte", "0", 4, &[1, count], &[0, 0]), view("Byte", "0", 4, &[count], &[0]), ints(&[4])];
    let file = checkpoint(&call("torch._utils._rebuild_sparse_tensor", &[layout, tuple(&parts)]));
    let allowed = (256 << 20) + 128 * file.len();
    let refusal = Weights::from_bytes(file).unwrap().tensors().next().unwrap().bytes().unwrap_err();
    assert!(refusal.to_string().contains(&format!("`expansion` is {allowed};")), "{refusal}");
}

#[test]
fn expansion_allows_a_layer_tied_64_times_and_a_sparse_graph() {
    let len = 1 << 25;
    let tied = tuple(&vec![view("Byte", "0", len, &[len], &[1]); 64]);
    let entries: [(&str, &[u8]); 2] = [("a/data.pkl", &pickle(&tied)), ("a/data/0", &vec![0; len as usize])];
    check_expansion(Weights::from_bytes(craft::zip(EntryOptions::stored(), &entries)).unwrap().tensors())
        .unwrap();

    let layout = call("torch.serialization._get_layout", &[text("torch.sparse_coo")]);
    let parts =
        [view("Byte", "0", 4, &[2, 2], &[2, 1]), view("Byte", "0", 4, &[2], &[1]), ints(&[30_000, 30_000])];
    let graph = checkpoint(&call("torch._utils._rebuild_sparse_tensor", &[layout, tuple(&parts)]));
    check_expansion(Weights::from_bytes(graph).unwrap().tensors()).unwrap();
}

#[test]
fn value_in_the_message_of_a_limit_does() {
    for (limit, name) in [
        (Limit::Depth, "torch/module-torch2.pt"),
        (Limit::Values, "torch/shards-bin"),
        (Limit::Steps, "ct2/seq2seq-int8.bin"),
        (Limit::NameBytes, "torch/dtypes.safetensors"),
        (Limit::Archives, "torch/archive-torch2.tar.gz"),
        (Limit::HeaderBytes, "torch/dtypes.safetensors"),
        (Limit::HeaderBytes, "numpy/stored.npz"),
        (Limit::Expansion, "torch/nemo-gzip-torch2.nemo"),
        (Limit::Expansion, "torch/mlp.pt"),
    ] {
        let read =
            |value| check_expansion(Weights::options().limit(limit, value).open(fixture(name))?.tensors());
        let error = read(1).unwrap_err();
        let value = error.suggested_limit().unwrap();
        assert!(error.to_string().contains(&value.to_string()), "{error}");
        assert!(read(value).is_ok(), "{error}");
    }
}

#[test]
fn scan_needs_no_deeper_nesting_than_opening() {
    // An exported program also has sample inputs, which only a scan unpacks.
    for (path, _) in cases().into_iter().filter(|(path, _)| path.extension().is_none_or(|last| last != "pt2"))
    {
        let opens = |&depth: &u64| Weights::options().limit(Limit::Archives, depth).open(&path).is_ok();
        let options = Weights::options().limit(Limit::Archives, (1..).find(opens).unwrap());
        let found = scan(&path, &options).unwrap();
        assert!(found.problems().is_empty(), "{path:?}: {:?}", found.problems());
    }
}

#[test]
fn scan_neither_inflates_nor_evaluates_raw_data() {
    let (len, folder) = (1 << 20, crate::scratch());
    let root = view("Byte", "0", len as i64, &[len as i64], &[1]);
    let path = folder.path().join("volume.pt");
    for (byte, limit) in [(0, Limit::Expansion), (b'N', Limit::Values)] {
        std::fs::write(&path, deflated_checkpoint(&root, &vec![byte; len])).unwrap();
        let options = Weights::options().limit(limit, 10_000);
        assert!(options.open(&path).is_ok() && scan(&path, &options).unwrap().is_clean(), "{limit}");
    }
}

#[test]
fn scan_inflates_only_the_header_of_an_array() {
    let folder = crate::scratch();
    let (volume, path) =
        (Tensor::from_vec("volume", vec![0u8; 1 << 20], &[1 << 20]).unwrap(), folder.path().join("a.npy"));
    save(&path, [&volume]).unwrap();
    let archive = craft::zip(EntryOptions::deflated(), &[("volume.npy", &std::fs::read(&path).unwrap())]);
    std::fs::write(&path, archive).unwrap();
    assert!(scan(&path, &Weights::options().limit(Limit::Expansion, 10_000)).unwrap().is_clean());
}
