//! How a view of integers turns into real values.

use std::ops::Range;

use super::cast::FUSED_BLOCK;
use super::{Identity, Recipe, Tag, View, Visit, window};
use crate::error::{bail, error};
use crate::source::Fetched;
use crate::{DType, Error, Result, kernels};

#[derive(Clone)]
pub(crate) enum Quantization {
    Linear(Linear),
    #[cfg(feature = "ctranslate2")]
    Awq {
        layout: ct2_format::AwqLayout,
        scale: View,
        zero: View,
    },
    /// The integers can be read, but what they mean is not known, for this reason.
    Unknown(Error),
}

/// `(q - zero) * scale`, or without a zero point `q / scale`.
#[derive(Clone)]
pub(crate) struct Linear {
    /// The parameters are vectors along this axis, or without one they are single numbers.
    axis: Option<usize>,
    scale: View,
    zero: Option<View>,
}

impl Quantization {
    pub(crate) fn linear(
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
        Ok(Self::Linear(Linear { axis, scale, zero }))
    }

    /// The scales and zero points, by name.
    pub(crate) fn parts(&self) -> Vec<(&'static str, View)> {
        let (scale, zero) = match self {
            Self::Linear(linear) => (Some(&linear.scale), linear.zero.as_ref()),
            #[cfg(feature = "ctranslate2")]
            Self::Awq { scale, zero, .. } => (Some(scale), Some(zero)),
            Self::Unknown(_) => (None, None),
        };
        [("scale", scale), ("zero_point", zero)]
            .into_iter()
            .filter_map(|(name, part)| Some((name, part?.clone())))
            .collect()
    }

    /// The same, with `change` applied to each parameter.
    pub(crate) fn map(&self, change: impl Fn(&View) -> Result<View>) -> Result<Self> {
        Ok(match self {
            Self::Linear(Linear { axis, scale, zero }) => Self::Linear(Linear {
                axis: *axis,
                scale: change(scale)?,
                zero: zero.as_ref().map(&change).transpose()?,
            }),
            #[cfg(feature = "ctranslate2")]
            Self::Awq { layout, scale, zero } => {
                Self::Awq { layout: *layout, scale: change(scale)?, zero: change(zero)? }
            }
            Self::Unknown(_) => self.clone(),
        })
    }

    pub(crate) fn narrow(&self, axis: usize, range: &Range<usize>) -> Result<Self> {
        match self {
            Self::Linear(linear) if linear.axis == Some(axis) => {
                self.map(|part| part.narrow(0, range.clone()))
            }
            _ => Ok(self.unless_packed()),
        }
    }

    /// What is left after the integers were narrowed or cast, which packed words do not survive.
    pub(crate) fn unless_packed(&self) -> Self {
        match self {
            Self::Linear(_) | Self::Unknown(_) => self.clone(),
            #[cfg(feature = "ctranslate2")]
            Self::Awq { .. } => {
                Self::Unknown(error!(Unsupported, "dequantize an AWQ weight before narrowing or casting it"))
            }
        }
    }

    /// The `float32` values of `integers`.
    pub(crate) fn apply(&self, integers: &View) -> Result<View> {
        match self {
            Self::Linear(linear) => {
                let recipe = Rescaled {
                    integers: integers.clone(),
                    input: integers.cast(DType::Float32)?,
                    linear: linear.clone(),
                };
                View::computed(DType::Float32, integers.shape(), recipe)
            }
            #[cfg(feature = "ctranslate2")]
            Self::Awq { layout, scale, zero } => {
                let recipe = Awq { layout: *layout, parts: [integers.clone(), scale.clone(), zero.clone()] };
                View::computed(DType::Float32, &layout.shape(), recipe)
            }
            Self::Unknown(reason) => Err(reason.clone()),
        }
    }
}

/// A deflated input is filled all at once, and may have a scale for each element.
const MOST_SCALES_HELD: usize = 1 << 20;

struct Rescaled {
    integers: View,
    /// The integers as `float32`.
    input: View,
    linear: Linear,
}

impl Recipe for Rescaled {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        let Linear { axis, scale, zero } = &self.linear;
        let channels_of = |window: &[Range<usize>]| axis.map_or(0..1, |axis| window[axis].clone());
        let channels = [channels_of(window)];
        if channels[0].len() > MOST_SCALES_HELD {
            return window::split(window, MOST_SCALES_HELD, 4, out)
                .try_for_each(|(block, out)| self.fill(&block, fetched, out));
        }
        let scales = scale.read_as::<f64>(&channels, fetched)?;
        let zeros = zero.as_ref().map(|zero| zero.read_as::<f64>(&channels, fetched)).transpose()?;
        for (block, out) in window::split(window, self.input.block_len(window, FUSED_BLOCK), 4, out) {
            let is_divided_int8 = self.integers.dtype == DType::Int8 && zeros.is_none();
            let stored = if is_divided_int8 { self.integers.slice(&block, fetched)? } else { None };
            if stored.is_none() {
                self.input.fill(&block, fetched, out)?;
            }
            let run = window::count(&block[axis.map_or(0, |axis| axis + 1)..]);
            let runs = out.chunks_exact_mut(4 * run).zip(channels_of(&block).cycle());
            for (number, (values, channel)) in runs.enumerate() {
                let index = channel - channels[0].start;
                match stored {
                    Some(stored) => {
                        kernels::divide_int8(&stored[number * run..][..run], scales[index] as f32, values)
                    }
                    None => kernels::rescale(values, scales[index], zeros.as_ref().map(|zeros| zeros[index])),
                }
            }
        }
        Ok(())
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        let Linear { axis, scale, zero } = &self.linear;
        let channels = [axis.map_or(0..1, |axis| window[axis].clone())];
        [scale].into_iter().chain(zero).try_for_each(|part| part.inputs(&channels, visit))?;
        self.input.inputs(window, visit)
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        self.input.block_len(window, wanted)
    }

    fn identify(&self, identity: &mut Identity) {
        let axis = self.linear.axis.map_or(0, |axis| axis as u64 + 1);
        identity.extend([Tag::Rescaled as u64, axis, self.linear.zero.is_some().into()]);
        for view in [&self.input, &self.linear.scale].into_iter().chain(&self.linear.zero) {
            view.identify(identity);
        }
    }
}

#[cfg(feature = "ctranslate2")]
struct Awq {
    layout: ct2_format::AwqLayout,
    parts: [View; 3],
}

#[cfg(feature = "ctranslate2")]
impl Recipe for Awq {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        let [weight, scale, zero] = self.parts.each_ref().map(|part| part.bytes(&part.whole(), fetched));
        let mut values = crate::source::memory::zeroed_vec::<f32>(window::count(window))?;
        let (rows, columns) = (window[0].clone(), window[1].clone());
        self.layout
            .dequantize(&weight?, &scale?, &zero?, rows, columns, &mut values)
            .map_err(Error::malformed)?;
        out.copy_from_slice(bytemuck::cast_slice(&values));
        Ok(())
    }

    fn inputs(&self, _window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        self.parts.iter().try_for_each(|part| part.inputs(&part.whole(), visit))
    }

    fn identify(&self, identity: &mut Identity) {
        identity.push(Tag::Awq as u64);
        self.parts.iter().for_each(|part| part.identify(identity));
    }
}
