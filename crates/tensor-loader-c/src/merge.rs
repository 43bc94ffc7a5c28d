//! Merging adapters and checkpoints into a model.

use std::mem::MaybeUninit;

use tensor_loader::Merge;

use crate::pointers::{array, given, hand_out};
use crate::status::Status;
use crate::types::{Type, optional_dtype};
use crate::weights::{WeightsHandle, opened};

/// An adapter or a checkpoint, and how much it counts in a merge.
#[repr(C)]
#[derive(Debug)]
pub struct Weighted<'w> {
    /// What is merged in.
    pub weights: Option<&'w WeightsHandle>,
    /// 1 is as much as an adapter was trained for, or as the base counts in a mean.
    pub factor: f64,
}

/// The same model with a LoRA or DoRA adapter merged in, lazily. `adapter` is a folder of PEFT or MLX, or a file of
/// diffusers, kohya or llama.cpp.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_with_lora(
    weights: Option<&WeightsHandle>,
    adapter: Option<&WeightsHandle>,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    hand_out(out, || Ok(opened(weights)?.with_lora(&given(adapter, "adapter")?.weights)?.into()))
}

/// The weighted mean of `base` and the checkpoints, with the adapters then added in order. It is lazy, computed in
/// float32, and rounded once: to the type `to`, or with TL_TYPE_NONE to the one that each tensor has in the base.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_weights_merge(
    base: Option<&WeightsHandle>,
    checkpoints: *const Weighted<'_>,
    checkpoint_count: usize,
    adapters: *const Weighted<'_>,
    adapter_count: usize,
    to: MaybeUninit<Type>,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    hand_out(out, || {
        let mut merge = Merge::new(opened(base)?);
        // SAFETY: by the header's rules.
        for checkpoint in unsafe { array(checkpoints, checkpoint_count, "checkpoints") }? {
            merge = merge.average(opened(checkpoint.weights)?, checkpoint.factor);
        }
        // SAFETY: by the header's rules.
        for adapter in unsafe { array(adapters, adapter_count, "adapters") }? {
            merge = merge.lora(opened(adapter.weights)?, adapter.factor);
        }
        // SAFETY: by the header's rules.
        Ok(unsafe { optional_dtype(to) }?.into_iter().fold(merge, Merge::dtype).weights()?.into())
    })
}
