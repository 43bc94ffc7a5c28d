//! The table of schemes. Each reads names and settings, and leaves the arithmetic to [`Grouped`].
//!
//! In their descriptions a layer `X` has `O` outputs, and `I` inputs in `N` groups.

mod awq;
mod bitsandbytes;
mod compressed_tensors;
mod fp8;
mod gptq;
mod mlx;
mod modelopt;
mod mxfp4;
mod torchao;

use serde_json::Value;

use super::parts::Parts;
use super::settings::quoted;
use crate::error::{bail, error};
use crate::kernels::{Code, Order};
use crate::view::{Grouped, View};
use crate::{Result, Tensor};

pub(super) const SCHEMES: &[Scheme] = &[
    gptq::SCHEME,
    awq::SCHEME,
    fp8::SCHEME,
    compressed_tensors::SCHEME,
    mxfp4::SCHEME,
    bitsandbytes::SCHEME,
    mlx::SCHEME,
    modelopt::SCHEME,
    torchao::SCHEME,
];

/// What a layer's quantization is called, and its `float32` values.
type Layer = (String, View);

pub(super) struct Scheme {
    /// The values of `quant_method` that mean it.
    pub(super) methods: &'static [&'static str],
    /// How the names of codes and their scales end, which gives it away where the settings are lost.
    pub(super) signs: &'static [(&'static str, &'static str)],
    /// False if tensors can say all that there is to know.
    pub(super) needs_settings: bool,
    /// Refuses the variants that have its names, but not its meaning.
    pub(super) check: fn(&Value) -> Result<()>,
    /// If a tensor shows that a layer is quantized: what the names of that layer's parts start with.
    pub(super) stem_of: fn(&Tensor) -> Option<&str>,
    /// What follows the stem in the name of the result.
    pub(super) output: &'static str,
    /// The parts whose contents `read` looks at.
    pub(super) read_ahead: &'static [&'static str],
    pub(super) read: fn(&mut Parts<'_>) -> Result<Layer>,
}

impl Scheme {
    pub(super) fn named(method: &str) -> Result<&'static Self> {
        SCHEMES.iter().find(|scheme| scheme.methods.contains(&method)).ok_or_else(|| {
            let known: Vec<_> = SCHEMES.iter().flat_map(|scheme| scheme.methods).copied().collect();
            error!(
                Unsupported,
                "the quantization method {} is not supported, only {}",
                quoted(&method.into()),
                known.join(", ")
            )
        })
    }
}

/// The last axis of `words`, all of it, as codes of `bits` bits.
fn unpack_rows(words: &View, bits: usize) -> Result<View> {
    let Some((&len, outer)) = words.shape().split_last() else { bail!(Malformed, "its codes have no axis") };
    let row_bits = len.saturating_mul(8 * words.dtype().size());
    if !row_bits.is_multiple_of(bits) {
        bail!(Malformed, "rows of {row_bits} bits do not hold whole codes of {bits} bits");
    }
    words.unpack(outer.len(), row_bits / bits, bits, Order::Rising)
}

/// Floats of four bits, with a scale for every `group` of them along the rows.
fn float4(words: &View, scales: View, group: usize) -> Result<View> {
    Grouped::along_rows(unpack_rows(words, 4)?, scales, group).table(Code::e2m1()).finish()
}
