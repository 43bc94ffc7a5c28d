//! Parses a GGUF file whole and from a prefix, dequantizes its tensors, and writes its header again.

#![no_main]

use gguf_format::{Decoder, ErrorKind, Header, Writer};

/// The header that the writer makes of all that it can, and the length of its file.
fn rewritten(header: &Header<'_>) -> (Vec<u8>, u64) {
    let mut writer = Writer::new(header.byte_order());
    for &(key, value) in header.metadata() {
        writer.add_metadata(key, value).expect("a key that was read can be written");
    }
    for tensor in header.tensors() {
        if let Some(tensor_type) = tensor.tensor_type() {
            writer.add_tensor(tensor.name(), tensor_type, tensor.shape()).expect("a read tensor is valid");
        }
    }
    let layout = writer.finish().expect("the tensors are small");
    (layout.header().to_vec(), layout.file_len())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (parsed, half) = (Header::parse(input), input.len() / 2);
    match Header::parse_prefix(&input[..half], input.len() as u64).map_err(|error| error.kind()) {
        Err(ErrorKind::NeedMore(least)) => assert!((half + 1..=input.len()).contains(&(least as usize))),
        other => assert_eq!(other.err(), parsed.as_ref().err().map(|error| error.kind())),
    }
    let Ok(header) = parsed else { return };

    let _ = header.split();
    for tensor in header.tensors() {
        let Some(tensor_type) = tensor.tensor_type() else { continue };
        let data = tensor.data(input).expect("a listed tensor lies within the file");
        if let Ok(decoder) = Decoder::new(tensor_type, header.byte_order()) {
            let mut values = vec![0.0; tensor.shape().iter().product::<u64>() as usize];
            decoder.decode(data, &mut values).expect("the shape fits the data");
        }
    }
    let (written, file_len) = rewritten(&header);
    let again = Header::parse_prefix(&written, file_len).expect("a written header parses");
    assert!(rewritten(&again).0 == written);
});
