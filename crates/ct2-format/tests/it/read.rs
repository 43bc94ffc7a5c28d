use std::io::{self, Cursor, Read, Seek, SeekFrom};

use ct2_format::{DType, ErrorKind, Model, Quantization, is_model};

use crate::support::*;

#[test]
fn every_version_reads_with_its_own_layout() {
    for version in 1..=6 {
        let (code, count) = if version < 4 { (4, 2) } else { (FLOAT32, 8) };
        let bytes = file(version, &[entry("größe", &[1, 2], code, count, &floats(&[1.5, -2.0]))], &[]);
        let model = Model::parse(&bytes).unwrap();
        let header = if version == 1 { ("", 1) } else { ("TestSpec", 3) };
        assert_eq!((model.version(), (model.spec(), model.revision())), (version, header));

        let variable = model.get("größe").unwrap();
        assert_eq!((variable.dtype(), variable.shape()), (DType::Float32, &[1, 2][..]));
        assert_eq!(variable.to_vec::<f32>().unwrap(), [1.5, -2.0]);
        assert!(std::ptr::eq(variable.data(), &bytes[variable.offset() as usize..][..8]));
        assert_error(variable.to_vec::<i32>(), ErrorKind::InvalidArgument, "float32, not int32");
    }
}

#[test]
fn detection_accepts_any_version_and_no_other_format() {
    let variables = [entry("a", &[1], 1, 1, &[7])];
    assert!([1, 2, 6, 7, 127].iter().all(|&version| is_model(&file(version, &variables, &[]))));
    assert!([0, 128].iter().all(|&version| !is_model(&file(version, &variables, &[]))));
    assert!(!is_model(&file(1, &[entry("a", &[1], 3, 1, &[7; 3])], &[])));
    for other in [
        &b""[..],
        b"\x02\0\0\0\0\0\0\0{}",
        b"\x80\x02}q\x00.",
        b"\x06\0\0\0\x03\0a\n\0",
        b"\x06\0\0\0\x01\0\0",
    ] {
        assert!(!is_model(other), "{other:?}");
    }
}

#[test]
fn repeated_names_are_all_listed_and_the_first_is_found() {
    let variables =
        [variable("a", &[], INT8, &[1]), variable("a", &[], INT8, &[2]), variable("b", &[], INT8, &[3])];
    let bytes = file(6, &variables, &[("a", "b")]);
    let model = Model::parse(&bytes).unwrap();
    assert_eq!(model.variables().iter().map(|variable| variable.data()[0]).collect::<Vec<_>>(), [1, 2, 3]);
    assert_eq!(model.aliases().next().unwrap().variable().name(), "b");
    assert_eq!(model.get("a").unwrap().data(), [1]);
}

#[test]
fn long_chain_of_aliases_reaches_the_variable_and_its_scale() {
    let names: Vec<_> = (0..=50_000).map(|index| index.to_string()).collect();
    let aliases: Vec<_> = names.windows(2).map(|pair| (&*pair[1], &*pair[0])).collect();
    let variables = [variable("0", &[1, 1], INT8, &[6]), variable("0_scale", &[1], FLOAT32, &floats(&[2.0]))];
    let bytes = file(6, &variables, &aliases);
    let model = Model::parse(&bytes).unwrap();
    let last = model.aliases().last().unwrap();
    assert_eq!((last.name(), last.target(), last.variable().name()), ("50000", "49999", "0"));
    assert_eq!(model.dequantize("50000", None).unwrap().0, [3.0]);
}

#[test]
fn trailing_bytes_are_reported() {
    let bytes = [file(5, &[], &[]), b"rest".to_vec()].concat();
    assert_eq!(Model::parse(&bytes).unwrap().trailing_bytes(), b"rest");
}

#[test]
fn streamed_headers_need_nothing_from_the_slice() {
    let bytes = fixture("seq2seq-int16.bin");
    let blank = vec![0; bytes.len()];
    let mut stream = Cursor::new(&bytes);
    stream.set_position(9);
    let (streamed, sliced) = (Model::parse_with(&blank, stream).unwrap(), Model::parse(&bytes).unwrap());
    assert_eq!(format!("{:?}", streamed.variables()), format!("{:?}", sliced.variables()));
    assert_eq!(streamed.aliases().len(), sliced.aliases().len());
    let scale = |model: &Model<'_>| match model.quantization("decoder/embeddings/weight", None) {
        Ok(Some(Quantization::Whole { scale, .. })) => scale,
        other => panic!("{other:?}"),
    };
    assert_eq!(scale(&streamed), scale(&sliced));
}

#[test]
fn streaming_skips_the_data() {
    struct Counting<'a>(Cursor<&'a [u8]>, usize);
    impl Read for Counting<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(buffer).inspect(|len| self.1 += len)
        }
    }
    impl Seek for Counting<'_> {
        fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
            self.0.seek(position)
        }
    }
    let bytes = file(6, &["a", "b"].map(|name| variable(name, &[1 << 20], INT8, &vec![0; 1 << 20])), &[]);
    let mut stream = Counting(Cursor::new(&bytes), 0);
    assert_eq!(Model::parse_with(&bytes, &mut stream).unwrap().variables().len(), 2);
    assert!(stream.1 < 8192, "{} bytes were read", stream.1);
}

#[test]
fn stream_that_ends_early_is_an_io_error() {
    let bytes = file(6, &[], &[]);
    let result = Model::parse_with(&bytes, Cursor::new(&bytes[..10]));
    assert_error(result, ErrorKind::Io(io::ErrorKind::UnexpectedEof), "cannot read");
}
