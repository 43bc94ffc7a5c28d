//! The extremes and the mean of a tensor's finite values, and how many are not finite.

use anyhow::Result;
use serde::ser::{Serialize, SerializeMap, Serializer};
use tensor_loader::{DType, Tensor};

use super::{Block, Number, floats, is_opaque};
use crate::output::json::Float;
use crate::output::text::rounded;

/// A type that holds the elements exactly.
pub(crate) trait Sample: Copy + PartialOrd {
    fn approximate(self) -> f64;
    fn exact(self) -> Number;
}

macro_rules! samples {
    ($($sample:ty => $number:ident),*) => {$(
        impl Sample for $sample {
            fn approximate(self) -> f64 {
                self as f64
            }

            fn exact(self) -> Number {
                Number::$number(self.into())
            }
        }
    )*};
}

samples!(f64 => Real, i64 => Integer, u64 => Integer);

/// Complex values count by their magnitudes.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    /// `None` if no value is finite.
    pub(crate) extremes: Option<[Number; 2]>,
    pub(crate) finite: u64,
    pub(crate) nans: u64,
    pub(crate) infinities: u64,
    scaled_sum: f64,
    /// A power of two scales exactly, and keeps the sum of the largest floats finite.
    scale: f64,
}

impl Summary {
    /// An empty one for `tensor`. `None` if it has no numbers to sum up.
    pub(crate) fn of(tensor: &Tensor) -> Option<Self> {
        let scale = (tensor.len().checked_next_power_of_two()? as f64).recip();
        let empty = Self { extremes: None, finite: 0, nans: 0, infinities: 0, scaled_sum: 0.0, scale };
        (tensor.has_data() && !is_opaque(tensor.dtype())).then_some(empty)
    }

    pub(crate) fn add_block(&mut self, block: Block<'_>) -> Result<()> {
        match block.dtype {
            DType::UInt64 => self.add(&block.widen::<u64>()?, 1),
            dtype if dtype.is_complex() => self.add(&block.magnitudes()?, 1),
            dtype if !dtype.is_float() => self.add(&block.widen::<i64>()?, 1),
            dtype => match floats::range_and_sum(block)? {
                Some(([min, max], sum)) => {
                    self.finite += (block.bytes.len() / dtype.size()) as u64;
                    self.include([min, max].map(Number::Real), sum * self.scale);
                }
                None => self.add(&block.widen::<f64>()?, 1),
            },
        }
        Ok(())
    }

    /// Takes values, each of which occurs this many `times`.
    pub(crate) fn add<T: Sample>(&mut self, values: &[T], times: u64) {
        let finite = || values.iter().copied().filter(|value| value.approximate().is_finite());
        let mut seen = 0;
        if let Some(first) = finite().next() {
            let (mut min, mut max, mut subtotal) = (first, first, 0.0);
            for value in finite() {
                min = if value < min { value } else { min };
                max = if value > max { value } else { max };
                subtotal += value.approximate() * self.scale;
                seen += 1;
            }
            self.finite += seen as u64 * times;
            self.include([min.exact(), max.exact()], subtotal * times as f64);
        }
        if seen < values.len() {
            let nans = values.iter().filter(|value| value.approximate().is_nan()).count();
            self.nans += nans as u64 * times;
            self.infinities += (values.len() - seen - nans) as u64 * times;
        }
    }

    fn include(&mut self, [min, max]: [Number; 2], scaled_sum: f64) {
        let [least, most] = self.extremes.unwrap_or([min, max]);
        self.extremes = Some([if min < least { min } else { least }, if max > most { max } else { most }]);
        self.scaled_sum += scaled_sum;
    }

    pub(crate) fn mean(&self) -> Option<f64> {
        (self.finite > 0).then(|| self.scaled_sum / (self.finite as f64 * self.scale))
    }

    /// The minimum, the maximum and the mean of a tensor of this type, for people.
    pub(crate) fn spelled(&self, dtype: DType) -> Option<[String; 3]> {
        let [min, max] = self.extremes?.map(|number| match number {
            Number::Integer(value) => value.to_string(),
            _ if dtype.is_float() || dtype.is_complex() => rounded(number.parts()[0]),
            _ => number.parts()[0].to_string(),
        });
        Some([min, max, rounded(self.mean()?)])
    }
}

impl Serialize for Summary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("nan", &self.nans)?;
        object.serialize_entry("infinite", &self.infinities)?;
        object.serialize_entry("min", &self.extremes.map(|[min, _]| min))?;
        object.serialize_entry("max", &self.extremes.map(|[_, max]| max))?;
        object.serialize_entry("mean", &self.mean().map(Float))?;
        object.end()
    }
}
