//! `ReadOptions`: streams, loads into the caller's memory, and cold files.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, Mutex};

use tensor_loader::{DType, ErrorKind, Limit, ReadOptions, Result, Tensor, Weights, load};
use zipview::EntryOptions;

use crate::cases::{all_cases, readable};
use crate::far::Far;
use crate::sources::matrices;

/// The bytes of each tensor, from a stream that is held to its promises.
fn streamed(options: &ReadOptions, tensors: &[Tensor]) -> Result<Vec<Vec<u8>>> {
    let (mut all, mut current, mut complete) = (vec![Vec::new(); tensors.len()], None, 0);
    options.stream(tensors, |chunk| {
        let (bytes, width) = (chunk.bytes(), chunk.tensor().dtype().size());
        assert_eq!(*current.get_or_insert(chunk.index()), chunk.index());
        assert_eq!(
            (chunk.offset(), chunk.tensor().name()),
            (all[chunk.index()].len(), tensors[chunk.index()].name())
        );
        assert!(bytes.len() % width == 0 && bytes.as_ptr().addr() % width == 0);
        all[chunk.index()].extend_from_slice(bytes);
        if chunk.is_last() {
            (current, complete) = (None, complete + 1);
        }
        Ok(())
    })?;
    assert_eq!(complete, tensors.len());
    Ok(all)
}

fn loaded(options: &ReadOptions, tensors: &[Tensor]) -> Result<Vec<Vec<u8>>> {
    options.load(tensors)?.iter().map(|tensor| Ok(tensor.bytes()?.into_owned())).collect()
}

/// Drops the files at `path` from the system's cache, as far as no map holds their pages.
fn evict(path: &Path) {
    match path.read_dir() {
        Ok(entries) => entries.for_each(|entry| evict(&entry.unwrap().path())),
        #[cfg(target_os = "linux")]
        Err(_) => drop(
            std::fs::File::open(path)
                .map(|file| rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)),
        ),
        #[cfg(not(target_os = "linux"))]
        Err(_) => {}
    }
}

/// On the disk that the project is on, since a temporary folder is often in memory.
fn on_disk(bytes: &[u8]) -> tempfile::NamedTempFile {
    let file = crate::scratch_file();
    std::fs::write(file.path(), bytes).unwrap();
    file.as_file().sync_all().unwrap();
    file
}

#[test]
fn a_stream_gives_what_load_gives() {
    for path in all_cases() {
        let Ok(expected) =
            Weights::open(&path).and_then(|weights| loaded(&ReadOptions::new(), &readable(&weights)))
        else {
            continue;
        };
        for (buffer_bytes, direct_io) in
            [(4 << 10, true), (4 << 10, false), (50_000, true), (64 << 20, true), (64 << 20, false)]
        {
            let tensors = readable(&Weights::open(&path).unwrap());
            evict(&path);
            let options = ReadOptions::new().buffer_bytes(buffer_bytes).direct_io(direct_io);
            assert!(streamed(&options, &tensors).unwrap() == expected, "{path:?} {options:?}");
        }
    }
}

/// Whole, cast, and cut along each axis.
fn views(weights: &Weights) -> Vec<Tensor> {
    let views = |matrix: Tensor| {
        [
            matrix.narrow(0, 700..1500),
            matrix.narrow(1, 5..300),
            matrix.narrow(0, ..90).and_then(|rows| rows.cast(DType::Int16)),
            Ok(matrix),
        ]
    };
    weights.tensors().flat_map(views).collect::<Result<_>>().unwrap()
}

#[test]
fn large_tensors_read_alike_in_every_way() {
    const SIDE: usize = 2100;
    for (entries, strides) in [
        (EntryOptions::stored(), [SIDE, 1]),
        (EntryOptions::stored(), [1, SIDE]),
        (EntryOptions::deflated(), [SIDE, 1]),
    ] {
        let bytes = matrices(2, SIDE, entries, strides);
        let expected: Vec<_> = views(&Weights::from_bytes(bytes.clone()).unwrap())
            .iter()
            .map(|view| view.bytes().unwrap().into_owned())
            .collect();
        let (file, far) = (on_disk(&bytes), Far::of_file(bytes));
        for options in [
            ReadOptions::new(),
            ReadOptions::new().direct_io(false).buffer_bytes(1 << 20),
            ReadOptions::new().threads(1).keep_order(true),
        ] {
            for read in [streamed, loaded] {
                let opening = Weights::options();
                evict(file.path());
                assert!(
                    read(&options, &views(&opening.open(file.path()).unwrap())).unwrap() == expected,
                    "{options:?}"
                );
                assert!(
                    read(&options, &views(&far.weights_with(&opening).unwrap())).unwrap() == expected,
                    "{options:?}"
                );
            }
        }
    }
}

#[test]
fn tensors_come_in_file_order_unless_asked_otherwise() {
    let weights = Weights::from_bytes(matrices(3, 8, EntryOptions::stored(), [8, 1])).unwrap();
    for (keeps, expected) in [(false, "012"), (true, "210")] {
        let mut names = String::new();
        ReadOptions::new()
            .keep_order(keeps)
            .stream(weights.tensors().rev(), |chunk| {
                names.push_str(chunk.tensor().name());
                Ok(())
            })
            .unwrap();
        assert_eq!(names, expected);
    }
}

#[test]
fn a_deflated_entry_is_not_kept() {
    // Keeping it would be charged to the limit, which has room for it only once.
    let options = Weights::options().limit(Limit::Expansion, 5 << 20);
    let weights = options.from_bytes(matrices(3, 2048, EntryOptions::deflated(), [2048, 1])).unwrap();
    for _ in 0..6 {
        weights.tensors().for_each(|tensor| tensor.write_to(std::io::sink()).unwrap());
    }
    let kept: Vec<_> = weights.tensors().map(|tensor| tensor.stored().is_ok()).collect();
    assert_eq!(kept, [true, false, false]);
}

#[test]
fn the_callers_buffers_are_used() {
    let weights = Weights::from_bytes(matrices(2, 300, EntryOptions::stored(), [300, 1])).unwrap();
    let (mut memory, mut total) = (vec![0; 20_001], 0);
    let (bounds, (first, second)) = (memory.as_ptr_range(), memory.split_at_mut(9001));
    ReadOptions::new()
        .stream_through(weights.tensors(), &mut [first, second], |chunk| {
            assert!(bounds.contains(&chunk.bytes().as_ptr()));
            assert_eq!(chunk.bytes(), &chunk.tensor().bytes()?[chunk.offset()..][..chunk.bytes().len()]);
            total += chunk.bytes().len();
            Ok(())
        })
        .unwrap();
    assert_eq!(total, 180_000);
    let refused = ReadOptions::new().stream_through(weights.tensors(), &mut [], |_| Ok(()));
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn load_into_checks_every_size_first() {
    let weights = Weights::from_bytes(matrices(2, 4, EntryOptions::stored(), [1, 4])).unwrap();
    let mut memory = [255; 32];
    let refused = ReadOptions::new().load_into(weights.tensors().zip(memory[..31].chunks_mut(16)));
    assert_eq!((refused.unwrap_err().kind(), memory), (ErrorKind::InvalidArgument, [255; 32]));
    ReadOptions::new().load_into(weights.tensors().zip(memory.chunks_mut(16))).unwrap();
    assert_eq!(memory[16..], *weights.tensor("1").unwrap().bytes().unwrap());
}

/// How many kilobytes of the file at `path` are mapped into this process.
#[cfg(target_os = "linux")]
fn resident_kilobytes(path: &Path) -> usize {
    let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
    let (_, fields) = maps.split_once(path.file_name().unwrap().to_str().unwrap()).unwrap();
    fields.split_whitespace().skip_while(|&word| word != "Rss:").nth(1).unwrap().parse().unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn a_model_is_filled_without_keeping_its_file() {
    const SIDE: usize = 2100;
    // Widened, two matrices are more than 64 MiB.
    let widened = |weights: Weights| -> Vec<_> {
        weights.tensors().map(|matrix| matrix.cast(DType::Float64).unwrap()).collect()
    };
    for (entries, strides) in [
        (EntryOptions::stored(), [SIDE, 1]),
        (EntryOptions::stored(), [1, SIDE]),
        (EntryOptions::deflated(), [SIDE, 1]),
    ] {
        let bytes = matrices(2, SIDE, entries, strides);
        let file = on_disk(&bytes);
        let expected = loaded(&ReadOptions::new(), &widened(Weights::from_bytes(bytes).unwrap())).unwrap();
        let fill = |tensors: &[Tensor]| {
            let mut model: Vec<_> = tensors.iter().map(|tensor| vec![0xaa; tensor.byte_len()]).collect();
            let places = tensors.iter().zip(model.iter_mut().map(Vec::as_mut_slice));
            ReadOptions::new().load_into(places).map(|()| model)
        };
        let tensors = widened(Weights::open(file.path()).unwrap());
        let before = resident_kilobytes(file.path());
        assert!(fill(&tensors).unwrap() == expected, "{strides:?}");
        assert!(resident_kilobytes(file.path()) < before + 1024, "{strides:?}");

        file.as_file().set_len(file.as_file().metadata().unwrap().len() / 8 * 7).unwrap();
        assert_eq!(fill(&tensors).unwrap_err().kind(), ErrorKind::Io);
    }
}

#[test]
fn settings_come_from_any_tensor_and_cover_the_whole_call() {
    let reports = Arc::new(Mutex::new(Vec::new()));
    let record = reports.clone();
    let options = Weights::options().on_progress(move |progress| {
        record.lock().unwrap().push((progress.done(), progress.total()));
        ControlFlow::Continue(())
    });
    let weights = options.from_bytes(matrices(1, 10, EntryOptions::stored(), [10, 1])).unwrap();
    load([Tensor::from_vec("mine", vec![0u8; 7], &[7]).unwrap(), weights.tensor("0").unwrap()]).unwrap();
    assert_eq!(*reports.lock().unwrap(), [(107, 107)]);
}

#[test]
fn a_callback_can_stop_fail_or_panic() {
    let weights = Weights::from_bytes(matrices(4, 2048, EntryOptions::stored(), [2048, 1])).unwrap();
    let (options, mut calls) = (ReadOptions::new().buffer_bytes(1 << 20), 0);
    options
        .stream(weights.tensors(), |chunk| {
            calls += 1;
            chunk.stop();
            Ok(())
        })
        .unwrap();
    assert_eq!(calls, 1);

    let error = options.stream(weights.tensors(), |_| Err(std::fmt::Error.into())).unwrap_err();
    assert!(error.kind() == ErrorKind::Cancelled && error.callback_error().unwrap().is::<std::fmt::Error>());
    let error = options.stream(weights.tensors(), |_| Err(std::io::Error::other("full").into())).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);

    if cfg!(panic = "abort") {
        return;
    }
    let panicking = std::panic::AssertUnwindSafe(|| options.stream(weights.tensors(), |_| panic!("mine")));
    assert_eq!(std::panic::catch_unwind(panicking).unwrap_err().downcast_ref(), Some(&"mine"));
}

#[test]
#[cfg(unix)]
fn a_file_that_is_cut_meanwhile_is_an_io_error() {
    for (entries, strides) in [
        (EntryOptions::stored(), [2048, 1]),
        (EntryOptions::stored(), [1, 2048]),
        (EntryOptions::deflated(), [2048, 1]),
    ] {
        let file = on_disk(&matrices(4, 2048, entries, strides));
        let (weights, len) = (Weights::open(file.path()).unwrap(), file.as_file().metadata().unwrap().len());
        let cut = |_: tensor_loader::Chunk<'_>| Ok(file.as_file().set_len(len / 8 * 5)?);
        let error = ReadOptions::new().buffer_bytes(1 << 20).stream(weights.tensors(), cut).unwrap_err();
        assert_eq!((error.kind(), error.file()), (ErrorKind::Io, Some(file.path())), "{error}");
    }
}
