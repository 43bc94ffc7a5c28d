//! `Weights` behind candle's `VarBuilder`.

use candle_core::{DType, Device, Error, Result, Shape, Tensor};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use tensor_loader::Weights;

use crate::to_candle;

/// A [`VarBuilder`] over `weights`, under their own names.
///
/// Nothing is read until a model asks for a tensor, which then comes as by [`to_candle`]. The builder
/// keeps the weights alive. For a training checkpoint, pass its [`state_dict`](Weights::state_dict).
///
/// Asking for a missing name gives an error that suggests near ones. Asking for another shape gives an
/// error with both, before any data is read.
pub fn var_builder(weights: &Weights, dtype: DType, device: &Device) -> VarBuilder<'static> {
    VarBuilder::from_backend(Box::new(Backend(weights.clone())), dtype, device.clone())
}

struct Backend(Weights);

impl SimpleBackend for Backend {
    fn get(&self, expected: Shape, name: &str, _: Init, dtype: DType, device: &Device) -> Result<Tensor> {
        let tensor = self.0.tensor(name).map_err(Error::wrap)?;
        // A packed weight has another shape than its values.
        let values = crate::tensor::values_for(&tensor, dtype)?;
        if values.shape() != expected.dims() {
            let msg = format!("tensor {name:?} has another shape than the model asks for");
            return Err(Error::UnexpectedShape { msg, expected, got: values.shape().into() }.bt());
        }
        to_candle(&values, dtype, device)
    }

    fn get_unchecked(&self, name: &str, dtype: DType, device: &Device) -> Result<Tensor> {
        to_candle(&self.0.tensor(name).map_err(Error::wrap)?, dtype, device)
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.0.get(name).is_some()
    }
}
