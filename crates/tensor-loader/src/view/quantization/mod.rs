//! How a tensor that knows its own quantization turns into real values.

#[cfg_attr(not(feature = "onnx"), allow(dead_code))]
mod boxes;
mod rearranged;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use self::boxes::Boxes;
#[cfg(feature = "onnx")]
pub(crate) use self::boxes::PackedRows;
use self::rearranged::Rearranged;
use super::{Awq, Blocks, Dims, Grouped, View, WHOLE};
use crate::error::{bail, error};
use crate::offsets::FileRange;
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) enum Quantization {
    Linear(Linear),
    Awq {
        layout: Awq,
        value_shape: [usize; 2],
        scale: View,
        zero: View,
    },
    #[cfg_attr(not(feature = "gguf"), allow(dead_code))]
    Blocks(Blocks),
    Boxes(Box<Boxes>),
    /// The codes of a layer whose other parts are tensors of their own.
    Layer(Arc<StoredLayer>),
    Rearranged(Rearranged),
    /// The integers can be read, but what they mean is not known, for this reason.
    Unknown(Error),
}

pub(crate) struct StoredLayer {
    pub(crate) scheme: String,
    pub(crate) values: View,
    /// Whether each code lies where its value does.
    pub(crate) is_elementwise: bool,
    pub(crate) parts: Vec<LayerPart>,
    /// What follows their common stem in the names of the codes and of each part. Readers find them by that.
    pub(crate) endings: Vec<String>,
}

pub(crate) struct LayerPart {
    /// Its name and its position in the model as that was opened.
    pub(crate) name: String,
    pub(crate) position: u32,
    pub(crate) view: View,
}

/// `(q - zero) * scale`, or without a zero point `q / scale`.
#[derive(Clone)]
pub(crate) struct Linear {
    scheme: &'static str,
    /// The parameters are vectors along this axis, or without one they are single numbers.
    axis: Option<usize>,
    scale: View,
    zero: Option<View>,
}

impl View {
    /// The bytes that its elements are stored in, which are fewer than its own if they are packed.
    pub(crate) fn stored_bytes(&self) -> Result<u64> {
        if self.as_stored().is_some() {
            return Ok(self.byte_len_u64());
        }
        let mut total = 0u64;
        self.inputs(&self.whole(), &mut |_, run| total = total.saturating_add(run.size()))?;
        Ok(total)
    }
}

impl Linear {
    fn group(&self, rank: usize) -> Dims {
        (0..rank).map(|axis| if Some(axis) == self.axis { 1 } else { WHOLE }).collect()
    }

    fn apply(&self, integers: &View) -> Result<View> {
        let group = self.group(integers.shape().len());
        let grid = Grouped::grid(integers.shape(), &group);
        let scaled = Grouped::new(integers.clone(), self.scale.reshape(&grid)?, &group);
        match &self.zero {
            Some(zero) => scaled.zero(Some(zero.reshape(&grid)?)).finish(),
            None => scaled.dividing().finish(),
        }
    }
}

impl Quantization {
    pub(crate) fn linear(
        scheme: &'static str,
        shape: &[usize],
        axis: Option<usize>,
        scale: View,
        zero: Option<View>,
    ) -> Result<Self> {
        let Some(&channels) = axis.map_or(Some(&1), |axis| shape.get(axis)) else {
            bail!(Malformed, "the quantization axis is out of range for shape {shape:?}");
        };
        for parameter in [&scale].into_iter().chain(&zero) {
            if parameter.shape() != [channels] {
                bail!(Malformed, "{channels} channels do not match scales of shape {:?}", parameter.shape());
            }
        }
        Ok(Self::Linear(Linear { scheme, axis, scale, zero }))
    }

    pub(crate) fn scheme(&self) -> &str {
        match self {
            Self::Linear(linear) => linear.scheme,
            Self::Awq { .. } => Awq::SCHEME,
            Self::Blocks(blocks) => blocks.block().name,
            Self::Boxes(boxes) => boxes.scheme,
            Self::Layer(layer) => &layer.scheme,
            Self::Rearranged(_) => "rearranged",
            Self::Unknown(_) => "unknown",
        }
    }

    /// The shape of the values, unless it is that of the integers.
    pub(crate) fn value_shape(&self) -> Option<&[usize]> {
        match self {
            Self::Linear(_) | Self::Unknown(_) => None,
            Self::Awq { value_shape, .. } => Some(value_shape),
            Self::Blocks(blocks) => Some(blocks.value_shape()),
            Self::Boxes(boxes) => boxes.rows.as_ref().map(|rows| &*rows.value_shape),
            Self::Layer(layer) => Some(layer.values.shape()),
            Self::Rearranged(rearranged) => Some(rearranged.values.shape()),
        }
    }

    /// The width of a code, unless it is that of the stored integers.
    pub(crate) fn bits(&self) -> Option<usize> {
        match self {
            Self::Awq { .. } => Some(4),
            Self::Boxes(boxes) => Some(boxes.bits),
            Self::Blocks(blocks) => {
                blocks.block().name.chars().find_map(|c| c.to_digit(10)).map(|bits| bits as usize)
            }
            _ => None,
        }
    }

    /// The length of a group along each of the `rank` axes of the values.
    pub(crate) fn group(&self, rank: usize) -> Dims {
        let along_rows = |len| (0..rank).map(|axis| if axis + 1 == rank { len } else { 1 }).collect();
        match self {
            Self::Linear(linear) => linear.group(rank),
            Self::Awq { layout, .. } => along_rows(layout.group_size),
            Self::Blocks(blocks) => along_rows(blocks.block().values),
            Self::Boxes(boxes) => boxes.value_group(),
            Self::Layer(_) | Self::Rearranged(_) | Self::Unknown(_) => along_rows(1),
        }
    }

    /// The scales and zero points, by name.
    pub(crate) fn parts(&self) -> Vec<(&'static str, View)> {
        let (scale, zero) = match self {
            Self::Linear(linear) => (Some(&linear.scale), linear.zero.as_ref()),
            Self::Awq { scale, zero, .. } => (Some(scale), Some(zero)),
            Self::Blocks(blocks) => (blocks.scale.as_deref(), blocks.input_scale.as_deref()),
            Self::Boxes(boxes) => (Some(&boxes.scale), Some(&boxes.zero)),
            Self::Layer(_) | Self::Rearranged(_) | Self::Unknown(_) => (None, None),
        };
        [("scale", scale), (if matches!(self, Self::Blocks(_)) { "input_scale" } else { "zero_point" }, zero)]
            .into_iter()
            .filter_map(|(name, part)| Some((name, part?.clone())))
            .collect()
    }

    /// The same, with `change` applied to each parameter.
    pub(crate) fn map(&self, change: impl Fn(&View) -> Result<View>) -> Result<Self> {
        let mut changed = self.clone();
        let (scale, zero) = match &mut changed {
            Self::Linear(linear) => (Some(&mut linear.scale), linear.zero.as_mut()),
            Self::Awq { scale, zero, .. } => (Some(scale), Some(zero)),
            Self::Rearranged(rearranged) => (Some(&mut rearranged.values), None),
            Self::Blocks(blocks) => (blocks.scale.as_deref_mut(), blocks.input_scale.as_deref_mut()),
            Self::Boxes(boxes) => (Some(&mut boxes.scale), Some(&mut boxes.zero)),
            Self::Layer(_) | Self::Unknown(_) => (None, None),
        };
        for part in scale.into_iter().chain(zero) {
            *part = change(part)?;
        }
        Ok(changed)
    }

    pub(crate) fn narrow(&self, axis: usize, range: &Range<usize>) -> Result<Self> {
        match self {
            Self::Linear(linear) if linear.axis == Some(axis) => {
                self.map(|part| part.narrow(0, range.clone()))
            }
            Self::Blocks(blocks) => blocks.narrow(axis, range).map(Self::Blocks),
            Self::Boxes(boxes) => {
                Ok(boxes.narrow(axis, range).map_or_else(Self::Unknown, |boxes| Self::Boxes(boxes.into())))
            }
            Self::Rearranged(rearranged) => {
                Ok(rearranged.narrow(axis, range).map_or_else(Self::Unknown, Self::Rearranged))
            }
            Self::Layer(layer) if layer.is_elementwise => {
                Ok(Self::Rearranged(Rearranged::elementwise(layer.values.narrow(axis, range.clone())?)))
            }
            _ => Ok(self.unless_packed()),
        }
    }

    /// What is left after the integers were narrowed or cast, which packed words do not survive.
    pub(crate) fn unless_packed(&self) -> Self {
        match self {
            Self::Linear(_) | Self::Rearranged(_) | Self::Unknown(_) => self.clone(),
            Self::Layer(layer) if layer.is_elementwise => {
                Self::Rearranged(Rearranged::elementwise(layer.values.clone()))
            }
            Self::Boxes(boxes) if boxes.rows.is_none() => self.clone(),
            Self::Awq { .. } | Self::Boxes(_) | Self::Layer(_) => {
                Self::Unknown(error!(Unsupported, "dequantize packed codes before narrowing or casting them"))
            }
            Self::Blocks(_) => Self::Unknown(error!(Unsupported, "dequantize blocks before casting them")),
        }
    }

    /// The `float32` values of `integers`.
    pub(crate) fn apply(&self, integers: &View) -> Result<View> {
        match self {
            Self::Linear(linear) => linear.apply(integers),
            Self::Awq { layout, scale, zero, .. } => layout.values(integers, scale, zero),
            Self::Blocks(blocks) => blocks.apply(integers),
            Self::Boxes(boxes) => boxes.apply(integers),
            Self::Layer(layer) => Ok(layer.values.clone()),
            Self::Rearranged(rearranged) => Ok(rearranged.values.clone()),
            Self::Unknown(reason) => Err(reason.clone()),
        }
    }
}
