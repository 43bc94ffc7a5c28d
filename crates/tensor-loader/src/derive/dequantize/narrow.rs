//! A share of a quantized layer that stays packed.

use std::ops::{Bound, RangeBounds};

use super::layer::QuantizedLayer;
use super::{marks, self_contained, slices};
use crate::Result;

impl QuantizedLayer {
    /// The layer of the values whose index along `axis` lies in `range`, still packed. This is how a rank takes
    /// its share. Where an index scatters the groups, a share of the inputs keeps all scales.
    ///
    /// ```
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/quantized/awq-gemm");
    /// let layers = tensor_loader::Weights::open(path)?.quantized_layers()?;
    /// let layer = layers.iter().find(|layer| layer.name() == "mlp.up.weight").unwrap();
    /// assert_eq!((layer.shape(), layer.bits(), layer.group()), (&[32, 96][..], 4, &[1, 32][..]));
    /// assert_eq!(layer.narrow(1, 32..)?.codes().shape(), [64, 4]);
    /// assert!(layer.narrow(1, 48..).is_err());
    /// # Ok::<(), tensor_loader::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If that would cut a group, a block or a word, and for the schemes whose parts do not follow the axes of
    /// the values: bitsandbytes' four bits, gpt-oss, ComfyUI's tiles and rotations, and CTranslate2's AWQ.
    pub fn narrow(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let values = self.dequantized().narrow(axis, range)?;
        let range = start..start + values.shape()[axis];
        if range.len() == self.shape()[axis] {
            return Ok(self.clone());
        }
        let narrowed = if self.roles.is_empty() {
            self_contained::narrow(self, axis, range)
        } else {
            let layer = |parts| Self::new(values, self.form.clone(), parts, self.roles.clone());
            slices::parts(self, axis, range).and_then(|parts| marks::marked_layer(layer(parts)))
        };
        narrowed.map_err(|error| self.dequantized().here(error))
    }
}
