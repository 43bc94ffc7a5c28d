//! What an adapter holds for one layer, and the arithmetic of merging it.

use super::settings::Settings;
use crate::Result;
use crate::error::bail;
use crate::view::View;

/// With `r` the rank, `a` is `[r, inputs…]` and `b` is `[outputs, r, 1…]`.
#[derive(Default)]
pub(super) struct Layer {
    a: Option<View>,
    b: Option<View>,
    is_embedding: bool,
    bias: Option<View>,
    /// DoRA's length for the weights of each output.
    magnitudes: Option<View>,
}

impl Layer {
    /// Takes the tensor whose name ends in `lora_` and this suffix.
    pub(super) fn add(&mut self, suffix: &str, view: &View) -> Result<()> {
        self.is_embedding |= suffix.starts_with("embedding_");
        let place = match suffix {
            "A.weight" | "embedding_A" => &mut self.a,
            "B.weight" | "embedding_B" => &mut self.b,
            "B.bias" => &mut self.bias,
            "magnitude_vector" | "magnitude_vector.weight" => &mut self.magnitudes,
            _ => bail!(Unsupported, "lora_{suffix} is no part of a LoRA as PEFT saves it"),
        };
        if !view.dtype().is_float() {
            bail!(WrongType, "lora_{suffix} is {}, not a float", view.dtype());
        }
        if place.replace(view.clone()).is_some() {
            bail!(Malformed, "lora_{suffix} is there in two forms");
        }
        view.require_data()
    }

    pub(super) fn has_bias(&self) -> bool {
        self.bias.is_some()
    }

    /// `b` as `[outputs, r]` and `a` as `[r, inputs]`.
    fn factors(&self) -> Result<[View; 2]> {
        let (Some(a), Some(b)) = (&self.a, &self.b) else {
            bail!(Malformed, "its lora_{} is missing", if self.a.is_none() { "A" } else { "B" });
        };
        match (a.shape(), b.shape()) {
            (&[rank, _, ..], &[outputs, _, ..])
                if a.len() > 0 && b.len() > 0 && b.len() / outputs == rank =>
            {
                Ok([b.reshape(&[outputs, rank])?, a.reshape(&[rank, a.len() / rank])?])
            }
            (a, b) => bail!(Malformed, "its lora_A of shape {a:?} and lora_B of shape {b:?} have no product"),
        }
    }

    /// The base's weight with `share` of this layer's change.
    pub(super) fn weight(&self, base: &View, settings: &Settings, module: &str, share: f64) -> Result<View> {
        let [b, a] = self.factors()?;
        let (outputs, rank, inputs) = (b.shape()[0], b.shape()[1], a.shape()[1]);
        // PEFT records one `fan_in_fan_out` for all layers, so the shapes decide wherever they can.
        let is_transposed = base.shape() == [inputs, outputs]
            && (self.is_embedding || inputs != outputs || settings.fan_in_fan_out);
        let fits = matches!(base.shape(), [rows, rest @ ..] if *rows == outputs && rest.iter().product::<usize>() == inputs);
        let (matrix, left, right) = if is_transposed {
            (base.clone(), a.permute(&[1, 0])?, b.permute(&[1, 0])?)
        } else if fits && !self.is_embedding {
            (base.reshape(&[outputs, inputs])?, b, a)
        } else {
            let shape = base.shape();
            bail!(
                InvalidArgument,
                "it has {inputs} inputs and {outputs} outputs, but the base's weight has shape {shape:?}"
            );
        };
        let scale = settings.scale(module, rank);
        let merged = match &self.magnitudes {
            None if settings.is_dora => {
                bail!(Malformed, "use_dora is set, but its lora_magnitude_vector is missing")
            }
            None => matrix.plus_product((share * scale) as f32, &left, &right)?,
            Some(magnitudes) if magnitudes.len() != outputs => {
                bail!(Malformed, "it has {outputs} outputs, but {} magnitudes", magnitudes.len())
            }
            Some(magnitudes) => {
                let direction = matrix.plus_product(scale as f32, &left, &right)?;
                let whole = direction.normalized(usize::from(is_transposed), magnitudes)?;
                let blend = [(&matrix, (1.0 - share) as f32), (&whole, share as f32)];
                if share == 1.0 { whole } else { View::weighted_sum(matrix.shape(), blend, 1.0)? }
            }
        };
        merged.reshape(base.shape())
    }

    /// The base's bias with `share` of this layer's change.
    pub(super) fn bias(&self, base: &View, settings: &Settings, module: &str, share: f64) -> Result<View> {
        let Some(bias) = self.bias.as_ref().filter(|bias| bias.shape() == base.shape()) else {
            bail!(
                InvalidArgument,
                "its lora_B.bias does not fit the base's bias of shape {:?}",
                base.shape()
            );
        };
        let scale = settings.scale(module, self.factors()?[0].shape()[1]);
        View::weighted_sum(base.shape(), [(base, 1.0), (bias, (share * scale) as f32)], 1.0)
    }
}
