//! Finding out how a variable is quantized.

use crate::model::Companion;
use crate::{Awq, AwqWeight, DType, Error, ErrorKind, Model, Result, Variable};

/// What the engine divides an `int16` weight by when the file holds no scale, as in version 1.
const IMPLIED_INT16_SCALE: f32 = 1000.0;

/// How the integers of a weight stand for its values. Types and shapes have been checked.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Quantization<'m> {
    /// `value = integer / scale[i]`, where `i` is the index along the first axis at any rank. Used for `int8`.
    Rows {
        /// A `float32` vector as long as the weight's first axis.
        scale: &'m Variable<'m>,
    },
    /// `value = integer / scale` throughout. Used for `int16`.
    Whole {
        /// The divisor.
        scale: f32,
        /// The variable that holds it. Version 1 has none, and implies its scale.
        variable: Option<&'m Variable<'m>>,
    },
    /// 4-bit values packed into `int32`, with a scale and a zero point for each group.
    Awq(AwqWeight<'m>),
}

impl Model<'_> {
    /// How the variable or alias `name` dequantizes, or `None` if it is not quantized. Reads no tensor data.
    ///
    /// Only the model's `config.json` tells the layout of AWQ weights: pass [`Awq::from_config`] of it, or `None`
    /// if there is no such file.
    ///
    /// # Errors
    ///
    /// If there is no such name, if the scale or the zero points do not fit the weight, if it is an AWQ weight
    /// and `awq` is `None`, or if it is one of Drama3's FP8 weights.
    pub fn quantization(&self, name: &str, awq: Option<Awq>) -> Result<Option<Quantization<'_>>> {
        let weight = self.require(name)?;
        if weight.dtype.is_float() || weight.shape.is_empty() {
            return Ok(None);
        }
        let quantization = match (weight.dtype, self.companion(name, Companion::Scale)) {
            (DType::Int16, None) if self.is_weight(weight) => {
                Ok(Quantization::Whole { scale: IMPLIED_INT16_SCALE, variable: None })
            }
            // Drama3 stores 8-bit floats under this type. Read as integers, they would be nonsense.
            (DType::Int8, None) if self.get(&[name, "_scale_inv"].concat()).is_some() => {
                Err(Error::new(ErrorKind::Unsupported, "block-scaled FP8 weights cannot be dequantized"))
            }
            (_, None) => return Ok(None),
            (DType::Int32, Some(scale)) => packed(weight, scale, self.companion(name, Companion::Zero), awq),
            (_, Some(scale)) => scaled(weight, scale),
        };
        quantization.map(Some).map_err(|error| error.in_variable(name))
    }

    /// Whether this is the weight of a linear, embedding or convolution layer, which the converter quantizes.
    pub(crate) fn is_weight(&self, variable: &Variable<'_>) -> bool {
        // Version 1 has TensorFlow's names.
        let leaves: &[&str] =
            if self.version() == 1 { &["weight", "kernel:0", "w_embs:0"] } else { &["weight"] };
        let is_leaf = |leaf: &&str| {
            variable.name.strip_suffix(leaf).is_some_and(|scope| scope.is_empty() || scope.ends_with('/'))
        };
        variable.shape.len() >= 2 && leaves.iter().any(is_leaf)
    }
}

fn scaled<'m>(weight: &Variable<'_>, scale: &'m Variable<'m>) -> Result<Quantization<'m>> {
    if let Some(value) = scale.scalar {
        return Ok(Quantization::Whole { scale: value, variable: Some(scale) });
    }
    let rows = &weight.shape[..1];
    if scale.dtype == DType::Float32 && scale.shape() == rows {
        return Ok(Quantization::Rows { scale });
    }
    let message = format!(
        "its scale is {} of shape {:?}, not float32 of shape {rows:?} or []",
        scale.dtype, scale.shape
    );
    Err(Error::new(ErrorKind::Quantization, message))
}

fn packed<'m>(
    weight: &'m Variable<'m>,
    scale: &'m Variable<'m>,
    zero: Option<&'m Variable<'m>>,
    awq: Option<Awq>,
) -> Result<Quantization<'m>> {
    let Some(zero) = zero else {
        return Err(Error::new(
            ErrorKind::Quantization,
            "it is int32 with a scale, but has no AWQ zero points",
        ));
    };
    let Some(awq) = awq else {
        let message = "it is an AWQ weight, which needs the quantization settings of the model's config.json";
        return Err(Error::new(ErrorKind::Config, message));
    };
    AwqWeight::new(awq, weight, scale, zero).map(Quantization::Awq)
}
