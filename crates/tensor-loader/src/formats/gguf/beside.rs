//! The second scale of NVFP4, which llama.cpp's converter puts beside the blocks, in any file of the model.

use std::sync::Arc;

use foldhash::HashMap;
use gguf_format::TensorType;

use crate::catalog::{Array, Catalog};
use crate::view::{Blocks, Quantization};

fn nvfp4(array: &Array) -> Option<&Blocks> {
    let Some(Quantization::Blocks(blocks)) = array.own_quantization() else { return None };
    (blocks.block().name == TensorType::NVFP4.name()).then_some(blocks)
}

/// `files` are all of a model.
pub(super) fn complete_blocks(files: &mut [&mut Catalog]) {
    let arrays = || files.iter().flat_map(|file| file.arrays());
    if arrays().all(|(_, array)| nvfp4(array).is_none()) {
        return;
    }
    let (by_name, mut completed) = (HashMap::from_iter(arrays()), Vec::new());
    for (number, file) in files.iter().enumerate() {
        for (position, (name, array)) in file.arrays().enumerate() {
            let Some((layer, blocks)) = name.strip_suffix(".weight").zip(nvfp4(array)) else { continue };
            let beside = |key| Some(by_name.get(&*format!("{layer}.{key}"))?.view.clone());
            let blocks = blocks.clone().with_scales(beside("scale"), beside("input_scale"));
            completed.push((
                number,
                position,
                Array::quantized(array.view.clone(), Some(Quantization::Blocks(blocks))),
            ));
        }
    }
    for (number, position, array) in completed {
        Arc::make_mut(&mut files[number].table).entries[position].array = array;
    }
}
