//! Threads, progress and scratch files.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::thread;

use tensor_loader::{ErrorKind, OpenOptions, ReadOptions, Tensor, Weights, load};

use crate::craft::{self, checkpoint, view};
use crate::fixture;

const LEN: usize = 40 << 20;

/// Four bytes, repeated: large without a large file.
fn large(options: OpenOptions) -> Tensor {
    let root = view("Byte", "0", 4, &[LEN as i64 / 4096, 4096], &[0, 0]);
    options.from_bytes(checkpoint(&root)).unwrap().tensors().next().unwrap()
}

/// The threads that reported progress while `read` ran, and the most that any reported.
fn observe(threads: usize, read: impl FnOnce(Tensor)) -> (HashSet<Option<String>>, u64) {
    let seen = Arc::new(Mutex::new((HashSet::new(), 0)));
    let record = seen.clone();
    read(large(Weights::options().threads(threads).on_progress(move |progress| {
        assert_eq!(progress.total(), LEN as u64);
        let (names, most) = &mut *record.lock().unwrap();
        names.insert(thread::current().name().map(str::to_owned));
        *most = progress.done().max(*most);
        ControlFlow::Continue(())
    })));
    seen.lock().unwrap().clone()
}

#[test]
fn one_thread_means_the_callers() {
    let (names, done) = observe(1, |tensor| drop(load([tensor]).unwrap()));
    assert_eq!((names, done), (HashSet::from([thread::current().name().map(str::to_owned)]), LEN as u64));
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "it has no threads")]
fn work_stays_in_the_callers_pool() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).thread_name(|_| "mine".into()).build().unwrap();
    let (names, _) = observe(0, |tensor| pool.install(|| tensor.write_to(std::io::sink()).unwrap()));
    assert_eq!(names, HashSet::from([Some("mine".to_owned())]));
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "it has no threads")]
fn many_cores_share_the_buffers_of_a_few() {
    struct Untouched;
    impl tensor_loader::Source for Untouched {
        fn len(&self) -> u64 {
            128 << 20
        }
        fn read(&self, _: &mut [(u64, &mut [u8])]) -> std::io::Result<()> {
            Ok(())
        }
    }
    let tensor = Tensor::from_source("w", tensor_loader::DType::UInt8, Untouched, &[128 << 20]).unwrap();
    let (mut first, mut end) = (usize::MAX, 0);
    let note = |chunk: tensor_loader::Chunk<'_>| {
        let bytes = chunk.bytes().as_ptr_range();
        (first, end) = (first.min(bytes.start.addr()), end.max(bytes.end.addr()));
        Ok(())
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(32).build().unwrap();
    pool.install(|| ReadOptions::new().buffer_bytes(96 << 20).stream([&tensor], note).unwrap());
    assert!(end - first <= 48 << 20, "{}", end - first);
}

#[test]
fn observer_can_cancel() {
    let tensor = large(Weights::options().on_progress(|_| ControlFlow::Break(())));
    assert_eq!(tensor.to_vec::<u8>().unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn observer_can_cancel_while_scales_are_read() {
    let weights = Weights::open(fixture("ct2/whisper-int8.bin")).unwrap();
    let codes = weights.tensors().find(Tensor::is_quantized).unwrap();
    let total = codes.byte_len() as u64;
    let options = ReadOptions::new().on_progress(move |progress| {
        assert_eq!((progress.done(), progress.total()), (0, total));
        ControlFlow::Break(())
    });
    assert_eq!(options.load([codes]).unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "it cannot map a file")]
fn large_inflated_data_goes_to_the_scratch_folder() {
    let data = [&vec![0; 70 << 20][..], b"end"].concat();
    let mut npy = Vec::new();
    npy_format::write(&mut npy, &data, &[data.len()]).unwrap();
    let (file, folder) = (craft::gzip(&npy), crate::scratch());
    let weights = Weights::options().scratch_folder(folder.path()).from_bytes(file.clone()).unwrap();
    let tensor = weights.tensor("tensor").unwrap();
    tensor.prefetch().unwrap();
    assert_eq!(tensor.narrow(0, 70 << 20..).unwrap().to_vec::<u8>().unwrap(), b"end");
    let missing = folder.path().join("missing");
    assert_eq!(
        Weights::options().scratch_folder(&missing).from_bytes(file).unwrap_err().file(),
        Some(&*missing)
    );
}
