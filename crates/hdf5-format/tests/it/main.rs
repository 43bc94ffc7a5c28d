//! Reads what h5py and Keras wrote, whole and damaged.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::{fs, io};

use hdf5_format::{Budget, ErrorKind, File, Source, Target};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use sha2::{Digest, Sha256};

const VALID: [&str; 6] = [
    "types-earliest.h5",
    "types-latest.h5",
    "chunks-earliest.h5",
    "chunks-latest.h5",
    "links.h5",
    "lambda.h5",
];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/keras").join(name)
}

#[test]
fn datasets_are_those_that_h5py_reads() {
    let mut compared = 0;
    for name in VALID {
        let expected = fs::read(fixture(&format!("{name}.expect.json"))).unwrap();
        let expected: serde_json::Value = serde_json::from_slice(&expected).unwrap();
        let source = fs::File::open(fixture(name)).unwrap();
        let file = File::read(&source).unwrap();
        for (path, wanted) in expected["tensors"].as_object().unwrap() {
            // The others are fields of records.
            let Some(dataset) = file.get(path).and_then(|object| object.as_dataset()) else { continue };
            assert_eq!(serde_json::json!(dataset.shape()), wanted["shape"], "{name} {path}");
            if !dataset.datatype().fields[0].is_big_endian {
                let bytes = dataset.read(&source, &Budget::new(1 << 20)).unwrap();
                assert_eq!(format!("{:x}", Sha256::digest(bytes)), wanted["sha256"], "{name} {path}");
                compared += 1;
            }
        }
    }
    assert!(compared > 80);
}

struct Counting<'c>(&'c [u8], &'c Cell<usize>);

impl Source for Counting<'_> {
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        self.1.set(self.1.get() + 1);
        Source::read(&self.0, ranges)
    }
}

#[test]
fn objects_share_their_round_trips() {
    let (bytes, calls) = (fs::read(fixture("types-earliest.h5")).unwrap(), Cell::new(0));
    let paths = File::read(Counting(&bytes, &calls)).unwrap().walk().count();
    assert!(paths > 18 && calls.get() <= 7, "{paths} paths in {calls:?} calls");
}

#[test]
fn work_beyond_the_budget_is_refused() {
    let bytes = fs::read(fixture("chunks-latest.h5")).unwrap();
    assert_eq!(File::read_within(&*bytes, &Budget::new(1000)).unwrap_err().kind(), ErrorKind::TooLarge);
    let file = File::read(&*bytes).unwrap();
    let paged = file.get("paged").unwrap().as_dataset().unwrap();
    assert_eq!(paged.chunks(&*bytes, &Budget::new(1000)).unwrap().len(), 3);
    assert_eq!(paged.read(&*bytes, &Budget::new(1000)).unwrap_err().kind(), ErrorKind::TooLarge);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damaged_file_is_refused_or_read_in_its_listed_shape(name: Index, changes: [(Index, u8); 2]) {
        let mut bytes = fs::read(fixture(name.get::<&str>(&VALID))).unwrap();
        // Most of a file is padding.
        let used: Vec<_> = (1..bytes.len()).filter(|&at| bytes[at] != 0 || bytes[at - 1] != 0).collect();
        changes.iter().for_each(|(at, byte)| bytes[*at.get(&used)] = *byte);
        let Ok(file) = File::read(&*bytes) else { return Ok(()) };
        for (_, target) in file.walk().take(1000) {
            if let Target::Object(object) = target
                && let Some(dataset) = object.as_dataset()
                && let Ok(items) = dataset.read(&*bytes, &Budget::new(1 << 20))
            {
                prop_assert_eq!(items.len() as u64, dataset.shape().iter().product::<u64>() * dataset.datatype().size);
            }
        }
    }
}
