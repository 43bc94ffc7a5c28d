//! Every fixture through an inbox. Nothing is read ahead in this build, so each read of theirs has to wait.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::{Inbox, Need, Next};
use crate::{DType, ErrorKind, ReadOptions, Result, Tensor, Weights};

type Step = fn(&Weights) -> Result<Weights>;
/// The name, the scheme and the bytes of each tensor.
type Contents = Vec<(String, Option<String>, Vec<u8>)>;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures")
}

fn children(folder: &str) -> Vec<String> {
    let entries = fs::read_dir(fixtures().join(folder)).into_iter().flatten();
    entries.map(|entry| format!("{folder}/{}", entry.unwrap().file_name().display())).collect()
}

fn files_at(path: String) -> Vec<(String, u64)> {
    match fixtures().join(&path).metadata().unwrap() {
        found if found.is_dir() => children(&path).into_iter().flat_map(files_at).collect(),
        found => vec![(path, found.len())],
    }
}

fn supply(needs: Vec<Need>) {
    for need in needs {
        let (mut file, mut bytes) = (File::open(fixtures().join(need.path())).unwrap(), Vec::new());
        file.seek(SeekFrom::Start(need.range().start)).unwrap();
        file.take(need.range().end - need.range().start).read_to_end(&mut bytes).unwrap();
        need.supply(bytes).unwrap();
    }
}

fn finish<T>(inbox: &Inbox, work: impl FnMut() -> Result<T>) -> Result<T> {
    let mut task = inbox.task(work);
    loop {
        match task.advance()? {
            Next::Needs(needs) => supply(needs),
            Next::Ready(result) => return Ok(result),
        }
    }
}

fn described(weights: &Weights) -> (Vec<Tensor>, Contents) {
    let describe =
        |tensor: &Tensor| (tensor.name().to_owned(), tensor.scheme().map(str::to_owned), Vec::new());
    let tensors = Vec::from_iter(weights.tensors().filter(Tensor::has_data));
    let contents = tensors.iter().map(describe).collect();
    (tensors, contents)
}

fn from_disk(case: &str, step: Step) -> Result<Contents> {
    let (tensors, mut contents) = described(&step(&Weights::open(fixtures().join(case))?)?);
    contents
        .iter_mut()
        .zip(ReadOptions::new().load_owned(tensors)?)
        .for_each(|(each, bytes)| each.2 = bytes.to_vec());
    Ok(contents)
}

fn handed_in(inbox: &Inbox, case: &str, step: Step) -> Result<Contents> {
    let weights = finish(inbox, || Weights::options().open_store(inbox.store(), case))?;
    // Asking outside a task must not spoil later answers.
    described(&weights);
    let (tensors, mut contents) = finish(inbox, || step(&weights).map(|weights| described(&weights)))?;
    let mut stream = inbox.stream(&ReadOptions::new().buffer_bytes(0), tensors)?;
    loop {
        match stream.advance()? {
            Next::Needs(needs) => supply(needs),
            Next::Ready(Some(chunk)) => contents[chunk.index()].2.extend(chunk.bytes()),
            Next::Ready(None) => return Ok(contents),
        }
    }
}

/// Gives how many cases were read without an error.
fn compare(folder: &str, step: Step) -> usize {
    let inbox = Inbox::new(files_at(folder.into()));
    let is_read = |case: &String| {
        let expected: Result<_, ErrorKind> = from_disk(case, step).map_err(|error| error.kind());
        let found = handed_in(&inbox, case, step);
        assert!(found.clone().map_err(|error| error.kind()) == expected, "{case}: {:?}", found.err());
        expected.is_ok()
    };
    children(folder).into_iter().filter(|case| !case.ends_with(".json")).filter(is_read).count()
}

#[test]
fn fixtures_give_what_the_disk_gives() {
    let folders = [
        "torch",
        "numpy",
        "ct2",
        "gguf",
        "split",
        "onnx",
        "keras",
        "tensorflow",
        "jax",
        "quantized",
        "broken",
    ];
    assert!(folders.map(|folder| compare(folder, |weights| Ok(weights.clone()))).iter().sum::<usize>() > 200);
}

#[test]
fn steps_that_read_run_as_tasks() {
    assert!(compare("quantized", |weights| weights.dequantized()?.cast(DType::BFloat16)) > 30);
    assert!(compare("architectures", |weights| weights.in_layout(crate::Layout::Transformers)) > 10);
    assert!(
        ["torch", "split", "conventions"]
            .map(|folder| compare(folder, Weights::state_dict))
            .iter()
            .sum::<usize>()
            > 50
    );
}
