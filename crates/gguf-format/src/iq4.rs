//! The levels of `IQ4_NL` and `IQ4_XS`, which decoders and encoders share. They are data from ggml, under the
//! notice that heads `decode/tables.rs`.

pub(crate) const IQ4_LEVELS: [i8; 16] =
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
