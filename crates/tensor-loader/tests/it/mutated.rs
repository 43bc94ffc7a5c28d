//! Every fixture of weights, cut and mutated. In a folder, that is done to one file at a time.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{TestCaseResult, TestRunner};
use tensor_loader::{Limit, OpenOptions, Tensor, Weights};

use crate::{fixture, seeded};

/// These folders hold the inputs of single kernels and parsers.
const NOT_WEIGHTS: [&str; 2] = ["casts", "pickle"];

fn options() -> OpenOptions {
    Weights::options().limit(Limit::Expansion, 1 << 20).limit(Limit::Steps, 100_000)
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn files_within(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        children(path).iter().flat_map(|child| files_within(child)).collect()
    } else {
        vec![path.into()]
    }
}

struct Fixture {
    path: PathBuf,
    files: Vec<(PathBuf, Vec<u8>)>,
}

impl Fixture {
    fn all() -> Vec<Self> {
        let folders = children(&fixture("")).into_iter().filter(|path| path.is_dir());
        let fixtures: Vec<_> = folders
            .filter(|folder| !NOT_WEIGHTS.iter().any(|name| folder.ends_with(name)))
            .flat_map(|folder| children(&folder))
            .filter(|path| !path.to_str().unwrap().ends_with(".expect.json"))
            .map(Self::read)
            .filter(|fixture| !fixture.files.is_empty())
            .collect();
        assert!(fixtures.len() > 200 && fixtures.iter().any(|fixture| fixture.path.is_dir()));
        fixtures
    }

    fn read(path: PathBuf) -> Self {
        let files = files_within(&path).into_iter().map(|file| (file.clone(), fs::read(file).unwrap()));
        Self { files: files.filter(|(_, bytes)| !bytes.is_empty()).collect(), path }
    }

    /// The tensors that are listed once `damage` has been done to one file. None if it is refused.
    fn damaged(&self, options: OpenOptions, file: Index, damage: impl FnOnce(&mut Vec<u8>)) -> Vec<Tensor> {
        let (victim, mut bytes) = file.get(&self.files).clone();
        damage(&mut bytes);
        let opened = if self.path.is_dir() {
            let copy = crate::scratch();
            for (path, original) in &self.files {
                let target = copy.path().join(path.strip_prefix(&self.path).unwrap());
                fs::create_dir_all(target.parent().unwrap()).unwrap();
                fs::write(target, if *path == victim { &bytes } else { original }).unwrap();
            }
            options.mmap(false).open(copy.path())
        } else {
            options.from_bytes(bytes)
        };
        // A damaged config may have named other weights, and then that is said.
        let is_sure =
            |weights: &&Weights| weights.skipped().iter().all(|skipped| skipped.name() != "config.json");
        opened.iter().filter(is_sure).flat_map(Weights::tensors).collect()
    }

    /// The bytes of each tensor, unless the fixture is one that must be refused.
    fn contents(&self, options: OpenOptions) -> Option<Vec<Vec<u8>>> {
        let weights = options.open(&self.path).ok()?;
        let tensors = weights.tensors().filter(Tensor::has_data);
        tensors.map(|tensor| Some(tensor.bytes().ok()?.into_owned())).collect()
    }

    fn check<S: Strategy>(&self, cases: u32, damage: S, test: impl Fn(Index, S::Value) -> TestCaseResult) {
        let outcome =
            TestRunner::new(seeded(cases)).run(&(any::<Index>(), damage), |(file, it)| test(file, it));
        outcome.unwrap_or_else(|error| panic!("{}: {error}", self.path.display()));
    }
}

fn mutations() -> impl Strategy<Value = Vec<(Index, u8)>> {
    prop::collection::vec(any::<(Index, u8)>(), 1..4)
}

fn mutate(bytes: &mut [u8], changes: &[(Index, u8)]) {
    changes.iter().for_each(|(at, byte)| *at.get_mut(bytes) = *byte);
}

fn each_is_original(tensors: &[Tensor], originals: &[Vec<u8>]) -> TestCaseResult {
    for tensor in tensors {
        if let Ok(data) = tensor.bytes() {
            prop_assert!(originals.iter().any(|original| **original == *data), "{tensor:?}");
        }
    }
    Ok(())
}

#[test]
fn cut_file_is_refused_or_gives_only_right_tensors() {
    for fixture in Fixture::all() {
        let originals = fixture.contents(options());
        fixture.check(8, any::<Index>(), |file, at| {
            let tensors = fixture.damaged(options(), file, |bytes| bytes.truncate(at.index(bytes.len())));
            originals.as_ref().map_or(Ok(()), |originals| each_is_original(&tensors, originals))
        });
    }
}

#[test]
fn mutated_file_is_refused_or_reads_as_it_is_listed() {
    for fixture in Fixture::all() {
        fixture.check(16, mutations(), |file, changes| {
            // A checksum would keep the mutations of a pickle from its parser.
            let tensors =
                fixture.damaged(options().verify_reads(false), file, |bytes| mutate(bytes, &changes));
            for tensor in tensors.iter().filter_map(|tensor| tensor.dequantized().ok()) {
                let (Ok(whole), Some(&rows)) = (tensor.bytes(), tensor.shape().first()) else { continue };
                // Each half finds its bytes by itself, from the listed shape and strides.
                let half = |range| tensor.narrow(0, range).unwrap().bytes().unwrap().into_owned();
                prop_assert!([half(0..rows / 2), half(rows / 2..rows)].concat() == *whole, "{tensor:?}");
            }
            Ok(())
        });
    }
}

#[test]
fn mutated_zip_is_refused_or_gives_only_right_tensors_if_its_checksums_are_verified() {
    let verifying = || options().verify_checksums(true);
    let mut zips = Fixture::all();
    zips.retain(|fixture| fixture.path.is_file() && fixture.files[0].1.starts_with(b"PK"));
    zips.retain(|fixture| !fixture.path.to_str().unwrap().contains("no-checksums"));
    assert!(zips.len() > 50);
    for fixture in zips {
        let Some(originals) = fixture.contents(verifying()) else { continue };
        fixture.check(16, mutations(), |file, changes| {
            each_is_original(&fixture.damaged(verifying(), file, |bytes| mutate(bytes, &changes)), &originals)
        });
    }
}
