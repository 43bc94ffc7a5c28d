//! Lists a zip or a tar, and reads each entry in every way.

#![no_main]

use std::io::{Read, Seek, SeekFrom};

use zipview::{Entry, Tar, Zip};

const MOST_INFLATED: u64 = 1 << 20;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(tar) = Tar::parse(input) {
        for member in tar.members() {
            assert_eq!(member.bytes(), &input[member.range()]);
            member.has_unsafe_name();
        }
    }
    let Ok(zip) = Zip::parse(input) else { return };
    for entry in zip.entries() {
        assert_eq!(zip.find(entry.name()).expect("a listed name is found").name(), entry.name());
        entry.has_unsafe_name();
        if entry.size() <= MOST_INFLATED {
            read_in_every_way(&entry);
        }
    }
});

fn read_in_every_way(entry: &Entry<'_, '_>) {
    let Ok(data) = entry.open() else { return };
    let mut streamed = Vec::new();
    let stream = data.reader().read_to_end(&mut streamed);
    if data.verify().is_err() {
        // Damaged data may give anything but a panic.
        let _ = (entry.bytes(), data.reader().seek(SeekFrom::End(-1)), data.read_into(1, &mut [0; 8]));
        return;
    }
    stream.expect("what verifies also streams");
    assert_eq!(streamed.len() as u64, entry.size());
    assert_eq!(entry.bytes().unwrap(), streamed);

    let mut reader = data.reader();
    for start in [streamed.len() / 2, streamed.len() / 3, streamed.len()] {
        let mut tail = Vec::new();
        reader.seek(SeekFrom::Start(start as u64)).unwrap();
        reader.read_to_end(&mut tail).unwrap();
        assert_eq!(tail, streamed[start..]);
        tail.fill(0);
        data.read_into(start as u64, &mut tail).unwrap();
        assert_eq!(tail, streamed[start..]);
    }
}
