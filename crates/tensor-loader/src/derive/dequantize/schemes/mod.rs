//! The table of schemes. Each reads names and settings, and leaves the arithmetic to [`Grouped`].
//!
//! In their descriptions a layer `X` has `O` outputs, and `I` inputs in `N` groups.

mod awq;
mod bitsandbytes;
pub(super) mod comfy;
mod compressed_tensors;
mod fp8;
mod gptq;
mod mlx;
mod modelopt;
mod mxfp4;
pub(super) mod torchao;

use std::collections::BTreeSet;

use super::form::{Layer, Role};
use super::json::quoted;
use super::parts::{Parts, Scope};
use crate::error::bail;
use crate::kernels::{Code, Order};
use crate::view::{Grouped, View};
use crate::{Result, Tensor};

/// Of two that have the same names, the earlier takes a layer.
pub(super) const SCHEMES: &[Scheme] = &[
    comfy::MARKED,
    comfy::SCALED,
    bitsandbytes::SCHEME,
    torchao::SCHEME,
    gptq::SCHEME,
    awq::SCHEME,
    compressed_tensors::SCHEME,
    mlx::SCHEME,
    modelopt::SCHEME,
    fp8::IN_MODULE,
    fp8::SCHEME,
    mxfp4::SCHEME,
];

/// The values that share a power of two in MXFP4 and MXFP8.
const MICROSCALED: usize = 32;

/// Reads one layer, with what is known of the settings.
type Read<'s> = Box<dyn Fn(&mut Parts<'_>) -> Result<Layer> + 's>;

/// What it takes to read a scheme's layers where no settings name it.
pub(super) enum Needs {
    /// They describe themselves.
    Nothing,
    /// Their names could be those of another scheme.
    NoOtherSettings,
    Settings,
}

pub(super) struct Scheme {
    pub(super) name: &'static str,
    /// The values of `quant_method` that mean it.
    pub(super) methods: &'static [&'static str],
    /// How the names of codes and their scales end, which gives it away where the settings are lost.
    pub(super) signs: &'static [(&'static str, &'static str)],
    pub(super) needs: Needs,
    /// If a tensor shows that a layer is quantized: what the names of that layer's parts start with.
    pub(super) stem_of: for<'t> fn(&'t Tensor, &Scope<'_>) -> Option<&'t str>,
    /// What follows the stem in the name of the result.
    pub(super) output: &'static str,
    /// Whether its producer quantizes a layer that the model holds as `[I, O]` as `[O, I]` too.
    pub(super) puts_outputs_first: bool,
    /// By what follows the stem.
    pub(super) roles: &'static [(&'static str, Role)],
    /// The parts whose contents are looked at.
    pub(super) read_ahead: &'static [&'static str],
    /// Goes through the settings once, and refuses those that it does not understand.
    pub(super) reader: for<'s> fn(&Scope<'s>) -> Result<Read<'s>>,
}

impl Scheme {
    /// `method` is empty if there are no settings.
    pub(super) fn require_known(method: &str) -> Result<()> {
        let known = || SCHEMES.iter().flat_map(|scheme| scheme.methods).copied();
        if !method.is_empty() && known().all(|known| known != method) {
            bail!(
                Unsupported,
                "the quantization method {} is not supported, only {}",
                quoted(&method.into()),
                Vec::from_iter(BTreeSet::from_iter(known())).join(", ")
            );
        }
        Ok(())
    }

    pub(super) fn role_of(&self, suffix: &str) -> Role {
        self.roles.iter().find(|(known, _)| *known == suffix).map_or(Role::Other, |&(_, role)| role)
    }
}

/// The last axis of `words`, all of it, as codes of `bits` bits.
fn unpack_rows(words: &View, bits: usize, order: Order) -> Result<View> {
    let Some((&len, outer)) = words.shape().split_last() else { bail!(Malformed, "its codes have no axis") };
    let row_bits = len.saturating_mul(8 * words.dtype().size());
    if !row_bits.is_multiple_of(bits) {
        bail!(Malformed, "rows of {row_bits} bits do not hold whole codes of {bits} bits");
    }
    words.unpack(outer.len(), row_bits / bits, bits, order)
}

/// Floats of four bits, with a scale for every `group` of them along the rows.
fn float4(words: &View, scales: View, group: usize) -> Result<Grouped> {
    Ok(Grouped::along_rows(unpack_rows(words, 4, Order::Rising)?, scales, group).table(Code::e2m1()))
}
