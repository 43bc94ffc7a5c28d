//! Direct I/O shows in what a read leaves in the system's cache.

use std::fs::{self, File};
use std::path::Path;

use rustix::fs::{Advice, Mode, OFlags, fadvise};
use tensor_loader::{SaveOptions, Tensor, Weights};
use tensor_loader_c::Status::*;
use tensor_loader_c::*;

use crate::support::*;

const LEN: usize = 16 << 20;

/// What the calling thread has had read from a disk, where the kernel counts that.
fn disk_bytes() -> usize {
    let counts = fs::read_to_string("/proc/thread-self/io").unwrap_or_default();
    counts.lines().find_map(|line| line.strip_prefix("read_bytes: ")?.parse().ok()).unwrap_or(0)
}

/// Whether most of a file that is dropped from the cache is still missing there after `read`.
fn stays_cold(path: &Path, read: impl FnOnce()) -> bool {
    let file = File::open(path).unwrap();
    file.sync_all().unwrap();
    fadvise(&file, 0, None, Advice::DontNeed).unwrap();
    read();
    let before = disk_bytes();
    fs::read(path).unwrap();
    disk_bytes() - before > LEN / 2
}

#[test]
fn a_read_fills_the_cache_only_without_direct_io_and_its_own_setting_wins() {
    // The usual temporary folder is often in memory.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (path, data) =
        (folder.path().join("m.safetensors"), (0..=250u8).collect::<Vec<_>>().repeat(LEN / 251));
    let model = Weights::from_tensors([&Tensor::from_slice("t", &data, &[data.len()]).unwrap()]).unwrap();
    SaveOptions::new().plan_model(&path, &model).unwrap().save().unwrap();
    // Where the file system cannot go past the cache, every read fills it.
    let can_bypass =
        stays_cold(&path, || ()) && rustix::fs::open(&path, OFlags::DIRECT, Mode::empty()).is_ok();

    for (on_opening, on_reading) in [(true, None), (false, None), (true, Some(false)), (false, Some(true))] {
        let (mut options, mut read_options) = (tl_options_new(), tl_read_options_new());
        assert_eq!(tl_options_set_direct_io(Some(&mut options), on_opening), TL_OK);
        if let Some(direct) = on_reading {
            assert_eq!(tl_read_options_set_direct_io(Some(&mut read_options), direct), TL_OK);
        }
        let tensor =
            tensor(&made(|out| unsafe { tl_open(c_path(&path).as_ptr(), Some(&options), out) }), c"t");
        let mut buffer = vec![0u8; data.len()];
        let target = Target { tensor: Some(&tensor), buffer: buffer.as_mut_ptr().cast(), len: buffer.len() };
        let is_cold =
            stays_cold(&path, || assert_eq!(unsafe { tl_read_with(&target, 1, Some(&read_options)) }, TL_OK));
        assert_eq!(is_cold, can_bypass && on_reading.unwrap_or(on_opening), "{on_opening} {on_reading:?}");
        assert!(buffer == data);
    }
}
