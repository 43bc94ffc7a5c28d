//! Views that put a tensor's elements in another order or shape, or beside those of others.

use super::Tensor;
use crate::Result;
use crate::catalog::Array;
use crate::context::Context;
use crate::error::{bail, error};
use crate::view::{Dims, Quantization, Step, View};

impl Tensor {
    /// The same elements with two axes swapped.
    ///
    /// # Errors
    ///
    /// If there is no such axis.
    pub fn transpose(&self, first: usize, second: usize) -> Result<Self> {
        let mut axes: Dims = (0..self.shape().len()).collect();
        if first.max(second) >= axes.len() {
            let axis = first.max(second);
            return Err(self.here(error!(
                InvalidArgument,
                "there is no axis {axis} in shape {:?}",
                self.shape()
            )));
        }
        axes.swap(first, second);
        self.permute(&axes)
    }

    /// The same elements with their axes in another order: axis `i` of the result is axis `axes[i]`.
    ///
    /// ```
    /// use tensor_loader::Tensor;
    ///
    /// // Interleaves the two halves of each head, as converting between rotary conventions does.
    /// let (heads, half, columns) = (1, 2, 1);
    /// let w = Tensor::from_slice("wq", &[0u8, 1, 2, 3], &[4, columns])?;
    /// let w = w.reshape(&[heads, 2, half, columns])?.permute(&[0, 2, 1, 3])?.reshape(w.shape())?;
    /// assert_eq!(w.to_vec::<u8>()?, [0, 2, 1, 3]);
    /// # Ok::<(), tensor_loader::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Unless `axes` names each axis once.
    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        self.with_array(arranged(std::slice::from_ref(self), Step::Permute(axes)))
    }

    /// The same elements, in row-major order, under another shape. It copies nothing, whatever the strides.
    ///
    /// # Errors
    ///
    /// If `shape` has another number of elements.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        self.with_array(arranged(std::slice::from_ref(self), Step::Reshape(shape)))
    }

    /// The tensors one after the other along `axis`, under the name of the first. They may come from
    /// different files. A part of the result that lies within one of them is as zero-copy as that one.
    ///
    /// ```
    /// use tensor_loader::Tensor;
    ///
    /// let q = Tensor::from_slice("q", &[1u8, 2, 3, 4], &[2, 2])?;
    /// let k = Tensor::from_slice("k", &[5u8, 6], &[1, 2])?;
    /// let fused = Tensor::concat(&[q, k], 0)?.with_name("qk");
    /// assert_eq!(fused.narrow(1, 1..)?.to_vec::<u8>()?, [2, 4, 6]);
    /// # Ok::<(), tensor_loader::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there is no tensor, or they differ in type or along another axis.
    pub fn concat(tensors: &[Self], axis: usize) -> Result<Self> {
        joined(tensors, Step::Concat(axis))
    }

    /// The tensors side by side along a new axis at position `axis`, under the name of the first.
    ///
    /// # Errors
    ///
    /// If there is no tensor, or they differ in type or shape.
    pub fn stack(tensors: &[Self], axis: usize) -> Result<Self> {
        joined(tensors, Step::Stack(axis))
    }
}

fn arranged(tensors: &[Tensor], step: Step<'_>) -> Result<Array> {
    let views: Vec<View> = tensors.iter().map(|tensor| tensor.view().clone()).collect();
    let view = step.apply(&views)?;
    let quantizations: Vec<_> = tensors.iter().map(Tensor::quantization).collect();
    let quantization = Quantization::after(step, &views, &quantizations, &view);
    let array = Array::quantized(view, quantization);
    let first = &tensors[0].entry().array;
    let has_one_unit = tensors.iter().all(|tensor| tensor.entry().array.time_type() == first.time_type());
    Ok(if has_one_unit { array.with_time_of(first) } else { array })
}

fn joined(tensors: &[Tensor], step: Step<'_>) -> Result<Tensor> {
    let Some(first) = tensors.first() else { bail!(InvalidArgument, "there are no tensors to join") };
    first.with_array_in(
        Context::spanning(first.context(), tensors.iter().map(Tensor::context)),
        arranged(tensors, step),
    )
}
