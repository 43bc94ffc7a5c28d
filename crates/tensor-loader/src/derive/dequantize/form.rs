//! What a scheme finds out about a layer, beside its values.

use crate::Result;
use crate::view::{Dims, Grouped, View};

pub(super) struct Layer {
    pub(super) form: Form,
    /// In `float32`.
    pub(super) values: View,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Form {
    pub(super) scheme: String,
    pub(super) bits: usize,
    /// The length of a group along each axis, before any transposition.
    pub(super) group: Dims,
    /// Whether an index says which inputs share a group.
    pub(super) is_scattered: bool,
    /// Whether the model wants as `[inputs, outputs]` what its quantizer took as `[outputs, inputs]`.
    pub(super) is_transposed: bool,
    pub(super) arrangement: Arrangement,
}

/// How the axes of a layer's parts follow those of its values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Arrangement {
    /// In the same order. Along one of them, codes or zero points may share words.
    Rows,
    /// The same, with the inputs first.
    Columns,
    /// As `Rows`, but a row of zero points fills a multiple of so many words, and the scales match that.
    PaddedRows(usize),
    /// In a way that no slice of the parts keeps, such as in tiles.
    Other,
}

/// What a stored tensor is to its layer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Codes,
    Scales,
    GlobalScale,
    ZeroPoints,
    Biases,
    GroupIndex,
    Shape,
    Other,
}

impl Form {
    pub(super) fn new(scheme: impl Into<String>, bits: usize, group: &[usize]) -> Self {
        let (scheme, group, arrangement) = (scheme.into(), group.into(), Arrangement::Rows);
        Self { scheme, bits, group, is_scattered: false, is_transposed: false, arrangement }
    }
}

impl Layer {
    pub(super) fn new(scheme: impl Into<String>, bits: usize, values: Grouped) -> Result<Self> {
        Ok(Self { form: Form::new(scheme, bits, values.group()), values: values.finish()? })
    }

    pub(super) fn arranged(self, arrangement: Arrangement) -> Self {
        Self { form: Form { arrangement, ..self.form }, ..self }
    }

    pub(super) fn transposed(self) -> Result<Self> {
        Ok(Self { form: Form { is_transposed: true, ..self.form }, values: self.values.permute(&[1, 0])? })
    }
}
