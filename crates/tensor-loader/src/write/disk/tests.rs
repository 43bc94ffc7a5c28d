//! Stops the replacement of a model at each of its steps.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use tempfile::{TempDir, tempdir};

use super::exchange::Exchange;
use crate::{SaveOptions, SavePlan, Tensor, Weights};

const OLD: u8 = 1;
const NEW: u8 = 2;

/// A model whose every byte is its `version`, its configuration too. `size` decides the number of shards.
fn plan(version: u8, size: u64, folder: &Path) -> SavePlan {
    let source = tempdir().unwrap();
    let tensors = ["a", "b", "c", "d"].map(|name| Tensor::from_slice(name, &[version], &[1]).unwrap());
    crate::save(source.path().join("model.safetensors"), &tensors).unwrap();
    fs::write(
        source.path().join("config.json"),
        format!("{{\"dtype\": {version}, \"transformers_weights\": \"model.safetensors\"}}"),
    )
    .unwrap();
    let options = SaveOptions::new().overwrite(true).max_shard_size(size);
    options.plan_model(folder.join(""), &Weights::open(source.path()).unwrap()).unwrap()
}

/// The version of the model that `path` opens as, which must be whole.
fn version_at(path: &Path) -> Option<u8> {
    let weights = Weights::open(path).ok()?;
    let bytes: Vec<_> = weights.tensors().flat_map(|tensor| tensor.bytes().unwrap().into_owned()).collect();
    assert!(bytes == [OLD; 4] || bytes == [NEW; 4], "{path:?} opens as {bytes:?}");
    let folder = if path.is_dir() { path } else { path.parent().unwrap() };
    assert!(fs::read_to_string(folder.join("config.json")).unwrap().contains(&bytes[0].to_string()));
    Some(bytes[0])
}

fn contents(folder: &Path) -> BTreeMap<std::ffi::OsString, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
}

/// Calls `before_step` with the folder before each rename, and fails that rename if it says so.
fn replace(
    old_size: u64,
    new_size: u64,
    mut before_step: impl FnMut(&Path) -> io::Result<()>,
) -> (TempDir, bool) {
    let (folder, staged) = (tempdir().unwrap(), tempdir().unwrap());
    plan(OLD, old_size, folder.path()).save().unwrap();
    plan(NEW, new_size, staged.path()).save().unwrap();
    let plan = plan(NEW, new_size, folder.path());
    let temporaries: Vec<_> =
        plan.files().iter().map(|file| staged.path().join(file.path().file_name().unwrap())).collect();
    let new =
        temporaries.iter().zip(plan.files()).map(|(temporary, file)| (&**temporary, file.path())).collect();
    let exchange = Exchange { old: plan.replaced(), new };
    let is_done =
        exchange.run(&mut |from, to| before_step(folder.path()).and_then(|()| fs::rename(from, to))).is_ok();
    (folder, is_done)
}

/// Four shards, two, and a single file, each over each.
fn sizes() -> impl Iterator<Item = (u64, u64)> {
    [1, 2, 4].into_iter().flat_map(|old| [1, 2, 4].map(|new| (old, new)))
}

#[test]
fn kill_at_any_step_leaves_the_old_model_the_new_one_or_a_refusal() {
    for (old_size, new_size) in sizes() {
        let mut seen = Vec::new();
        let (folder, is_done) = replace(old_size, new_size, |folder| {
            version_at(&folder.join("model.safetensors"));
            version_at(&folder.join("model.safetensors.index.json"));
            seen.push(version_at(folder));
            Ok(())
        });
        seen.push(version_at(folder.path()));
        seen.dedup();
        assert_eq!((is_done, seen), (true, vec![Some(OLD), None, Some(NEW)]));
    }
}

#[test]
fn failure_at_any_step_brings_the_old_model_back() {
    for (old_size, new_size) in sizes() {
        let untouched = tempdir().unwrap();
        plan(OLD, old_size, untouched.path()).save().unwrap();
        for failing in 1.. {
            let mut step = 0;
            let (folder, is_done) = replace(old_size, new_size, |folder| {
                version_at(folder);
                step += 1;
                if step == failing { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
            });
            if is_done {
                assert!(failing > 4);
                break;
            }
            assert_eq!(contents(folder.path()), contents(untouched.path()));
        }
    }
}
