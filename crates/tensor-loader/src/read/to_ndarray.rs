use ndarray::{ArrayD, ArrayViewD, CowArray, IxDyn, ShapeBuilder};

use crate::error::error;
use crate::view::Encoding;
use crate::{Element, Result, Tensor};

impl Tensor {
    /// The tensor as an [`ndarray`] array: a strided view of the file, or an owned array where alignment,
    /// byte order or compression forbids that. Needs the feature `ndarray`.
    ///
    /// ```
    /// let tensor = tensor_loader::Tensor::from_slice("w", &[1, 2, 3, 4, 5, 6], &[2, 3])?.narrow(1, 1..)?;
    /// let array = tensor.to_ndarray::<i32>()?;
    /// assert!(array.is_view());
    /// assert_eq!(array[[1, 0]], 5);
    /// # Ok::<(), tensor_loader::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`values`](Self::values).
    pub fn to_ndarray<T: Element>(&self) -> Result<CowArray<'_, T, IxDyn>> {
        self.require_type::<T>()?;
        let is_plain = self
            .view()
            .as_stored()
            .is_some_and(|stored| stored.encoding == Encoding::default() && !stored.storage.is_deflated());
        if is_plain
            && let Some(stored) = self.stored()?
            && let Ok(values) = bytemuck::checked::try_cast_slice(stored.bytes())
        {
            // ndarray reads strides as signed, and that of an axis of length 1 may be anything.
            let strides: Vec<_> = self
                .shape()
                .iter()
                .zip(stored.strides())
                .map(|(&len, &stride)| if len > 1 { stride } else { 0 })
                .collect();
            if let Ok(view) = ArrayViewD::from_shape(IxDyn(self.shape()).strides(IxDyn(&strides)), values) {
                return Ok(view.into());
            }
        }
        let owned = ArrayD::from_shape_vec(self.shape(), self.to_vec()?);
        owned.map(CowArray::from).map_err(|cause| self.here(error!(Unsupported, "{cause}")))
    }
}
