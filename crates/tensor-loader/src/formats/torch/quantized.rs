use pickle_vm::{Items, Value};

use super::rebuild::{Rebuild, arguments};
use crate::Result;
use crate::catalog::Array;
use crate::error::{bail, error};
use crate::formats::python::scalars::size;
use crate::view::{Quantization, View};

fn number(value: Value<'_>) -> Result<f64> {
    value
        .as_f64()
        .or(value.as_i64().map(|integer| integer as f64))
        .ok_or_else(|| error!(Malformed, "a scale or zero point is not a number"))
}

impl<'p> Rebuild<'_, '_, 'p> {
    /// `(storage, offset, shape, strides, (scheme, scale, zero point[, axis]), …)`.
    pub(super) fn quantized(&mut self, given: &Items<'p>, depth: usize) -> Result<Array> {
        let view = self.strided(given, None, None)?;
        let Some(quantizer) = arguments::<5>(given)?[4].as_sequence() else {
            bail!(Malformed, "the quantizer is not a tuple")
        };
        let [scheme, scale, zero] = arguments(&quantizer)?;
        let context = self.walker.builder.context.clone();
        let quantization = match scheme.as_global().map(|scheme| scheme.name()) {
            Some("per_tensor_affine") => {
                // PyTorch rounds this scale to `f32` before it multiplies.
                let scale = View::of_values(&context, vec![number(scale)? as f32])?;
                let zero = View::of_values(&context, vec![number(zero)? as i64])?;
                Quantization::linear("per_tensor_affine", view.shape(), None, scale, Some(zero))?
            }
            Some("per_channel_affine" | "per_channel_affine_float_qparams") => {
                let axis = size(arguments::<4>(&quantizer)?[3], "the quantization axis")?;
                let (scale, zero) = (self.per_channel(scale, depth)?, self.per_channel(zero, depth)?);
                Quantization::linear("per_channel_affine", view.shape(), Some(axis), scale, Some(zero))?
            }
            _ => Quantization::Unknown(error!(Unsupported, "its quantization scheme is not supported")),
        };
        Ok(Array::quantized(view, Some(quantization)))
    }

    /// A tensor, or in older files a list.
    fn per_channel(&mut self, parameter: Value<'p>, depth: usize) -> Result<View> {
        let Some(list) = parameter.as_sequence() else { return self.plain(parameter, depth) };
        self.walker.builder.charge(list.len(), 0)?;
        View::of_values(&self.walker.builder.context, list.map(number).collect::<Result<_>>()?)
    }
}
