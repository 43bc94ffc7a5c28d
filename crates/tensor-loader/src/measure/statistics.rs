//! The extremes and the mean of a tensor's finite values, and how many are not finite.

use super::block::{Block, is_opaque};
use super::{Number, floats};
use crate::ties;
use crate::{Chunk, DType, ReadOptions, Result, Tensor};

/// What the values of a tensor come to. Complex ones count by their magnitudes, and those of a quantized
/// tensor as they are stored.
///
/// ```
/// use tensor_loader::{Number, ReadOptions, Tensor};
///
/// let tensor = Tensor::from_slice("w", &[1.0f32, 3.0, f32::NAN], &[3])?;
/// let found = ReadOptions::new().statistics(&[tensor])?[0].unwrap();
/// assert_eq!((found.max(), found.mean(), found.nans()), (Some(Number::Real(3.0)), Some(2.0), 1));
/// # Ok::<(), tensor_loader::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Statistics {
    extremes: Option<[Number; 2]>,
    finite: u64,
    nans: u64,
    infinities: u64,
    scaled_sum: f64,
    /// A power of two scales exactly, and keeps the sum of the largest floats finite.
    scale: f64,
}

impl ReadOptions {
    /// The statistics of each tensor, from one [`stream`](Self::stream) in which tied tensors are read once.
    /// A tensor without data, or of a packed or opaque type, has none.
    ///
    /// # Errors
    ///
    /// As `stream`.
    pub fn statistics(&self, tensors: &[Tensor]) -> Result<Vec<Option<Statistics>>> {
        self.statistics_and(tensors, |_, _| ())
    }

    /// As [`statistics`](Self::statistics), and shows `visit` each chunk that is read, with the position of its
    /// tensor in `tensors`, so that other work can share the pass. Of tied tensors it sees the first.
    ///
    /// # Errors
    ///
    /// As `statistics`.
    pub fn statistics_and(
        &self,
        tensors: &[Tensor],
        mut visit: impl FnMut(usize, &Chunk<'_>),
    ) -> Result<Vec<Option<Statistics>>> {
        let firsts = ties(tensors);
        let read: Vec<_> =
            (0..tensors.len()).filter(|&at| firsts[at] == at && tensors[at].has_data()).collect();
        let mut all: Vec<_> = tensors.iter().map(Statistics::empty).collect();
        self.stream(read.iter().map(|&at| &tensors[at]), |chunk| {
            let position = read[chunk.index()];
            visit(position, &chunk);
            if let Some(statistics) = &mut all[position] {
                Block::split(chunk.tensor().dtype(), chunk.bytes())
                    .for_each(|block| statistics.add(block, 1));
            }
            Ok(())
        })?;
        firsts.into_iter().enumerate().for_each(|(at, first)| all[at] = all[first]);
        Ok(all)
    }
}

impl Statistics {
    /// The least finite value, if there is one.
    pub fn min(&self) -> Option<Number> {
        self.extremes.map(|[min, _]| min)
    }

    /// The greatest finite value, if there is one.
    pub fn max(&self) -> Option<Number> {
        self.extremes.map(|[_, max]| max)
    }

    /// The mean of the finite values, if there is one.
    pub fn mean(&self) -> Option<f64> {
        (self.finite > 0).then(|| self.scaled_sum / (self.finite as f64 * self.scale))
    }

    /// How many values are finite.
    pub fn finite(&self) -> u64 {
        self.finite
    }

    /// How many values are NaN.
    pub fn nans(&self) -> u64 {
        self.nans
    }

    /// How many values are infinite.
    pub fn infinities(&self) -> u64 {
        self.infinities
    }

    /// To be filled from `tensor`. `None` if it has no numbers.
    pub(super) fn empty(tensor: &Tensor) -> Option<Self> {
        let scale = (tensor.len_u64().checked_next_power_of_two()? as f64).recip();
        let empty = Self { extremes: None, finite: 0, nans: 0, infinities: 0, scaled_sum: 0.0, scale };
        (tensor.has_data() && !is_opaque(tensor.dtype())).then_some(empty)
    }

    /// Takes a block that occurs this many `times`.
    pub(super) fn add(&mut self, block: Block<'_>, times: u64) {
        if let Some((range, sum)) = floats::range_and_sum(block) {
            self.include(range.map(Number::Real), block.len(), sum * self.scale, times);
        } else if block.dtype.is_float() || block.dtype.is_complex() {
            self.add_values(&block.reals(), times, |value| value, Number::Real);
        } else if block.dtype == DType::UInt64 {
            self.add_values(
                &block.widen::<u64>(),
                times,
                |value| value as f64,
                |value| Number::Integer(value.into()),
            );
        } else {
            self.add_values(
                &block.widen::<i64>(),
                times,
                |value| value as f64,
                |value| Number::Integer(value.into()),
            );
        }
    }

    fn add_values<T: Copy + PartialOrd>(
        &mut self,
        values: &[T],
        times: u64,
        rounded: impl Fn(T) -> f64,
        exact: impl Fn(T) -> Number,
    ) {
        let finite = || values.iter().copied().filter(|&value| rounded(value).is_finite());
        let mut seen = 0;
        if let Some(first) = finite().next() {
            let (mut min, mut max, mut scaled_sum) = (first, first, 0.0);
            for value in finite() {
                min = if value < min { value } else { min };
                max = if value > max { value } else { max };
                scaled_sum += rounded(value) * self.scale;
                seen += 1;
            }
            self.include([min, max].map(exact), seen, scaled_sum, times);
        }
        if seen < values.len() {
            let nans = values.iter().filter(|&&value| rounded(value).is_nan()).count();
            self.nans += nans as u64 * times;
            self.infinities += (values.len() - seen - nans) as u64 * times;
        }
    }

    fn include(&mut self, [min, max]: [Number; 2], finite: usize, scaled_sum: f64, times: u64) {
        let [least, most] = self.extremes.unwrap_or([min, max]);
        self.extremes = Some([if min < least { min } else { least }, if max > most { max } else { most }]);
        self.finite += finite as u64 * times;
        self.scaled_sum += scaled_sum * times as f64;
    }
}
