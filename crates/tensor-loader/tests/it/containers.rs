//! Weights as people pass them around: zipped, unzipped, compressed, cached.

use std::fs;

use tensor_loader::{ErrorKind, Weights};
use zipview::{EntryOptions, Zip};

use crate::{contents, craft, fixture, open};

fn zip_of_folder(name: &str) -> Vec<u8> {
    let files = fixture(name).read_dir().unwrap().map(Result::unwrap);
    let files: Vec<_> = files
        .map(|file| (format!("download/{}", file.file_name().display()), fs::read(file.path()).unwrap()))
        .collect();
    craft::zip(
        EntryOptions::deflated(),
        &files.iter().map(|(name, data)| (&**name, &**data)).collect::<Vec<_>>(),
    )
}

#[test]
fn zipping_or_compressing_a_file_changes_nothing() {
    for name in
        ["torch/mlp.pt", "torch/views-legacy-torch1.pt", "torch/dtypes.safetensors", "ct2/seq2seq-int8.bin"]
    {
        let (file, plain) = (fs::read(fixture(name)).unwrap(), contents(&open(name)));
        let zipped = craft::zip(EntryOptions::deflated(), &[("x/README", b"hello"), ("x/weights", &file)]);
        assert_eq!(contents(&Weights::from_bytes(zipped).unwrap()), plain, "{name}");
        assert_eq!(contents(&Weights::from_bytes(craft::gzip(&file)).unwrap()), plain, "{name}");
    }
}

#[test]
fn zipping_a_folder_changes_nothing() {
    for name in ["torch/shards-safetensors", "torch/dcp-two-ranks"] {
        assert_eq!(
            contents(&Weights::from_bytes(zip_of_folder(name)).unwrap()),
            contents(&open(name)),
            "{name}"
        );
    }
}

#[test]
fn checkpoint_that_a_browser_unzipped_opens_as_a_folder() {
    let (folder, file) = (crate::scratch(), fs::read(fixture("torch/mlp.pt")).unwrap());
    for entry in Zip::parse(&file).unwrap().entries() {
        let path = folder.path().join(entry.name().split_once('/').unwrap().1);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, entry.bytes().unwrap()).unwrap();
    }
    assert_eq!(contents(&Weights::open(folder.path()).unwrap()), contents(&open("torch/mlp.pt")));
}

#[test]
fn index_opens_by_its_own_path() {
    assert_eq!(
        contents(&open("torch/shards-bin/pytorch_model.bin.index.json")),
        contents(&open("torch/shards-bin"))
    );
}

#[test]
fn folder_with_unusual_names_opens_only_if_the_choice_is_clear() {
    let folder = crate::scratch();
    assert_eq!(Weights::open(folder.path()).unwrap_err().kind(), ErrorKind::UnknownFormat);
    fs::copy(fixture("torch/mlp.pt"), folder.path().join("best")).unwrap();
    assert_eq!(Weights::open(folder.path()).unwrap().len(), open("torch/mlp.pt").len());
    fs::copy(fixture("torch/mlp.pt"), folder.path().join("last")).unwrap();
    assert!(
        Weights::open(folder.path()).unwrap_err().to_string().ends_with("open one: [\"best\", \"last\"]")
    );
}

#[cfg(unix)]
#[test]
fn hub_cache_opens_through_its_links() {
    let cache = crate::scratch();
    for folder in ["blobs", "refs", "snapshots/old", "snapshots/new"] {
        fs::create_dir_all(cache.path().join(folder)).unwrap();
    }
    fs::write(cache.path().join("refs/main"), "new").unwrap();
    for (number, file) in
        fixture("torch/shards-safetensors").read_dir().unwrap().map(Result::unwrap).enumerate()
    {
        fs::copy(file.path(), cache.path().join(format!("blobs/{number}"))).unwrap();
        std::os::unix::fs::symlink(
            format!("../../blobs/{number}"),
            cache.path().join("snapshots/new").join(file.file_name()),
        )
        .unwrap();
    }
    for path in ["", "snapshots/new", "snapshots/new/model.safetensors.index.json"] {
        assert_eq!(
            contents(&Weights::open(cache.path().join(path)).unwrap()),
            contents(&open("torch/shards-safetensors"))
        );
    }
}

#[cfg(unix)]
#[test]
fn pipe_is_refused_without_waiting_for_a_writer() {
    let folder = crate::scratch();
    let pipe = folder.path().join("pytorch_model.bin");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    for path in [&pipe, folder.path()] {
        let error = Weights::open(path).unwrap_err();
        assert!(error.file() == Some(&pipe) && error.to_string().contains("pipe"), "{error}");
    }
}

#[test]
fn stored_checksums_are_checked_on_request() {
    let mut file = fs::read(fixture("torch/mlp.pt")).unwrap();
    file[open("torch/mlp.pt").tensors().next().unwrap().location().unwrap().unwrap().range().start
        as usize] ^= 1;
    assert!(Weights::from_bytes(file.clone()).is_ok());
    assert!(
        Weights::options().verify_checksums(true).from_bytes(file).unwrap_err().to_string().contains("CRC")
    );
}
