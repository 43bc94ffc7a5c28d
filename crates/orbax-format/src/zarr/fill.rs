//! The fill value, from JSON to an element's bytes.

use half::{bf16, f16};
use serde_json::Value;

use crate::element::Family;
use crate::error::{bail, quoted};
use crate::{ElementType, Result};

/// The bits of a float of the type `name`. Of those with 8 bits or fewer, only zero is known by its value.
fn float(json: &Value, name: &str) -> Option<u128> {
    let value = match json.as_str() {
        None => json.as_f64()?,
        Some("NaN") => f64::NAN,
        Some("Infinity") => f64::INFINITY,
        Some("-Infinity") => f64::NEG_INFINITY,
        Some(text) => return u64::from_str_radix(text.strip_prefix("0x")?, 16).ok().map(u128::from),
    };
    Some(match name {
        "float16" => f16::from_f64(value).to_bits().into(),
        "bfloat16" => bf16::from_f64(value).to_bits().into(),
        "float32" | "complex64" => (value as f32).to_bits().into(),
        "float64" | "complex128" => value.to_bits().into(),
        // This type has no zero, and TensorStore's default for it is the byte 0.
        "float8_e8m0fnu" if value == 2f64.powi(-127) => 0,
        _ => return (value.to_bits() == 0).then_some(0),
    })
}

/// Zarr 2 may have none, and TensorStore then reads zeros.
pub(super) fn parse(json: &Value, element: ElementType) -> Result<Vec<u8>> {
    let bits = match element.family {
        _ if json.is_null() => Some(0),
        Family::Bool => json.as_bool().map(u128::from),
        Family::Signed => json.as_i64().map(|value| value as u128),
        Family::Unsigned => json.as_u64().map(u128::from),
        Family::Float => float(json, element.name()),
        Family::Complex => float(&json[0], element.name())
            .zip(float(&json[1], element.name()))
            .map(|(real, imaginary)| real | imaginary << (element.bits() / 2)),
    };
    match bits {
        Some(bits) => Ok(bits.to_le_bytes()[..element.size()].to_vec()),
        None => bail!(
            Unsupported,
            "the fill value {} of {} is not supported",
            quoted(&json.to_string()),
            element.name()
        ),
    }
}
