//! Holds the command to what Python reads from each fixture. `fixtures/README.md` describes the keys.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::support::{Run, fixture, run};

/// Values stay text, since a `serde_json::Value` rounds big integers.
type Section = BTreeMap<String, Box<RawValue>>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Expectation {
    error: Option<Vec<String>>,
    tensors: BTreeMap<String, ExpectedTensor>,
    more_tensors_allowed: bool,
    unnamed: Vec<Identity>,
    metadata: Section,
    classes: Section,
    skipped: Vec<String>,
}

#[derive(Deserialize)]
struct ExpectedTensor {
    #[serde(flatten)]
    identity: Identity,
    dequantized: Option<Vec<f64>>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Identity {
    dtype: String,
    shape: Vec<u64>,
    sha256: Option<String>,
}

#[derive(Deserialize)]
struct Report {
    tensors: Vec<Named<Identity>>,
    metadata: Section,
    classes: Section,
    skipped: Vec<Named<()>>,
}

#[derive(Deserialize)]
struct Named<T> {
    name: String,
    #[serde(flatten)]
    rest: T,
}

#[derive(Deserialize)]
struct Shown {
    values: Vec<f64>,
}

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}

#[test]
fn torch_fixtures_read_as_in_python() {
    check_folder("torch");
}

#[test]
fn numpy_fixtures_read_as_in_python() {
    check_folder("numpy");
}

#[test]
fn ct2_fixtures_read_as_in_python() {
    check_folder("ct2");
}

#[test]
fn jax_fixtures_read_as_in_python() {
    check_folder("jax");
}

#[test]
fn onnx_fixtures_read_as_in_python() {
    check_folder("onnx");
}

#[test]
fn tensorflow_fixtures_read_as_in_python() {
    check_folder("tensorflow");
}

#[test]
fn broken_fixtures_are_refused_with_their_cause() {
    check_folder("broken");
}

fn check_folder(folder: &str) {
    let paths =
        fs::read_dir(fixture(folder)).unwrap().map(|entry| entry.unwrap().path().display().to_string());
    let files: BTreeSet<_> =
        paths.filter_map(|path| Some(path.strip_suffix(".expect.json")?.to_owned())).collect();
    assert!(!files.is_empty(), "there is no case in {folder}");
    let failures: Vec<_> = files
        .iter()
        .filter_map(|file| Some(format!("{}: {}", file_name(file), check(file).err()?)))
        .collect();
    assert!(
        failures.is_empty(),
        "{} of {} cases fail:\n{}",
        failures.len(),
        files.len(),
        failures.join("\n")
    );
}

fn file_name(file: &str) -> &str {
    Path::new(file).file_name().unwrap().to_str().unwrap()
}

fn check(file: &str) -> Result<(), String> {
    let expected: Expectation =
        serde_json::from_slice(&fs::read(format!("{file}.expect.json")).unwrap()).unwrap();
    let inspected = run(&["inspect", "--json", "--sha256", file]);
    let Some(words) = &expected.error else { return check_contents(file, &answer(&inspected)?, &expected) };
    require!(inspected.status == Some(1), "expected a refusal, got status {:?}", inspected.status);
    let message = inspected.stderr.replace(file, "").replace(file_name(file), "").to_lowercase();
    require!(
        words.iter().any(|word| message.contains(&word.to_lowercase())),
        "none of {words:?} in {message:?}"
    );
    Ok(())
}

fn answer<T: for<'de> Deserialize<'de>>(run: &Run) -> Result<T, String> {
    require!(run.status == Some(0), "status {:?}: {}", run.status, run.stderr.trim());
    serde_json::from_str(&run.stdout).map_err(|error| format!("unexpected output: {error}"))
}

fn check_contents(file: &str, report: &Report, expected: &Expectation) -> Result<(), String> {
    let found: BTreeMap<_, _> = report.tensors.iter().map(|tensor| (&tensor.name, &tensor.rest)).collect();
    require!(found.len() == report.tensors.len(), "a name is repeated");
    let extra: Vec<_> = found.keys().filter(|&&name| !expected.tensors.contains_key(name)).collect();
    require!(expected.more_tensors_allowed || extra.is_empty(), "unexpected tensors {extra:?}");
    for (name, ExpectedTensor { identity, dequantized }) in &expected.tensors {
        require!(
            found.get(name) == Some(&identity),
            "{name:?} is {:?}, expected {identity:?}",
            found.get(name)
        );
        if let Some(wanted) = dequantized {
            let Shown { values } = answer(&run(&["show", "--json", "--dequantize", "--", file, name]))?;
            let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= (1e-5 * a.abs().max(b.abs())).max(1e-7);
            let all_close = values.len() == wanted.len() && values.iter().zip(wanted).all(is_close);
            require!(all_close, "{name:?} dequantizes to other values");
        }
    }
    for identity in &expected.unnamed {
        require!(found.values().any(|&found| found == identity), "{identity:?} is listed under no name");
    }
    for (found, wanted) in [(&report.metadata, &expected.metadata), (&report.classes, &expected.classes)] {
        for (name, wanted) in wanted {
            let found = found.get(name);
            require!(
                found.is_some_and(|found| same(found, wanted)),
                "{name:?} is {found:?}, expected {wanted}"
            );
        }
    }
    for name in &expected.skipped {
        require!(
            report.skipped.iter().any(|entry| entry.name == *name),
            "{name:?} must be listed as skipped"
        );
    }
    Ok(())
}

/// Integers are compared digit by digit, and never equal a float or a bool.
fn same(a: &RawValue, b: &RawValue) -> bool {
    let texts = [a.get(), b.get()];
    if let [Ok(a), Ok(b)] = texts.map(serde_json::from_str::<Vec<&RawValue>>) {
        return a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b));
    }
    if texts.iter().any(|text| text.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())) {
        return texts[0] == texts[1];
    }
    if let [Ok(a), Ok(b)] = texts.map(str::parse::<f64>) {
        return a == b;
    }
    let [a, b] = texts.map(|text| serde_json::from_str::<serde_json::Value>(text).unwrap());
    a == b
}
