//! Reading any variable as `f32`.

use crate::error::reserve;
use crate::input::{InMemory, Input};
use crate::{Awq, Model, Quantization, Result, Variable, kernels};

/// Elements converted at a time: few enough that each further pass over them runs in the cache.
pub(crate) const BLOCK_LEN: usize = 8192;

impl Model<'_> {
    /// The values of the variable or alias `name`, row-major, and their shape.
    ///
    /// A quantized weight is dequantized, and any other variable is converted to `f32`. The shape is the stored
    /// one, except that an AWQ weight unpacks to `[outputs, inputs]`. For `awq`, see
    /// [`quantization`](Self::quantization).
    ///
    /// # Errors
    ///
    /// As for [`quantization`](Self::quantization), and if memory runs out.
    pub fn dequantize(&self, name: &str, awq: Option<Awq>) -> Result<(Vec<f32>, Vec<usize>)> {
        let variable = self.require(name)?;
        let reserve = |len| reserve(len).map_err(|error| error.in_variable(name));
        let quantization = self.quantization(name, awq)?;

        if let Some(Quantization::Awq(packed)) = quantization {
            let [rows, columns] = packed.layout().shape();
            let mut values = reserve(rows * columns)?;
            values.resize(rows * columns, 0.0);
            let (scale, zero) = (packed.scale().data, packed.zero().data);
            packed.layout().dequantize(variable.data, scale, zero, 0..rows, 0..columns, &mut values)?;
            return Ok((values, vec![rows, columns]));
        }

        let source = Values { variable, quantization };
        let mut values = reserve(variable.len())?;
        for start in (0..variable.len()).step_by(BLOCK_LEN) {
            values.resize(variable.len().min(start + BLOCK_LEN), 0.0);
            source.read(&mut InMemory, start, &mut values[start..])?;
        }
        Ok((values, variable.shape.to_vec()))
    }
}

/// The values that a variable stands for. It is not an AWQ weight.
#[derive(Clone, Copy)]
pub(crate) struct Values<'m> {
    pub(crate) variable: &'m Variable<'m>,
    pub(crate) quantization: Option<Quantization<'m>>,
}

impl Values<'_> {
    /// Fills `out` with the values from the flat index `start` on.
    pub(crate) fn read(&self, input: &mut dyn Input, start: usize, out: &mut [f32]) -> Result<()> {
        let (dtype, end) = (self.variable.dtype, start + out.len());
        kernels::widen(dtype, input.bytes(self.variable, start * dtype.size()..end * dtype.size())?, out);
        match self.quantization {
            Some(Quantization::Whole { scale, .. }) => divide(out, scale),
            Some(Quantization::Rows { scale }) if !out.is_empty() => {
                let row_len = self.variable.row_len();
                let (first, rest) = out.split_at_mut(out.len().min(row_len - start % row_len));
                let scales =
                    kernels::elements(input.bytes(scale, start / row_len * 4..end.div_ceil(row_len) * 4)?);
                for (row, scale) in std::iter::once(first).chain(rest.chunks_mut(row_len)).zip(scales) {
                    divide(row, f32::from_le_bytes(*scale));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn divide(values: &mut [f32], scale: f32) {
    values.iter_mut().for_each(|value| *value /= scale);
}
