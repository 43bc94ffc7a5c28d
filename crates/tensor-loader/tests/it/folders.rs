//! Which file of a folder is the model, and what a scan of a folder covers.

use std::fs;
use std::path::Path;

use tempfile::TempDir;
use tensor_loader::{ErrorKind, Scan, Weights, scan};
use zipview::EntryOptions;

use crate::craft::{self, call, checkpoint, dict, pickle, tensor};

const POINTER: &[u8] = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n";

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = crate::scratch();
    for (name, contents) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }
    folder
}

fn model(name: &str) -> Vec<u8> {
    checkpoint(&dict(&[(name, tensor())]))
}

fn names(files: &[(&str, &[u8])]) -> Vec<String> {
    Weights::open(folder(files)).unwrap().names().map(str::to_owned).collect()
}

fn refusal(files: &[(&str, &[u8])]) -> String {
    Weights::open(folder(files)).unwrap_err().to_string()
}

#[test]
fn config_names_the_weights_and_nothing_else_is_tried() {
    let (usual, tuned) = (model("usual"), model("tuned"));
    let with = |config: &'static str| {
        [("config.json", config.as_bytes()), ("pytorch_model.bin", &*usual), ("tuned/a.bin", &*tuned)]
    };
    assert_eq!(names(&with(r#"{"transformers_weights": "tuned/a.bin"}"#)), ["tuned"]);
    assert_eq!(names(&with(r#"{"transformers_weights": null}"#)), ["usual"]);
    assert_eq!(names(&with("{broken")), ["usual"]);
    assert!(refusal(&with(r#"{"transformers_weights": "gone.bin"}"#)).ends_with("\"gone.bin\" is missing"));
    assert!(refusal(&with(r#"{"transformers_weights": "../a.bin"}"#)).contains("outside its folder"));
}

#[test]
fn plain_weights_win_over_a_variant_and_two_variants_are_refused() {
    let (half, other) = (model("half"), model("other"));
    assert_eq!(names(&[("model.fp16.safetensors", &half), ("pytorch_model.bin", &other)]), ["other"]);
    assert_eq!(names(&[("model.fp16.safetensors", &half), ("pytorch_model.fp16.bin", &other)]), ["half"]);
    let two = folder(&[("model.fp16.safetensors", &half), ("model.bf16.safetensors", &other)]);
    assert_eq!(Weights::open(two).unwrap_err().kind(), ErrorKind::Ambiguous);
}

#[test]
fn index_of_a_variant_opens_under_both_of_its_names() {
    let shard = "model.fp16-00001-of-00001.safetensors";
    let index = format!(r#"{{"weight_map": {{"w": "{shard}"}}}}"#);
    for name in ["model.safetensors.index.fp16.json", "model.fp16.safetensors.index.json"] {
        let weights = Weights::open(folder(&[(name, index.as_bytes()), (shard, &model("w"))])).unwrap();
        assert_eq!((weights.len(), weights.files().len()), (1, 0));
    }
}

#[test]
fn what_is_not_the_whole_model_is_never_taken_for_it() {
    let part = model("w");
    assert!(refusal(&[("model-00002-of-00003.safetensors", &part)]).contains("index.json is missing"));
    assert!(refusal(&[(".tensor-loader-x.tmp", &part)]).contains("holds no weights"));
    assert!(refusal(&[("training_args.bin", &part), ("last.ckpt", POINTER)]).contains("git lfs pull"));
}

#[test]
fn component_of_a_pipeline_without_its_weights_is_reported() {
    let index =
        br#"{"_class_name": "P", "unet": ["d", "UNet"], "vae": ["d", "Autoencoder"], "checker": [null, null],
        "scheduler": ["d", "DDIMScheduler"], "../outside": ["d", "UNet"], "codec": ["d", "AudioTokenizer"]}"#;
    let files = [
        ("model_index.json", &index[..]),
        ("unet/model.bin", &model("w")),
        ("vae/config.json", b"{}"),
        ("codec/model.bin", &model("w")),
    ];
    let weights = Weights::open(folder(&files)).unwrap();
    assert!(weights.len() == 2 && weights.get("unet.w").is_some() && weights.get("codec.w").is_some());
    let mut skipped: Vec<_> = weights.skipped().iter().map(|skipped| skipped.name()).collect();
    skipped.sort_unstable();
    assert_eq!(skipped, ["../outside", "vae"]);
    assert!(refusal(&[("model_index.json", b"{broken"), files[1]]).contains("invalid JSON"));
}

fn scanned(path: impl AsRef<Path>) -> Scan {
    scan(path, &Weights::options()).unwrap()
}

fn marker() -> Vec<u8> {
    pickle(&call("os.getcwd", &[]))
}

fn finds_marker(scan: &Scan) -> bool {
    scan.imports().iter().any(|import| import.name() == "os.getcwd")
}

#[cfg(unix)]
#[test]
fn scan_follows_links_and_reports_those_that_lead_nowhere() {
    use std::os::unix::fs::symlink;
    let (root, elsewhere) = (folder(&[]), folder(&[("a.pkl", &marker())]));
    symlink(&elsewhere, root.path().join("linked")).unwrap();
    symlink(&root, elsewhere.path().join("back")).unwrap();
    let found = scanned(&root);
    assert!(finds_marker(&found) && found.problems().is_empty() && found.pickles() == 1, "{found:?}");
    symlink("gone", root.path().join("pytorch_model.bin")).unwrap();
    assert!(scanned(&root).problems()[0].to_string().contains("pytorch_model.bin: the link leads nowhere"));
}

#[test]
fn scan_reports_what_stands_in_place_of_weights() {
    let zipped = craft::zip(EntryOptions::deflated(), &[("repo/weights", POINTER)]);
    let cases: [(&str, &[u8], &str); 7] = [
        ("pytorch_model.bin", POINTER, "LFS"),
        ("sub/anything", POINTER, "LFS"),
        ("repo.zip", &zipped, "LFS"),
        ("last.ckpt", b"", "empty"),
        ("weights.bin", b"<html>", "web page"),
        ("model.pt", b"{\"error\": 404}", "unknown format"),
        ("pytorch_model.bin.index.json", br#"{"weight_map": {"w": "gone.bin"}}"#, "missing"),
    ];
    for (name, contents, cause) in cases {
        let found = scanned(folder(&[(name, contents), ("README.md", b"hello")]));
        assert!(found.problems().len() == 1 && found.problems()[0].to_string().contains(cause), "{found:?}");
    }
}

#[test]
fn scan_passes_over_text_and_raw_data() {
    let files: [(&str, &[u8]); 6] = [
        ("labels.txt", b"cat\ndog\n.\n"),
        ("classes", b"cat\ndog\n.\n"),
        ("genome.fa", &[b'N'; 100]),
        ("__init__.py", b""),
        ("tokenizer.bin", &[0xff, 0, 1, 2]),
        ("pytorch_model.bin", &model("w")),
    ];
    let root = folder(&files);
    assert!(scanned(&root).is_clean(), "{:?}", scanned(&root));
    assert!(scanned(root.path().join("labels.txt")).is_clean());
}

#[test]
fn scan_still_finds_pickles_that_look_like_text() {
    for (name, contents) in
        [("notes.txt", &b"cos\ngetcwd\n(tR."[..]), ("a.pt", b"cos\ngetcwd\n."), ("b", b"N.cos\ngetcwd\n(tR.")]
    {
        assert!(finds_marker(&scanned(folder(&[(name, contents)]))), "{name}");
    }
}

#[test]
fn scan_of_an_index_covers_its_shards() {
    let index = br#"{"weight_map": {"a": "a.bin", "b": "gone.bin", "c": "../c.bin"}}"#;
    let root = folder(&[("pytorch_model.bin.index.json", index), ("a.bin", &marker())]);
    let found = scanned(root.path().join("pytorch_model.bin.index.json"));
    assert!(finds_marker(&found) && found.problems().len() == 2, "{found:?}");
}
