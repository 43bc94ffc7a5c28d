//! Single values.

/// A leaf of a tree that is no array.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Scalar {
    None,
    Bool(bool),
    /// Holds any `i64` and any `u64`.
    Int(i128),
    Float(f64),
    /// The real and the imaginary part.
    Complex(f64, f64),
    Str(String),
    Bytes(Vec<u8>),
}
