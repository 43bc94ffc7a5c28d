//! torchao's `Float8Tensor`: `X._weight_qdata * X._weight_scale`.
//!
//! The metadata of the safetensors file has JSON under `X.weight`, with the class and the size of a block.

use super::{Layer, Scheme};
use crate::Result;
use crate::catalog::parse_json;
use crate::derive::dequantize::parts::Parts;
use crate::derive::dequantize::settings::{positive, quoted};
use crate::error::bail;
use crate::view::{Dims, Grouped};

pub(super) const SCHEME: Scheme = Scheme {
    methods: &["torchao"],
    signs: &[("._weight_qdata", "._weight_scale")],
    needs_settings: false,
    check: |_| Ok(()),
    stem_of: |tensor| tensor.name().rsplit_once("._weight_").map(|(stem, _)| stem),
    output: ".weight",
    read_ahead: &[],
    read,
};

fn read(parts: &mut Parts<'_>) -> Result<Layer> {
    let key = format!("{}__metadata__.{}.weight", parts.component_prefix, parts.full_stem);
    let Some(text) = parts.catalog.notes.metadata.get(&key).and_then(|value| value.as_str()) else {
        bail!(Malformed, "the file's metadata does not describe it");
    };
    let description = parse_json(text.as_bytes()).map_err(|error| error.at("its metadata"))?;
    if description["_type"] != "Float8Tensor" {
        bail!(Unsupported, "the class {} is not supported, only Float8Tensor", quoted(&description["_type"]));
    }
    let (codes, scales) = (parts.float8("._weight_qdata")?, parts.float("._weight_scale")?);
    let lengths = description["_data"]["block_size"].as_array().into_iter().flatten();
    let block: Dims = lengths
        .take(codes.shape().len() + 1)
        .map(|len| positive(len, "block_size"))
        .collect::<Result<_>>()?;
    let grid = Grouped::grid(codes.shape(), &block);
    let is_single = scales.len() == 1 && grid.iter().all(|&len| len == 1);
    let scales = if is_single { scales.reshape(&grid)? } else { scales };
    Ok(("torchao fp8".into(), Grouped::new(codes, scales, &block).finish()?))
}
