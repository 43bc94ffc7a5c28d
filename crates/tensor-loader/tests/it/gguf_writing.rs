//! Writing GGUF. What the `gguf` package wrote is the measure.

use std::fs;

use gguf_format::{Array, ByteOrder, Header, TensorType, Value as Typed, ValueType};
use tensor_loader::{DType, ErrorKind, SaveFormat, SaveOptions, Tensor, Value, Weights};

use crate::gguf_reading::{FILES, copy_of_parts, crafted, part};
use crate::{contents, fixture, open};

fn gguf() -> SaveOptions {
    SaveOptions::new().format(SaveFormat::Gguf)
}

/// The settings of `source` with just this tensor.
fn only(source: &Weights, tensor: &Tensor) -> Weights {
    source.filtered(|_| false).unwrap().with_tensors([tensor]).unwrap()
}

/// The file, and its notices as one text.
fn written(options: &SaveOptions, model: &Weights) -> (Vec<u8>, String) {
    let mut file = Vec::new();
    let notices = options.plan_model_stream(model).unwrap().write(&mut file).unwrap();
    (file, notices.iter().filter(|notice| !notice.is_routine()).map(|notice| format!("{notice}\n")).collect())
}

#[test]
fn file_is_copied_byte_for_byte_also_by_way_of_parts() {
    for name in FILES {
        let (original, folder) = (fs::read(fixture("gguf").join(name)).unwrap(), crate::scratch());
        let source = open(&format!("gguf/{name}"));
        assert!(written(&gguf(), &source).0 == original, "{name}");

        let plan = gguf().max_shard_size(100).plan_model(folder.path().join("m.gguf"), &source).unwrap();
        let parts = plan.save().map(|_| plan.files()).unwrap();
        assert!(parts.len() > 1 && folder.path().read_dir().unwrap().count() == parts.len(), "{parts:?}");
        let split = Weights::open(folder.path()).unwrap();
        assert!(written(&gguf(), &split).0 == original, "{name}");
    }
}

#[test]
fn parts_are_those_of_the_gguf_package() {
    let (source, folder) = (open("gguf/split"), crate::scratch());
    gguf().max_shard_size(610).save_model(folder.path().join("tiny.gguf"), &source).unwrap();
    for name in (1..=3).map(part) {
        let [ours, theirs] =
            [folder.path(), &fixture("gguf/split")].map(|home| fs::read(home.join(&name)).unwrap());
        assert!(ours == theirs, "{name}");
    }
}

#[test]
fn model_is_merged_beside_its_parts_and_split_beside_its_file() {
    let folder = copy_of_parts();
    let (whole, count) = (folder.path().join("tiny.gguf"), || folder.path().read_dir().unwrap().count());
    let parts = Weights::open(folder.path().join(part(2))).unwrap();
    gguf().save_model(&whole, &parts).unwrap();
    let merged = Weights::open(&whole).unwrap();
    assert_eq!((contents(&merged), count()), (contents(&parts), 4));
    assert_eq!(merged.metadata().get("split.count"), None);

    // The earlier parts go, as any model does that is replaced. Windows deletes none that is mapped.
    drop(parts);
    gguf().max_shard_size(1100).overwrite(true).save_model(&whole, &merged).unwrap();
    assert!(whole.exists() && count() == 3);
}

#[test]
fn renamed_and_narrowed_blocks_keep_their_type() {
    let source = open("gguf/blocks.gguf");
    let half = source.tensor("Q6_K").unwrap().narrow(1, 210..).unwrap().with_name("half");
    let (file, notices) = written(&gguf(), &only(&source, &half));
    let read = Weights::from_bytes(file).unwrap().tensor("half").unwrap();
    assert_eq!((read.scheme(), read.value_shape(), &*notices), (Some("Q6_K"), &[3, 256][..], ""));
    assert_eq!(read.bytes().unwrap(), half.bytes().unwrap());

    let big = open("gguf/big-endian.gguf").tensor("Q4_0").unwrap();
    for unfit in [half.transpose(0, 1).unwrap(), big] {
        assert!(gguf().plan_model_stream(&only(&source, &unfit)).is_err());
    }
}

#[test]
fn given_metadata_takes_the_type_of_what_it_replaces() {
    let source = open("gguf/plain.gguf");
    let list = |items: [i64; 2]| Value::List(items.map(Value::Int).into());
    let (shorts, ints) = ([1_i16.into(), 2_i16.into()], [1_i32.into(), 2_i32.into()]);
    let cases = [
        ("scalar.uint64", Value::Int(7), Typed::U64(7)),
        ("scalar.uint8", Value::Int(300), Typed::U32(300)),
        ("scalar.float32", Value::Float(0.1), Typed::F32(0.1)),
        ("array.int16", list([1, 2]), Array::new(ValueType::I16, &shorts).unwrap().into()),
        ("new.count", Value::Int(7), Typed::U32(7)),
        ("new.negative", Value::Int(-1 << 40), Typed::I64(-1 << 40)),
        ("new.huge", Value::BigInt(u64::MAX.to_string()), Typed::U64(u64::MAX)),
        ("new.short", Value::Float(0.5), Typed::F32(0.5)),
        ("new.long", Value::Float(0.1), Typed::F64(0.1)),
        ("new.list", list([1, 2]), Array::new(ValueType::I32, &ints).unwrap().into()),
    ];
    let options = cases.iter().fold(gguf(), |options, (key, value, _)| options.metadata(key, value.clone()));
    let (file, _) = written(&options, &source);
    let header = Header::parse(&file).unwrap();
    cases.into_iter().for_each(|(key, _, typed)| assert_eq!(header.get(key), Some(typed), "{key}"));
    assert!(!SaveFormat::Gguf.holds_metadata(&Value::None));
}

#[test]
fn dequantized_model_keeps_in_float32_what_llama_cpp_needs_so() {
    let file = crafted(ByteOrder::Little, |writer| {
        writer.add_metadata("general.architecture", "llama")?;
        writer.add_metadata("general.file_type", 7_u32)?;
        writer.add_tensor("blk.0.attn_q.weight", TensorType::Q8_0, &[2, 32])?;
        writer.add_tensor("blk.0.attn_q.bias", TensorType::F32, &[2])?;
        writer.add_tensor("blk.0.ffn_gate_inp.weight", TensorType::F32, &[2, 2])
    });
    let real = Weights::from_bytes(file).unwrap().dequantized().unwrap();
    let (file, notices) = written(&gguf().dtype(DType::BFloat16), &real);
    let header = Header::parse(&file).unwrap();
    let types: Vec<_> = header.tensors().iter().map(|tensor| tensor.tensor_type().unwrap().name()).collect();
    assert_eq!((types, header.get("general.file_type")), (vec!["BF16", "F32", "F32"], Some(Typed::U32(32))));
    assert!(notices.starts_with("not cast") && notices.lines().count() == 1, "{notices}");
}

#[test]
fn other_source_gives_a_container_of_plain_tensors_and_says_so() {
    let weight = Tensor::from_slice("w", &[1.5_f32, -2.0, 3.0, 4.0, 5.0, 6.0], &[3, 2]).unwrap();
    let mut checkpoint = Vec::new();
    let options = SaveOptions::default().format(SaveFormat::PyTorch).metadata("epoch", Value::Int(3));
    let options = options.metadata("split.count", Value::Int(2)).metadata("general.alignment", Value::Int(3));
    options.write(&mut checkpoint, [weight.clone(), weight.with_name(&"n".repeat(64))]).unwrap();
    let source = Weights::from_bytes(checkpoint).unwrap();

    let (file, notices) = written(&gguf(), &source);
    for words in ["only a container", "over 63 bytes", "left behind: \"split.count\", \"general.alignment\""]
    {
        assert!(notices.contains(words), "{notices}");
    }
    let read = Weights::from_bytes(file).unwrap();
    assert_eq!((contents(&read), read.tensor("w").unwrap().shape()), (contents(&source), &[3, 2][..]));
    assert!(read.metadata().iter().eq([("epoch", &Value::Int(3))]));

    let bytes = Tensor::from_slice("bytes", &[1_u8], &[1]).unwrap();
    assert_eq!(gguf().plan_stream([bytes]).unwrap_err().kind(), ErrorKind::WrongType);
}
