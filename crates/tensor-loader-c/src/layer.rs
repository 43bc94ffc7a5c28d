//! Quantized layers, for a runtime that keeps them packed.

use std::mem::MaybeUninit;

use tensor_loader::{QuantizedLayer, Tensor};

use crate::pointers::{Text, at, given, hand_out, meaning, put};
use crate::status::{Result, Status, guard};
use crate::tensor::TensorHandle;
use crate::weights::WeightsHandle;

/// A quantized weight, with the tensors that it is stored as.
#[derive(Debug)]
pub struct LayerHandle(QuantizedLayer);

/// What describes a layer, valid while it lives.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct LayerInfo {
    /// Its name among the dequantized weights.
    pub name: Text,
    /// How its parts are packed, such as "Q4_K" or "gptq int4".
    pub scheme: Text,
    /// The width that a code is stored in. For a type of GGUF it is the number in its name.
    pub bits: usize,
    /// The shape of its real values.
    pub shape: *const usize,
    /// The number of their axes.
    pub rank: usize,
    /// The shape of the values that share a scale: {1, 128} for groups of 128 inputs.
    pub group: *const usize,
    /// The number of its axes.
    pub group_rank: usize,
    /// The number of tensors that tl_layer_stored_at gives.
    pub stored_count: usize,
    /// The size of all its parts together.
    pub byte_len: u64,
}

/// What a tensor is to a layer.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(non_camel_case_types)]
pub enum Role {
    /// Its codes, packed as they are stored. Every layer has them.
    TL_ROLE_CODES = 0,
    /// The scale of each group, as it is stored. If its type is an integer, it may be a code itself, as in the double
    /// quantization of bitsandbytes, whose tables tl_layer_stored_at gives. Blocks of GGUF hold their own.
    TL_ROLE_SCALES = 1,
    /// The zero point of each group, packed as it is stored, unless the scheme fixes it.
    TL_ROLE_ZERO_POINTS = 2,
    /// What MLX adds to each group after scaling.
    TL_ROLE_BIASES = 3,
    /// The group of each input, where groups are scattered.
    TL_ROLE_GROUP_INDEX = 4,
    /// The second scale of NVFP4, for the whole layer or for each expert.
    TL_ROLE_GLOBAL_SCALE = 5,
}

type Part = fn(&QuantizedLayer) -> Option<Tensor>;

const PARTS: &[(Role, Part)] = &[
    (Role::TL_ROLE_CODES, |layer| Some(layer.codes().clone())),
    (Role::TL_ROLE_SCALES, QuantizedLayer::scales),
    (Role::TL_ROLE_ZERO_POINTS, QuantizedLayer::zero_points),
    (Role::TL_ROLE_BIASES, QuantizedLayer::biases),
    (Role::TL_ROLE_GROUP_INDEX, QuantizedLayer::group_index),
    (Role::TL_ROLE_GLOBAL_SCALE, QuantizedLayer::global_scale),
];

fn held(handle: Option<&LayerHandle>) -> Result<&QuantizedLayer> {
    Ok(&given(handle, "layer")?.0)
}

/// The number of layers that tl_weights_dequantize replaces. This reads the settings and small parts, but no codes,
/// and fails for a scheme that is not understood.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_layer_count(
    weights: Option<&WeightsHandle>,
    count: Option<&mut MaybeUninit<usize>>,
) -> Status {
    guard(|| put(count, "count", given(weights, "weights")?.layers()?.len()))
}

/// The quantized layer at `index`, in the order of their codes.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_layer_at(
    weights: Option<&WeightsHandle>,
    index: usize,
    out: Option<&mut MaybeUninit<Option<Box<LayerHandle>>>>,
) -> Status {
    hand_out(out, || at(given(weights, "weights")?.layers()?.get(index), index).cloned().map(LayerHandle))
}

/// Frees a layer. Its tensors stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn tl_layer_free(layer: Option<Box<LayerHandle>>) {
    drop(layer);
}

/// Its name, scheme and shapes.
#[unsafe(no_mangle)]
pub extern "C" fn tl_layer_describe(
    layer: Option<&LayerHandle>,
    out: Option<&mut MaybeUninit<LayerInfo>>,
) -> Status {
    guard(|| {
        let layer = held(layer)?;
        let info = LayerInfo {
            name: Text::new(layer.name()),
            scheme: Text::new(layer.scheme()),
            bits: layer.bits(),
            shape: layer.shape().as_ptr(),
            rank: layer.shape().len(),
            group: layer.group().as_ptr(),
            group_rank: layer.group().len(),
            stored_count: layer.stored().len(),
            byte_len: layer.byte_len(),
        };
        put(out, "out", info)
    })
}

/// The tensor that has this role. If the layer needs none, that is TL_OK and NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_layer_part(
    layer: Option<&LayerHandle>,
    role: MaybeUninit<Role>,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    guard(|| {
        let out = given(out, "out")?.write(None);
        // SAFETY: by the header's rules.
        let part = unsafe { meaning(PARTS, role, "tl_role") }?;
        *out = part(held(layer)?).map(|tensor| Box::new(tensor.into()));
        Ok(())
    })
}

/// The one at `index` of the model's tensors that it is made of, with or without a role. The first holds the codes.
#[unsafe(no_mangle)]
pub extern "C" fn tl_layer_stored_at(
    layer: Option<&LayerHandle>,
    index: usize,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    hand_out(out, || Ok(at(held(layer)?.stored().get(index), index)?.clone().into()))
}

/// Its real values, as a lazy float32 tensor.
#[unsafe(no_mangle)]
pub extern "C" fn tl_layer_dequantize(
    layer: Option<&LayerHandle>,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    hand_out(out, || Ok(held(layer)?.dequantized().clone().into()))
}

/// The layer of the values whose index along `axis` is at least `start` and less than `end`, still packed: the
/// share of one rank. It may not cut a group, a block or a word. Where no slice can stay packed, as in the 4 bits of
/// bitsandbytes, narrow what tl_layer_dequantize gives.
#[unsafe(no_mangle)]
pub extern "C" fn tl_layer_narrow(
    layer: Option<&LayerHandle>,
    axis: usize,
    start: usize,
    end: usize,
    out: Option<&mut MaybeUninit<Option<Box<LayerHandle>>>>,
) -> Status {
    hand_out(out, || Ok(LayerHandle(held(layer)?.narrow(axis, start..end)?)))
}
