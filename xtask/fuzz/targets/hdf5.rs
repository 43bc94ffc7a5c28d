//! Lists an HDF5 file, and reads its datasets.

#![no_main]

use hdf5_format::{Budget, File, Target};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let budget = Budget::new(4 << 20);
    let Ok(file) = File::read_within(input, &budget) else { return };
    for (_, target) in file.walk().take(1000) {
        let Target::Object(object) = target else { continue };
        let Some(dataset) = object.as_dataset() else { continue };
        for chunk in dataset.chunks(input, &budget).unwrap_or_default() {
            assert!(chunk.bytes.end <= input.len() as u64);
        }
        if let Ok(items) = dataset.read(input, &budget) {
            assert_eq!(items.len() as u64, dataset.shape().iter().product::<u64>() * dataset.datatype().size);
        }
    }
});
