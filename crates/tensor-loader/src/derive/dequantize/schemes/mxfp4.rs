//! The experts of gpt-oss: 4-bit floats, with a power of two for every 32.
//!
//! `P_blocks` is `[E, O, I/32, 16]` bytes and `P_scales` is `[E, O, I/32]`. The model wants `P` as `[E, I, O]`.

use super::{Needs, Scheme};
use crate::derive::dequantize::form::{Arrangement, Layer, Role};
use crate::derive::dequantize::known::COMMON;
use crate::derive::dequantize::parts::{Parts, Scope, stem_before};
use crate::kernels::{Code, Order};
use crate::view::Grouped;
use crate::{DType, Result, Tensor};

pub(super) const SCHEME: Scheme = Scheme {
    name: "mxfp4",
    methods: &["mxfp4"],
    signs: &[("_blocks", "_scales"), (".blocks", ".scales")],
    needs: Needs::NoOtherSettings,
    stem_of,
    output: "",
    puts_outputs_first: false,
    roles: &[("_scales", Role::Scales)],
    read_ahead: &[],
    reader: |scope| {
        scope.account_for(&scope.settings.json, &[COMMON])?;
        Ok(Box::new(read))
    },
};

const GROUP: usize = 32;

/// Without settings, it takes both names and bytes to show a layer.
fn stem_of<'t>(tensor: &'t Tensor, scope: &Scope<'_>) -> Option<&'t str> {
    let stem = stem_before(tensor, &["_blocks", "_scales"]).filter(|_| tensor.shape().len() > 2)?;
    let has_bytes = |suffix| scope.part(stem, suffix).is_some_and(|part| part.dtype().size() == 1);
    (!scope.settings.method.is_empty() || (has_bytes("_blocks") && has_bytes("_scales"))).then_some(stem)
}

fn read(parts: &mut Parts<'_>) -> Result<Layer> {
    let (blocks, scales) = (parts.typed("_blocks", DType::UInt8)?, parts.exponents("_scales")?);
    let &[experts, outputs, groups, 16] = blocks.shape() else {
        return Err(parts.misfit("_blocks", &blocks, "[experts, outputs, groups, 16]"));
    };
    let scales = parts.shaped("_scales", scales, &[experts, outputs, groups])?.permute(&[0, 2, 1])?;
    // Transposing the packed bytes moves an eighth of what transposing the values would.
    let bytes = blocks.reshape(&[experts, outputs, groups * (GROUP / 2)])?.permute(&[0, 2, 1])?;
    let codes = bytes.unpack(1, groups * GROUP, 4, Order::Rising)?;
    let values = Grouped::new(codes, scales, &[1, GROUP, 1]).table(Code::e2m1());
    Ok(Layer::new("mxfp4", 4, values)?.arranged(Arrangement::Other))
}
