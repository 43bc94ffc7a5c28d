//! Quantizing a model or a tensor.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use tensor_loader::Quantizer;

use crate::callback::name_test;
use crate::pointers::{Text, file_path, given, hand_out, put, string};
use crate::status::{Failure, Result, Status, guard};
use crate::tensor::{TensorHandle, held};
use crate::weights::{WeightsHandle, opened};

/// What to quantize to.
#[derive(Debug)]
pub struct QuantizerHandle(Quantizer);

fn chosen(handle: Option<&QuantizerHandle>) -> Result<Quantizer> {
    Ok(given(handle, "quantizer")?.0.clone())
}

/// A failure leaves the quantizer as it was.
fn change(
    handle: Option<&mut QuantizerHandle>,
    change: impl FnOnce(Quantizer) -> tensor_loader::Result<Quantizer>,
) -> Result {
    let handle = given(handle, "quantizer")?;
    handle.0 = change(handle.0.clone())?;
    Ok(())
}

/// The quantizer with this name: a mixture of llama.cpp such as "Q4_K_M", which is saved as GGUF, or a scheme of
/// compressed-tensors such as "int4", which is saved as a folder. If there is none, the message lists the names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_quantizer_new(
    name: *const c_char,
    out: Option<&mut MaybeUninit<Option<Box<QuantizerHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(QuantizerHandle(unsafe { string(name, "name") }?.parse()?)))
}

/// Frees a quantizer. What it has quantized stays valid.
#[unsafe(no_mangle)]
pub extern "C" fn tl_quantizer_free(quantizer: Option<Box<QuantizerHandle>>) {
    drop(quantizer);
}

/// Gives another type, such as "Q8_0" or "int8", or else "keep", to the weights for whose names `matches` is true.
/// The first rule that matches decides, and each must decide for some weight. `matches` is called during
/// tl_weights_quantize, in a mixture with llama.cpp's names. `context` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_quantizer_add_rule(
    quantizer: Option<&mut QuantizerHandle>,
    type_name: *const c_char,
    matches: Option<unsafe extern "C" fn(context: *mut c_void, name: Text) -> bool>,
    context: *mut c_void,
) -> Status {
    guard(|| {
        // SAFETY: by the header's rules, and the caller vouches for the callback and its context.
        let (type_name, matches) =
            unsafe { (string(type_name, "type_name")?, name_test(matches, context, "matches")?) };
        change(quantizer, |quantizer| quantizer.with_type(type_name, matches))
    })
}

/// Weighs the errors of a mixture by the importance matrix in this file, as llama-imatrix writes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_quantizer_set_importance(
    quantizer: Option<&mut QuantizerHandle>,
    path: *const c_char,
) -> Status {
    guard(|| {
        // SAFETY: by the header's rules.
        let path = unsafe { file_path(path, "path") }?;
        change(quantizer, |quantizer| quantizer.with_importance(path))
    })
}

/// The same model with its weights quantized, lazily, and settings that say so.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_quantize(
    weights: Option<&WeightsHandle>,
    quantizer: Option<&QuantizerHandle>,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    hand_out(out, || Ok(opened(weights)?.quantized(chosen(quantizer)?)?.into()))
}

/// What tl_weights_quantize has cost: the bits per weight of the whole model, and the norm of the error over that of
/// the weights. The error is summed as the codes are read or saved, and is NaN before that.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_quantization_cost(
    weights: Option<&WeightsHandle>,
    bits_per_weight: Option<&mut MaybeUninit<f64>>,
    relative_error: Option<&mut MaybeUninit<f64>>,
) -> Status {
    guard(|| {
        let report = opened(weights)?.quantization_report();
        let report = report.ok_or_else(|| Failure::invalid("no tensor comes from tl_weights_quantize"))?;
        put(bits_per_weight, "bits_per_weight", report.bits_per_weight())?;
        put(relative_error, "relative_error", report.relative_error().unwrap_or(f64::NAN))
    })
}

/// Its values as codes, for a runtime that quantizes as it loads. A mixture gives the blocks of its main type. A
/// scheme gives codes whose scales are their parts; read the codes first. The quantizer may have no rules.
#[unsafe(no_mangle)]
pub extern "C" fn tl_tensor_quantize(
    tensor: Option<&TensorHandle>,
    quantizer: Option<&QuantizerHandle>,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    hand_out(out, || Ok(held(tensor)?.quantized(chosen(quantizer)?)?.into()))
}
