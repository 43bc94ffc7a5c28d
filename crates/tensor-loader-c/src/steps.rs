//! The steps that take weights and give weights.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use tensor_loader::{Layout, Weights};

use crate::callback::{name_test, with_name};
use crate::pointers::{Text, given, hand_out, meaning, optional_string, string};
use crate::status::Status;
use crate::tensor::{TensorHandle, all_held};
use crate::types::{Type, dtype};
use crate::weights::{WeightsHandle, opened};

/// A way to name and arrange the tensors of a model.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(non_camel_case_types)]
pub enum LayoutCode {
    /// As `state_dict()` in transformers 5: experts are stacked, and tied tensors come under each name.
    TL_LAYOUT_TRANSFORMERS = 1,
    /// As `save_pretrained` writes it, and as most programs expect it.
    TL_LAYOUT_HUB = 2,
    /// As llama.cpp runs it, with the settings and the tokenizer as metadata.
    TL_LAYOUT_LLAMA_CPP = 3,
}

const LAYOUTS: &[(LayoutCode, Layout)] = &[
    (LayoutCode::TL_LAYOUT_TRANSFORMERS, Layout::Transformers),
    (LayoutCode::TL_LAYOUT_HUB, Layout::Hub),
    (LayoutCode::TL_LAYOUT_LLAMA_CPP, Layout::LlamaCpp),
];

/// The model's weights within a training checkpoint, under the names of PyTorch's `state_dict()`. Its notices name
/// what is left out. One rank's file of a split checkpoint is refused.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_state_dict(
    weights: Option<&WeightsHandle>,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    hand_out(out, || Ok(opened(weights)?.state_dict()?.into()))
}

/// What lies under `prefix`, named without it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_weights_subtree(
    weights: Option<&WeightsHandle>,
    prefix: *const c_char,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(opened(weights)?.subtree(unsafe { string(prefix, "prefix") }?)?.into()))
}

/// The same model with each quantized layer as one lazy float32 weight.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_dequantize(
    weights: Option<&WeightsHandle>,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    hand_out(out, || Ok(opened(weights)?.dequantized()?.into()))
}

/// The same model with its floats in the type with this name. Codes and scales of quantized layers keep theirs, and
/// so does what the architecture keeps in float32.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_weights_cast(
    weights: Option<&WeightsHandle>,
    dtype: *const c_char,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(opened(weights)?.cast(unsafe { string(dtype, "dtype") }?.parse()?)?.into()))
}

/// As tl_weights_cast, with the type as an enum.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_weights_cast_to(
    weights: Option<&WeightsHandle>,
    to: MaybeUninit<Type>,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(opened(weights)?.cast(unsafe { dtype(to) }?)?.into()))
}

/// What tl_save writes into a folder: the state dict, and for a model of llama.cpp the layout of the Hub. Take it
/// first to filter or rename by the names that the folder will have.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_served(
    weights: Option<&WeightsHandle>,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    hand_out(out, || Ok(opened(weights)?.served()?.into()))
}

/// The same model in another layout. `config` is NULL for the model's own settings, or else the JSON that
/// stands in for them, as a bare file needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_weights_in_layout(
    weights: Option<&WeightsHandle>,
    layout: MaybeUninit<LayoutCode>,
    config: *const c_char,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    hand_out(out, || {
        // SAFETY: by the header's rules.
        let (layout, config) =
            unsafe { (meaning(LAYOUTS, layout, "tl_layout")?, optional_string(config, "config")?) };
        let weights = opened(weights)?;
        Ok(config
            .map_or_else(|| weights.in_layout(layout), |config| weights.in_layout_for(layout, config))?
            .into())
    })
}

/// The tensors and skipped entries for whose names `keeps` is true. It is called on this thread, before this call
/// returns. Codes still dequantize without the tensors that held their scales. `context` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_weights_filter(
    weights: Option<&WeightsHandle>,
    keeps: Option<unsafe extern "C" fn(context: *mut c_void, name: Text) -> bool>,
    context: *mut c_void,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    // SAFETY: the caller vouches for the callback and its context.
    hand_out(out, || Ok(opened(weights)?.filtered(unsafe { name_test(keeps, context, "keeps") }?)?.into()))
}

/// As tl_weights_filter, for the metadata. A GGUF model keeps all of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_weights_filter_metadata(
    weights: Option<&WeightsHandle>,
    keeps: Option<unsafe extern "C" fn(context: *mut c_void, name: Text) -> bool>,
    context: *mut c_void,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    hand_out(out, || {
        // SAFETY: the caller vouches for the callback and its context.
        Ok(opened(weights)?.filtered_metadata(unsafe { name_test(keeps, context, "keeps") }?).into())
    })
}

/// As tl_weights_filter, for the side files.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_weights_filter_files(
    weights: Option<&WeightsHandle>,
    keeps: Option<unsafe extern "C" fn(context: *mut c_void, name: Text) -> bool>,
    context: *mut c_void,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    hand_out(out, || {
        // SAFETY: the caller vouches for the callback and its context.
        Ok(opened(weights)?.filtered_files(unsafe { name_test(keeps, context, "keeps") }?).into())
    })
}

/// The same model under the names that `rename` gives; ties, quantized layers and settings follow. It is called
/// on this thread, before this call returns. It gives NULL to keep a name, or a string that lasts until it is
/// called again or this call ends, which may point into `name`. `context` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_weights_rename(
    weights: Option<&WeightsHandle>,
    rename: Option<unsafe extern "C" fn(context: *mut c_void, name: Text) -> *const c_char>,
    context: *mut c_void,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    hand_out(out, || {
        let (rename, mut failure) = (given(rename, "rename")?, None);
        let ask = |name| {
            // SAFETY: the caller vouches for the callback, its context and its answer.
            Ok(unsafe { optional_string(rename(context, name), "a new name") }?.map(str::to_owned))
        };
        let renamed = opened(weights)?.renamed(|name| {
            let new = with_name(name, ask).map_err(|cause| failure = Some(cause));
            new.ok().flatten().unwrap_or_else(|| name.to_owned())
        });
        failure.map_or_else(|| Ok(renamed?.into()), Err)
    })
}

/// A model of loose tensors, without settings or side files.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_weights_from_tensors(
    tensors: *const Option<&TensorHandle>,
    count: usize,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(Weights::from_tensors(unsafe { all_held(tensors, count) }?)?.into()))
}

/// The same model with each tensor in the place of its namesake, or else added. The settings stay as they are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_weights_with_tensors(
    weights: Option<&WeightsHandle>,
    tensors: *const Option<&TensorHandle>,
    count: usize,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(opened(weights)?.with_tensors(unsafe { all_held(tensors, count) }?)?.into()))
}
