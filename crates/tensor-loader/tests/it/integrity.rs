//! Damaged entries and files that change give errors under the default settings, in every way of reading.

use std::fs;
#[cfg(unix)]
use std::fs::File;
use std::io::Cursor;
#[cfg(unix)]
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use tensor_loader::{DType, ErrorKind, ReadOptions, Result, SaveFormat, SaveOptions, Tensor, Weights, load};
use zipview::EntryOptions;

use crate::craft;
use crate::far::{Far, noise};
use crate::sources::matrices;

type Read = fn(&Tensor) -> Result<()>;

/// Each way in which a tensor is copied.
const READS: [(&str, Read); 7] = [
    ("load", |tensor| load([tensor]).map(drop)),
    ("cast", |tensor| load([tensor.cast(DType::Int16)?]).map(drop)),
    ("to_vec", |tensor| tensor.to_vec::<u8>().map(drop)),
    ("load_into", |tensor| ReadOptions::new().load_into([(tensor, &mut *vec![0; tensor.byte_len()])])),
    ("stream", |tensor| ReadOptions::new().stream([tensor], |_| Ok(()))),
    ("small stream", |tensor| ReadOptions::new().buffer_bytes(50_000).stream([tensor], |_| Ok(()))),
    ("save", |tensor| saved(tensor, SaveFormat::Safetensors).map(drop)),
];

fn saved(tensor: &Tensor, format: SaveFormat) -> Result<Vec<u8>> {
    let mut file = Cursor::new(Vec::new());
    SaveOptions::default().format(format).write(&mut file, [tensor.clone()])?;
    Ok(file.into_inner())
}

fn first(weights: Result<Weights>) -> Tensor {
    weights.unwrap().tensors().next().unwrap()
}

fn matrix(side: usize, strides: [usize; 2]) -> Vec<u8> {
    matrices(1, side, EntryOptions::stored(), strides)
}

fn npz(len: usize) -> Vec<u8> {
    saved(&Tensor::from_vec("w", noise(len), &[len]).unwrap(), SaveFormat::Npz).unwrap()
}

/// Flips a bit in the last byte of the first tensor.
fn damaged(mut file: Vec<u8>) -> Vec<u8> {
    let end = first(Weights::from_bytes(file.clone())).location().unwrap().unwrap().range().end;
    file[end as usize - 1] ^= 1;
    file
}

fn is_wrong_sum(outcome: Result<()>) -> bool {
    outcome.is_err_and(|error| error.kind() == ErrorKind::Malformed && error.to_string().contains("checksum"))
}

#[test]
fn every_copy_of_a_whole_entry_checks_its_sum() {
    let folder = crate::scratch();
    let files = [
        matrix(30, [30, 1]),
        matrix(30, [1, 30]),
        matrix(800, [800, 1]),
        matrix(800, [1, 800]),
        npz(9),
        npz(700_000),
    ];
    for (number, sound) in files.into_iter().enumerate() {
        for (file, is_damaged) in [(damaged(sound.clone()), true), (sound, false)] {
            let path = folder.path().join(format!("{number}-{is_damaged}"));
            fs::write(&path, &file).unwrap();
            for (name, read) in READS {
                let opened = [
                    Weights::open(&path),
                    Weights::from_bytes(file.clone()),
                    Far::of_file(file.clone()).weights(),
                ];
                for tensor in opened.map(first) {
                    let outcome = read(&tensor);
                    assert!(
                        if is_damaged { is_wrong_sum(outcome) } else { outcome.is_ok() },
                        "{path:?} {name}"
                    );
                }
                read(&first(Weights::options().verify_reads(false).open(&path))).unwrap();
            }
        }
    }
}

#[test]
fn a_wrong_sum_ends_a_stream_before_the_last_chunk_and_is_found_again() {
    let tensor = first(Weights::from_bytes(damaged(npz(700_000))));
    for _ in 0..2 {
        let outcome = ReadOptions::new().buffer_bytes(50_000).stream([&tensor], |chunk| {
            assert!(!chunk.is_last());
            Ok(())
        });
        assert!(is_wrong_sum(outcome));
    }
}

#[test]
fn slices_are_checked_only_if_together_they_are_the_entry() {
    let far = Far::of_file(damaged(matrix(1000, [1000, 1])));
    let tensor = first(far.weights());
    let read = |rows: &[(usize, usize)]| {
        load(rows.iter().map(|&(start, end)| tensor.narrow(0, start..end).unwrap())).map(drop)
    };
    far.meter.reset();
    read(&[(500, 1000)]).unwrap();
    assert!(far.meter.bytes.load(SeqCst) < 501_000);
    read(&[(500, 1000), (400, 900)]).unwrap();
    // In any order, overlapping, and without the padding that a flat buffer ends with.
    for rows in [[(600, 1000), (0, 600)], [(0, 700), (300, 1000)], [(0, 300), (300, 999)]] {
        assert!(is_wrong_sum(read(&rows)), "{rows:?}");
    }
}

#[test]
fn an_entry_without_a_sum_is_read() {
    let mut file = damaged(npz(9));
    // What PyTorch writes after `set_crc32_options(False)`.
    let directory = file.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
    file[directory + 16..][..4].fill(0);
    READS.iter().for_each(|(_, read)| read(&first(Weights::from_bytes(file.clone()))).unwrap());
}

#[test]
fn a_side_file_in_a_zip_is_checked() {
    let pickle = craft::pickle(&craft::tensor());
    let entries = [("a/data.pkl", &*pickle), ("a/data/0", &[0; 4]), ("a/notes.txt", b"sound")];
    let mut file = craft::zip(EntryOptions::stored(), &entries);
    let text = file.windows(5).position(|bytes| bytes == b"sound").unwrap();
    file[text] = b'f';
    assert!(is_wrong_sum(
        Weights::from_bytes(file).unwrap().files().get("notes.txt").unwrap().read().map(drop)
    ));
}

#[test]
fn the_pickle_of_a_checkpoint_is_checked() {
    let mut file = saved(&Tensor::from_slice("sound", &[1u8], &[1]).unwrap(), SaveFormat::PyTorch).unwrap();
    let name = file.windows(5).position(|bytes| bytes == b"sound").unwrap();
    file[name] = b'f';
    assert!(is_wrong_sum(Weights::from_bytes(file.clone()).map(drop)));
    assert_eq!(first(Weights::options().verify_reads(false).from_bytes(file)).name(), "found");
}

#[test]
fn a_model_in_a_stored_zip_is_checked_when_all_of_it_is_read() {
    let tensors = ["a", "b"].map(|name| Tensor::from_vec(name, noise(300_000), &[300_000]).unwrap());
    let mut model = Vec::new();
    SaveOptions::new().format(SaveFormat::Safetensors).write(&mut model, tensors).unwrap();
    let sound = craft::zip(EntryOptions::stored(), &[("model.safetensors", &model)]);
    for (file, is_damaged) in [(damaged(sound.clone()), true), (sound, false)] {
        for weights in [Weights::from_bytes(file.clone()).unwrap(), Far::of_file(file).weights().unwrap()] {
            for outcome in [ReadOptions::new().stream(&weights, |_| Ok(())), load(&weights).map(drop)] {
                assert!(if is_damaged { is_wrong_sum(outcome) } else { outcome.is_ok() });
            }
        }
    }
}

#[test]
fn a_large_transposed_matrix_is_read_in_parts_and_checked() {
    // More than a stream fetches at once, with rows of several pages.
    let (rows, columns) = (1300, 20_000);
    let root = craft::view("Byte", "0", rows * columns, &[columns, rows], &[1, columns]);
    let data = noise((rows * columns) as usize);
    let file =
        craft::zip(EntryOptions::stored(), &[("a/data.pkl", &craft::pickle(&root)), ("a/data/0", &data)]);
    let expected = first(Weights::from_bytes(file.clone())).to_vec::<u8>().unwrap();
    let folder = crate::scratch();
    let path = folder.path().join("model.pt");
    fs::write(&path, &file).unwrap();
    assert!(first(Weights::open(&path)).to_vec::<u8>().unwrap() == expected);
    let mut streamed = Vec::new();
    first(Weights::open(&path)).write_to(&mut streamed).unwrap();
    assert!(streamed == expected);

    fs::write(&path, damaged(file)).unwrap();
    assert!(is_wrong_sum(load([first(Weights::open(&path))]).map(drop)));
    assert!(is_wrong_sum(first(Weights::open(&path)).write_to(std::io::sink())));
}

#[cfg(unix)]
fn rewrite(path: &Path) {
    let bytes: Vec<_> = fs::read(path).unwrap().iter().map(|byte| !byte).collect();
    fs::write(path, bytes).unwrap();
}

#[test]
#[cfg(unix)]
fn a_file_that_changes_is_an_io_error_in_every_read() {
    let changes: [fn(&Path); 2] =
        [|path| File::options().write(true).open(path).unwrap().set_len(10).unwrap(), rewrite];
    let plain = saved(&first(Weights::from_bytes(npz(700_000))), SaveFormat::Safetensors).unwrap();
    let deflated = matrices(1, 300, EntryOptions::deflated(), [300, 1]);
    let folder = crate::scratch();
    let path = folder.path().join("model");
    for file in [plain, npz(9), matrix(800, [1, 800]), deflated] {
        for change in changes {
            fs::write(&path, &file).unwrap();
            let (tensor, whole) =
                (first(Weights::open(&path)), first(Weights::options().mmap(false).open(&path)));
            change(&path);
            let borrow: Read = |tensor| tensor.bytes().map(drop);
            for (name, read) in READS.into_iter().chain([("borrow", borrow)]) {
                let error = read(&tensor).unwrap_err();
                assert_eq!((error.kind(), error.file()), (ErrorKind::Io, Some(&*path)), "{name}: {error}");
                read(&whole).unwrap();
            }
        }
    }
}

#[test]
#[cfg(unix)]
fn a_file_that_is_rewritten_during_a_stream_is_an_error() {
    let file = crate::scratch_file();
    fs::write(&file, saved(&first(Weights::from_bytes(npz(700_000))), SaveFormat::Safetensors).unwrap())
        .unwrap();
    let outcome = ReadOptions::new().buffer_bytes(50_000).stream([first(Weights::open(&file))], |chunk| {
        if chunk.offset() == 0 {
            rewrite(file.path());
        }
        Ok(())
    });
    assert!(outcome.unwrap_err().to_string().contains("has changed"));
}

#[test]
#[cfg(unix)]
fn a_model_that_is_cut_after_requantizing_was_planned_is_an_error() {
    let folder = crate::scratch();
    let [source, target] = ["source.bin", "target.bin"].map(|name| folder.path().join(name));
    fs::copy(crate::fixture("ct2/seq2seq-int8.bin"), &source).unwrap();
    let weights = Weights::open(&source).unwrap();
    let plan = SaveOptions::new().plan_requantize(&weights, &target, tensor_loader::QuantizeMode::Float32);
    fs::write(&source, "").unwrap();
    let error = plan.unwrap().save().unwrap_err();
    assert!(error.kind() == ErrorKind::Io && error.to_string().contains("shorter"), "{error}");
    assert!(!target.exists());
}

#[test]
#[cfg(unix)]
fn new_links_and_permissions_are_no_change() {
    let folder = crate::scratch();
    let path = folder.path().join("model");
    fs::write(&path, npz(9)).unwrap();
    let tensor = first(Weights::open(&path));
    fs::hard_link(&path, folder.path().join("link")).unwrap();
    assert_eq!(tensor.to_vec::<u8>().unwrap(), noise(9));
    fs::remove_file(folder.path().join("link")).unwrap();
    fs::set_permissions(&path, path.metadata().unwrap().permissions()).unwrap();
    assert_eq!(tensor.to_vec::<u8>().unwrap(), noise(9));
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o400)).unwrap();
    assert_eq!(tensor.to_vec::<u8>().unwrap(), noise(9));
}

#[test]
fn a_side_file_that_changes_is_an_error() {
    let folder = crate::scratch();
    let path = |name| folder.path().join(name);
    let weights = saved(&first(Weights::from_bytes(npz(9))), SaveFormat::Safetensors).unwrap();
    fs::write(path("model.safetensors"), weights).unwrap();
    ["kept.txt", "rewritten.txt", "replaced.txt"]
        .iter()
        .for_each(|name| fs::write(path(name), "old").unwrap());
    let weights = Weights::open(folder.path()).unwrap();
    fs::write(path("rewritten.txt"), "newer").unwrap();
    fs::write(path("new"), "new").and_then(|()| fs::rename(path("new"), path("replaced.txt"))).unwrap();
    assert_eq!(weights.files().get("kept.txt").unwrap().read().unwrap(), b"old");
    for name in ["rewritten.txt", "replaced.txt"] {
        assert_eq!(weights.files().get(name).unwrap().read().unwrap_err().kind(), ErrorKind::Io, "{name}");
    }
}

#[test]
#[cfg(feature = "zstd")]
fn zstd_chunks_are_not_kept_and_are_paid_for_once() {
    let far = Far::copy_of(&crate::fixture("split/dcp-zstd"));
    // Room to inflate all chunks a few times, but not twenty.
    let weights =
        far.weights_with(&Weights::options().limit(tensor_loader::Limit::Expansion, 100_000)).unwrap();
    let expected = crate::contents(&weights);
    for _ in 0..20 {
        assert_eq!(crate::contents(&weights), expected);
    }
    // Nothing inflated is left, so reading must go back to the files.
    let folder = crate::scratch();
    let copies: Vec<_> = far.files.keys().map(|name| folder.path().join(&name["model/".len()..])).collect();
    copies.iter().zip(far.files.values()).for_each(|(path, bytes)| fs::write(path, &**bytes).unwrap());
    let weights = Weights::open(folder.path()).unwrap();
    assert_eq!(crate::contents(&weights), expected);
    #[cfg(unix)]
    {
        copies.iter().for_each(|path| fs::write(path, "").unwrap());
        assert_eq!(load(&weights).unwrap_err().kind(), ErrorKind::Io);
    }
}
