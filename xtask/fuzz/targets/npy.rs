//! Parses an npy file, and writes its header again.

#![no_main]

use npy_format::{Array, Header, Order};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let parsed = Header::parse(input);
    assert_eq!(parsed.is_ok(), Header::read(input).is_ok());
    let Ok(header) = parsed else { return };

    let mut written = Vec::new();
    header.write(&mut written).expect("a parsed header can be written");
    let again = Header::parse(&written).expect("a written header parses");
    assert_eq!((again.dtype(), again.shape()), (header.dtype(), header.shape()));
    // As by NumPy, a shape that both orders lay out alike is written as row-major.
    let has_one_layout =
        header.element_count() == 0 || header.shape().iter().filter(|&&len| len > 1).count() < 2;
    assert_eq!(again.order(), if has_one_layout { Order::C } else { header.order() });

    let Ok(array) = Array::parse(input) else { return };
    if let Some(len) = header.data_len() {
        assert_eq!(array.data().len(), len);
    }
    let lens = [
        array.values::<bool>().map(|values| values.len()),
        array.values::<i16>().map(|values| values.len()),
        array.values::<f32>().map(|values| values.len()),
        array.values::<f64>().map(|values| values.len()),
    ];
    lens.into_iter().flatten().for_each(|len| assert_eq!(len, header.element_count()));
    // Strings of no bytes can be as many as the shape likes.
    array.strings().into_iter().flatten().take(1000).for_each(drop);
});
