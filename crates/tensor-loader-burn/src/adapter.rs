//! PyTorch's layouts and names as burn's.

use std::collections::HashMap;
use std::sync::Arc;

use burn_store::burn_pack::Tensor as PackTensor;
use burn_store::{ModuleAdapter, ModuleContext, PyTorchToBurnAdapter};
use tensor_loader::{DType, Tensor};

use crate::tensor::deferred;

/// burn's own adapter, except that a linear layer's weight is transposed as it is read, on all cores. burn's
/// would read it and then copy it element by element.
#[derive(Clone)]
pub(crate) struct FromPyTorch {
    pub(crate) sources: Arc<HashMap<String, Tensor>>,
    pub(crate) floats: Option<DType>,
}

impl ModuleAdapter for FromPyTorch {
    fn adapt(&self, tensor: PackTensor, context: ModuleContext<'_>) -> PackTensor {
        let is_linear_weight = context.module_type() == Some("Struct:Linear")
            && tensor.name.rsplit('.').next() == Some("weight");
        let source = self.sources.get(&tensor.name).filter(|_| is_linear_weight);
        match source.map(|source| source.dequantized()?.permute(&[1, 0])) {
            Some(Ok(transposed)) => deferred(&tensor.name, &transposed, self.floats),
            // A weight that is no matrix, or cannot be dequantized, is reported when burn loads it.
            Some(Err(_)) | None => PyTorchToBurnAdapter.adapt(tensor, context),
        }
    }

    fn get_alternative_param_name(&self, name: &str, container_type: &str) -> Option<String> {
        PyTorchToBurnAdapter.get_alternative_param_name(name, container_type)
    }

    fn clone_box(&self) -> Box<dyn ModuleAdapter> {
        Box::new(self.clone())
    }
}
