//! The experts of gpt-oss: 4-bit floats, with a power of two for every 32.
//!
//! `P_blocks` is `[E, O, I/32, 16]` bytes and `P_scales` is `[E, O, I/32]`. The model wants `P` as `[E, I, O]`.

use super::{Layer, Scheme};
use crate::derive::dequantize::parts::{Parts, stem_before};
use crate::kernels::{Code, Order};
use crate::view::Grouped;
use crate::{DType, Result};

pub(super) const SCHEME: Scheme = Scheme {
    methods: &["mxfp4"],
    signs: &[("_blocks", "_scales"), (".blocks", ".scales")],
    needs_settings: false,
    check: |_| Ok(()),
    stem_of: |tensor| stem_before(tensor, &["_blocks", "_scales"]).filter(|_| tensor.shape().len() > 2),
    output: "",
    read_ahead: &[],
    read,
};

const GROUP: usize = 32;

fn read(parts: &mut Parts<'_>) -> Result<Layer> {
    let (blocks, scales) = (parts.typed("_blocks", DType::UInt8)?, parts.exponents("_scales")?);
    let &[experts, outputs, groups, 16] = blocks.shape() else {
        return Err(parts.misfit("_blocks", &blocks, "[experts, outputs, groups, 16]"));
    };
    let scales = parts.shaped("_scales", scales, &[experts, outputs, groups])?.permute(&[0, 2, 1])?;
    // Transposing the packed bytes moves an eighth of what transposing the values would.
    let bytes = blocks.reshape(&[experts, outputs, groups * (GROUP / 2)])?.permute(&[0, 2, 1])?;
    let codes = bytes.unpack(1, groups * GROUP, 4, Order::Rising)?;
    Ok(("mxfp4".into(), Grouped::new(codes, scales, &[1, GROUP, 1]).table(Code::e2m1()).finish()?))
}
