//! Direct I/O, which the public options never force, and which no fixture is long enough to get.

#[path = "../../tests/it/cases.rs"]
mod cases;

use rustix::fs::{Mode, OFlags};

use self::cases::{all_cases, readable};
use super::fetch::DirectIo;
use crate::{ReadOptions, Tensor, Weights};

/// What the calling thread has had read from a disk, where the kernel counts that.
fn disk_bytes() -> Option<usize> {
    let counts = std::fs::read_to_string("/proc/thread-self/io").ok()?;
    counts.lines().find_map(|line| line.strip_prefix("read_bytes: ")?.parse().ok())
}

fn loaded(options: &ReadOptions, tensors: &[Tensor]) -> crate::Result<Vec<Vec<u8>>> {
    Ok(options.load_owned(tensors)?.iter().map(|bytes| bytes.to_vec()).collect())
}

fn streamed(options: &ReadOptions, tensors: &[Tensor]) -> crate::Result<Vec<Vec<u8>>> {
    let mut all = vec![Vec::new(); tensors.len()];
    options.stream(tensors, |chunk| {
        all[chunk.index()].extend_from_slice(chunk.bytes());
        Ok(())
    })?;
    Ok(all)
}

fn forced() -> ReadOptions {
    ReadOptions { direct_io: Some(DirectIo::Always), ..ReadOptions::new() }
}

#[test]
fn direct_io_gives_what_the_cache_gives() {
    for path in all_cases() {
        let tensors = || Weights::open(&path).map(|weights| readable(&weights));
        let Ok(expected) = tensors().and_then(|tensors| loaded(&ReadOptions::new(), &tensors)) else {
            continue;
        };
        assert!(loaded(&forced(), &tensors().unwrap()).unwrap() == expected, "{path:?}");
        for buffer_bytes in [4 << 10, 50_000, 64 << 20] {
            let options = forced().buffer_bytes(buffer_bytes);
            assert!(streamed(&options, &tensors().unwrap()).unwrap() == expected, "{path:?} {options:?}");
        }
    }
}

#[test]
#[cfg(feature = "pytorch")]
fn only_forced_direct_io_reads_a_cached_file_again() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/torch/mlp.pt");
    let tensors = readable(&Weights::open(path).unwrap());
    let goes_to_disk = |read: &dyn Fn()| {
        // Once, so that the file and our own code are cached.
        read();
        let before = disk_bytes();
        read();
        disk_bytes() > before
    };
    // A file system in memory never does.
    let is_on_disk = goes_to_disk(&|| {
        let mut page = crate::source::memory::Buffer::of_pages(crate::source::PAGE).unwrap();
        let _ = rustix::fs::open(path, OFlags::DIRECT, Mode::empty())
            .and_then(|file| rustix::io::read(file, page.as_mut()));
    });
    for read in [loaded, streamed] {
        assert_eq!(goes_to_disk(&|| drop(read(&forced().threads(1), &tensors).unwrap())), is_on_disk);
        assert!(!goes_to_disk(&|| drop(read(&ReadOptions::new().threads(1), &tensors).unwrap())));
    }
}
