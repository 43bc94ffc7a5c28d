//! Files and tensors of over 4 GiB, which a 32-bit machine reads in parts. Their data is made as it is read.

use std::io;

use tensor_loader::{DType, ErrorKind, ReadOptions, Source, Tensor, Weights};

use crate::craft::{self, call, dict, global, int, ints, text, tuple};

/// Of bytes, or of pairs of them.
const ROWS: usize = 70_000;
const ROW: usize = 1 << 16;
const LEN: u64 = ROWS as u64 * ROW as u64;

/// Differs for offsets that lie 2^32 apart.
fn byte_at(offset: u64) -> u8 {
    (offset % 251) as u8
}

/// Headers, each followed by so many bytes of data.
struct Generated(Vec<(Vec<u8>, u64)>);

impl Generated {
    fn at(&self, mut offset: u64) -> u8 {
        for (header, data_len) in &self.0 {
            match offset.checked_sub(header.len() as u64) {
                None => return header[offset as usize],
                Some(within) if within < *data_len => return byte_at(within),
                Some(within) => offset = within - data_len,
            }
        }
        panic!("read past the end")
    }

    fn open(self) -> Weights {
        Weights::options().open_source(self).unwrap()
    }
}

impl Source for Generated {
    fn len(&self) -> u64 {
        self.0.iter().map(|(header, data_len)| header.len() as u64 + data_len).sum()
    }

    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        for (start, out) in ranges {
            out.iter_mut().zip(*start..).for_each(|(byte, offset)| *byte = self.at(offset));
        }
        Ok(())
    }
}

fn data(start: u64, len: u64) -> Vec<u8> {
    (start..start + len).map(byte_at).collect()
}

/// `tensor` has [`ROWS`] rows of `row_len` bytes.
fn check_last_row(tensor: &Tensor, row_len: u64) {
    assert_eq!(tensor.byte_len_u64(), ROWS as u64 * row_len);
    let last = tensor.narrow(0, ROWS - 1..).unwrap();
    assert!(*last.bytes().unwrap() == data((ROWS as u64 - 1) * row_len, row_len));
}

fn safetensors() -> Weights {
    let end = LEN + 8;
    let header = format!(
        r#"{{"large":{{"dtype":"U8","shape":[{ROWS},{ROW}],"data_offsets":[0,{LEN}]}},
            "after":{{"dtype":"U8","shape":[8],"data_offsets":[{LEN},{end}]}}}}"#
    );
    Generated(vec![([&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat(), end)]).open()
}

#[test]
fn safetensors_is_read_beyond_4_gib() {
    let weights = safetensors();
    check_last_row(&weights.tensor("large").unwrap(), ROW as u64);
    let after = weights.tensor("after").unwrap();
    assert_eq!(*after.bytes().unwrap(), data(LEN, 8));
    assert!(after.location().unwrap().unwrap().range().start > LEN);
}

#[test]
fn steps_on_a_large_tensor_stay_lazy() {
    let large = safetensors().tensor("large").unwrap();
    let joined = Tensor::concat(&[large.clone(), large], 0).unwrap().cast(DType::Float32).unwrap();
    let turned = joined.transpose(0, 1).unwrap();
    assert_eq!((turned.len_u64(), turned.byte_len_u64()), (2 * LEN, 8 * LEN));
    let corner = turned.narrow(0, ROW - 1..).unwrap().narrow(1, 2 * ROWS - 2..).unwrap();
    let expected = [LEN - 1 - ROW as u64, LEN - 1].map(|offset| f32::from(byte_at(offset)));
    assert_eq!(corner.to_vec::<f32>().unwrap(), expected);
}

#[test]
fn large_tensor_streams_in_small_chunks() {
    let (large, mut first) = (safetensors().tensor("large").unwrap(), None);
    let options = ReadOptions::new().threads(1).buffer_bytes(1 << 20);
    let streamed = options.stream([large], |chunk| {
        first = Some((chunk.is_last(), chunk.bytes() == data(0, chunk.bytes().len() as u64)));
        chunk.stop();
        Ok(())
    });
    streamed.unwrap();
    assert_eq!(first, Some((false, true)));
}

#[test]
#[cfg_attr(target_pointer_width = "64", ignore = "64 bits can address it")]
fn whole_tensor_that_no_memory_can_hold_is_refused_by_name() {
    let large = safetensors().tensor("large").unwrap();
    assert_eq!((large.len(), large.byte_len()), (usize::MAX, usize::MAX));
    let flat = large
        .reshape(&[2, ROWS / 2 * ROW])
        .and_then(|halves| halves.cast(DType::Int16)?.reshape(large.shape()));
    let errors = [large.bytes().unwrap_err(), tensor_loader::load([&large]).unwrap_err(), flat.unwrap_err()];
    for (error, kind) in
        errors.iter().zip([ErrorKind::OutOfMemory, ErrorKind::OutOfMemory, ErrorKind::Unsupported])
    {
        assert!(error.kind() == kind && error.to_string().contains("\"large\""), "{error}");
    }
}

#[test]
fn npy_is_read_beyond_4_gib() {
    let header = npy_format::Header::new(
        "<u2".parse::<npy_format::TypeStr>().unwrap(),
        &[ROWS, ROW],
        npy_format::Order::C,
    );
    let mut bytes = Vec::new();
    header.unwrap().write(&mut bytes).unwrap();
    check_last_row(&Generated(vec![(bytes, 2 * LEN)]).open().tensors().next().unwrap(), 2 * ROW as u64);
}

#[test]
fn ctranslate2_is_read_beyond_4_gib() {
    let string = |text: &str| [&(text.len() as u16 + 1).to_le_bytes(), text.as_bytes(), b"\0"].concat();
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    // A variable has less than 4 GiB. The type 3 is `int32`.
    let variable = |name| {
        let shape = words(&[ROWS as u32, ROW as u32 / 8, 1]);
        ([string(name), vec![3], shape, vec![3], words(&[(LEN / 2) as u32])].concat(), LEN / 2)
    };
    let start = [words(&[6]), string("Spec"), words(&[1, 3])].concat();
    let weights =
        Generated(vec![(start, 0), variable("a"), variable("b"), variable("c"), (words(&[0]), 0)]).open();
    check_last_row(&weights.tensor("c").unwrap(), ROW as u64 / 2);
}

#[cfg(feature = "gguf")]
#[test]
fn gguf_is_dequantized_beyond_4_gib() {
    const Q8_0: u32 = 8;
    let row_len = ROW as u64 / 32 * 34;
    let numbers =
        |numbers: &[u64]| numbers.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<_>>();
    let table = [
        &numbers(&[1, 0, 1]),
        &b"w\x02\0\0\0"[..],
        &numbers(&[ROW as u64, ROWS as u64]),
        &Q8_0.to_le_bytes(),
    ];
    let mut header = [b"GGUF\x03\0\0\0", &*table.concat(), &numbers(&[0])].concat();
    header.resize(header.len().next_multiple_of(32), 0);
    let blocks = Generated(vec![(header, ROWS as u64 * row_len)]).open().tensor("w").unwrap();
    check_last_row(&blocks, row_len);

    let last = data(ROWS as u64 * row_len - 34, 34);
    let scale = tensor_loader::half::f16::from_le_bytes([last[0], last[1]]).to_f32();
    let values = blocks.dequantized().unwrap().narrow(0, ROWS - 1..).unwrap().narrow(1, ROW - 32..).unwrap();
    assert_eq!(
        values.to_vec::<f32>().unwrap(),
        Vec::from_iter(last[2..].iter().map(|&code| scale * f32::from(code as i8)))
    );
}

#[test]
fn pytorch_views_lie_anywhere_in_a_large_storage() {
    let view = |offset: u64, shape: &[i64], strides: &[i64]| {
        let id =
            tuple(&[text("storage"), global("torch.ByteStorage"), text("0"), text("cpu"), int(LEN as i64)]);
        call(
            "torch._utils._rebuild_tensor",
            &[[id, b"Q".to_vec()].concat(), int(offset as i64), ints(shape), ints(strides)],
        )
    };
    let root = dict(&[
        ("large", view(0, &[ROWS as i64, ROW as i64], &[ROW as i64, 1])),
        ("end", view(LEN - 4, &[4], &[1])),
    ]);
    let magic = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19".to_vec();
    let pickles = [magic, int(1001), dict(&[]), root, tuple(&[text("0")])].map(|root| craft::pickle(&root));
    let weights = Generated(vec![([pickles.concat(), LEN.to_le_bytes().to_vec()].concat(), LEN)]).open();
    check_last_row(&weights.tensor("large").unwrap(), ROW as u64);
    assert_eq!(*weights.tensor("end").unwrap().bytes().unwrap(), data(LEN - 4, 4));
}

#[test]
fn meta_tensor_of_any_size_is_listed_and_counted() {
    let arguments =
        [global("torch.bfloat16"), ints(&[100_000, 300_000]), ints(&[300_000, 1]), b"\x89".to_vec()];
    let root = dict(&[("huge", call("torch._utils._rebuild_meta_tensor_no_storage", &arguments))]);
    let huge = Weights::from_bytes(craft::checkpoint(&root)).unwrap().tensor("huge").unwrap();
    assert_eq!((huge.shape(), huge.byte_len_u64()), (&[100_000, 300_000][..], 60_000_000_000));
}
