//! A caller that cannot block, and hands in the bytes that it is asked for.

use tensor_loader::{ErrorKind, Inbox, Need, Next, ReadOptions, Result, SaveFormat, Task, Tensor, Weights};
use zipview::EntryOptions;

use crate::craft::{self, dict, view};
use crate::far::{Far, noise};
use crate::fixture;

/// Answers needs, and counts them.
struct Caller {
    far: Far,
    inbox: Inbox,
    rounds: usize,
    bytes: u64,
    largest_round: u64,
}

impl Caller {
    fn new(far: Far) -> Self {
        let inbox = Inbox::new(far.files.iter().map(|(path, bytes)| (path.clone(), bytes.len() as u64)));
        Self { far, inbox, rounds: 0, bytes: 0, largest_round: 0 }
    }

    fn answer(&mut self, needs: &[Need]) {
        let before = self.bytes;
        for need in needs.iter().rev() {
            let range = need.range().start as usize..need.range().end as usize;
            assert!((1..=4 << 20).contains(&range.len()), "{need:?}");
            self.bytes += range.len() as u64;
            need.supply(self.far.files[need.path()][range].to_vec()).unwrap();
        }
        (self.rounds, self.largest_round) = (self.rounds + 1, self.largest_round.max(self.bytes - before));
    }

    fn finish<T>(&mut self, mut task: Task<impl FnMut() -> Result<T>>) -> Result<T> {
        loop {
            match task.advance()? {
                Next::Needs(needs) => self.answer(&needs),
                Next::Ready(result) => return Ok(result),
            }
        }
    }

    fn open(&mut self) -> Result<Weights> {
        self.finish(self.inbox.open(&Weights::options(), "model"))
    }

    fn stream(&mut self, options: &ReadOptions, tensors: &[Tensor]) -> Result<Vec<Vec<u8>>> {
        let (mut stream, mut all) = (self.inbox.stream(options, tensors)?, vec![Vec::new(); tensors.len()]);
        loop {
            match stream.advance()? {
                Next::Needs(needs) => self.answer(&needs),
                Next::Ready(Some(chunk)) => {
                    assert_eq!(chunk.offset(), all[chunk.index()].len());
                    all[chunk.index()].extend(chunk.bytes());
                }
                Next::Ready(None) => return Ok(all),
            }
        }
    }
}

fn with_data(weights: &Weights) -> Vec<Tensor> {
    weights.tensors().filter(Tensor::has_data).collect()
}

const ROWS: i64 = 2048;
const COLUMNS: i64 = 1024;
const LEN: usize = (ROWS * COLUMNS) as usize;

/// Two tensors of [`LEN`] bytes.
fn checkpoint(options: EntryOptions, data: &[u8]) -> Vec<u8> {
    let root = dict(&[
        ("plain", view("Byte", "0", ROWS * COLUMNS, &[ROWS, COLUMNS], &[COLUMNS, 1])),
        ("transposed", view("Byte", "1", ROWS * COLUMNS, &[COLUMNS, ROWS], &[1, COLUMNS])),
    ]);
    let entries = [("a/data.pkl", &*craft::pickle(&root)), ("a/data/0", data), ("a/data/1", data)];
    craft::zip(options, &entries)
}

fn small_batches() -> ReadOptions {
    ReadOptions::new().buffer_bytes(1 << 20)
}

#[test]
fn stream_asks_for_each_byte_once_and_for_a_batch_at_a_time() {
    for (options, is_deflated) in [(EntryOptions::stored(), false), (EntryOptions::deflated(), true)] {
        let file = checkpoint(options, &noise(LEN));
        let (size, expected) =
            (file.len() as u64, crate::contents(&Weights::from_bytes(file.clone()).unwrap()));
        let mut caller = Caller::new(Far::of_file(file));
        let tensors = with_data(&caller.open().unwrap());
        assert!(caller.rounds <= 3 && caller.bytes < 200_000);

        assert!(caller.stream(&small_batches(), &tensors[..1]).unwrap()[0] == expected[0].1);
        assert!(is_deflated || caller.largest_round < 300_000, "{}", caller.largest_round);
        assert!(caller.stream(&small_batches(), &tensors[1..]).unwrap()[0] == expected[1].1);
        assert!(caller.bytes < size + 200_000, "{} of {size}", caller.bytes);
    }
}

#[test]
fn deflated_tensors_are_asked_for_one_by_one() {
    let mut npy = Vec::new();
    npy_format::write(&mut npy, &noise(LEN), &[LEN]).unwrap();
    // Bytes that deflate cannot shrink.
    let mut state = 1u32;
    for byte in &mut npy[128..] {
        state = state.wrapping_mul(747_796_405).wrapping_add(1);
        *byte = (state >> 24) as u8;
    }
    let file = craft::zip(EntryOptions::deflated(), &["a.npy", "b.npy", "c.npy"].map(|name| (name, &*npy)));
    let mut caller = Caller::new(Far::of_file(file));
    let tensors = with_data(&caller.open().unwrap());
    assert!(caller.stream(&small_batches(), &tensors).unwrap() == [&npy[128..]; 3]);
    assert!((LEN as u64 / 2..LEN as u64 * 3 / 2).contains(&caller.largest_round), "{}", caller.largest_round);
}

#[test]
fn column_is_asked_for_a_batch_at_a_time() {
    let mut caller = Caller::new(Far::of_file(checkpoint(EntryOptions::stored(), &noise(LEN))));
    let column = caller.open().unwrap().tensor("plain").unwrap().narrow(1, 5..6).unwrap();
    let expected = Vec::from_iter(noise(LEN).into_iter().skip(5).step_by(COLUMNS as usize));
    assert_eq!(caller.stream(&small_batches(), &[column]).unwrap(), [expected]);
    assert!(caller.largest_round < 300_000, "{}", caller.largest_round);
}

#[test]
fn checksum_spans_the_batches() {
    let mut file = checkpoint(EntryOptions::stored(), &noise(LEN));
    file[LEN / 2] ^= 1;
    let mut caller = Caller::new(Far::of_file(file));
    let tensors = with_data(&caller.open().unwrap());
    let mut stream = caller.inbox.stream(&small_batches(), &tensors).unwrap();
    let error = loop {
        match stream.advance() {
            Ok(Next::Needs(needs)) => caller.answer(&needs),
            Ok(Next::Ready(chunk)) => assert!(chunk.is_some()),
            Err(error) => break error,
        }
    };
    assert!(error.kind() == ErrorKind::Malformed && error.to_string().contains("CRC"), "{error}");
    assert_eq!(stream.advance().unwrap_err().to_string(), error.to_string());
}

#[test]
fn shards_are_asked_for_side_by_side() {
    let shard = |number: usize| {
        let mut bytes = Vec::new();
        let tensor = Tensor::from_slice(&format!("w{number}"), &noise(100_000), &[100_000]).unwrap();
        tensor_loader::SaveOptions::new()
            .format(SaveFormat::Safetensors)
            .write(&mut bytes, [tensor])
            .unwrap();
        (format!("model/model-{number:05}-of-00040.safetensors"), bytes)
    };
    let mut files = Vec::from_iter((1..=40).map(shard));
    let names =
        (1..).zip(&files).map(|(number, (path, _))| (format!("w{number}"), path["model/".len()..].into()));
    let index = serde_json::json!({ "weight_map": serde_json::Map::from_iter(names) });
    files.push(("model/model.safetensors.index.json".into(), index.to_string().into()));
    let mut caller = Caller::new(Far::of(files));
    assert_eq!(caller.open().unwrap().len(), 40);
    assert!(caller.rounds <= 3, "{}", caller.rounds);
}

#[test]
fn compressed_file_takes_few_rounds() {
    let mut stored = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    std::io::Write::write_all(&mut stored, &checkpoint(EntryOptions::stored(), &noise(LEN))).unwrap();
    let mut caller = Caller::new(Far::of_file(stored.finish().unwrap()));
    assert_eq!(caller.open().unwrap().len(), 2);
    assert!(caller.rounds <= 8, "{}", caller.rounds);
}

#[test]
fn needs_may_be_answered_in_part_twice_or_late_and_streams_may_interleave() {
    let mut caller = Caller::new(Far::of_file(checkpoint(EntryOptions::stored(), &noise(LEN))));
    let plain = caller.open().unwrap().tensor("plain").unwrap();
    let halves =
        [0..COLUMNS as usize, COLUMNS as usize..ROWS as usize].map(|rows| plain.narrow(0, rows).unwrap());
    let mut streams = halves
        .map(|half| (caller.inbox.stream(&small_batches(), [half]).unwrap(), Vec::<u8>::new(), Vec::new()));
    for _ in 0..100 {
        for (stream, bytes, unanswered) in &mut streams {
            match stream.advance().unwrap() {
                Next::Needs(needs) => {
                    caller.answer(unanswered);
                    unanswered.extend(needs);
                }
                Next::Ready(chunk) => bytes.extend(chunk.iter().flat_map(|chunk| chunk.bytes())),
            }
        }
    }
    assert!([&*streams[0].1, &streams[1].1].concat() == noise(LEN));
}

#[test]
fn misuse_is_refused() {
    let mut caller = Caller::new(Far::of_file(checkpoint(EntryOptions::stored(), &noise(LEN))));
    let Next::Needs(needs) = caller.inbox.open(&Weights::options(), "model").advance().unwrap() else {
        panic!()
    };
    assert_eq!(needs[0].supply(vec![0; 3]).unwrap_err().kind(), ErrorKind::InvalidArgument);

    let error = caller.open().unwrap().tensor("plain").unwrap().bytes().unwrap_err();
    assert_eq!(error.io_error().unwrap().kind(), std::io::ErrorKind::WouldBlock);
    let missing = caller.finish(caller.inbox.open(&Weights::options(), "other")).unwrap_err();
    assert_eq!(missing.io_error().unwrap().kind(), std::io::ErrorKind::NotFound);
}

#[test]
fn chunk_can_stop_the_stream() {
    let mut caller = Caller::new(Far::of_file(checkpoint(EntryOptions::stored(), &noise(LEN))));
    let weights = caller.open().unwrap();
    let (mut stream, mut chunks) = (caller.inbox.stream(&small_batches(), &weights).unwrap(), 0);
    loop {
        match stream.advance().unwrap() {
            Next::Needs(needs) => caller.answer(&needs),
            Next::Ready(Some(chunk)) => {
                chunk.stop();
                chunks += 1;
            }
            Next::Ready(None) => break,
        }
    }
    assert_eq!(chunks, 1);
}

#[test]
fn task_with_endless_rounds_is_refused() {
    let mut caller = Caller::new(Far::of_file(vec![0; 10_000]));
    let (file, mut offset) = (caller.inbox.store().open("model").unwrap(), 0);
    let hopping = caller.inbox.task(|| {
        offset += 2;
        Ok(file.read(&mut [(offset, &mut [0])]).is_ok())
    });
    assert_eq!(caller.finish(hopping).unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(caller.rounds, 4096);
}

#[test]
fn tasks_and_streams_can_move_between_threads() {
    fn sent(_: impl Send) {}
    let mut caller = Caller::new(Far::copy_of(&fixture("torch/mlp.pt")));
    sent(caller.inbox.open(&Weights::options(), "model"));
    let weights = caller.open().unwrap();
    sent(caller.inbox.stream(&ReadOptions::new(), &weights).unwrap());
    assert_eq!(weights.len(), 6);
}
