//! Floats narrower than `f32`, to and from it, with PyTorch's results for every NaN and overflow.
//!
//! These are free of branches once inlined, so their loops vectorize on every instruction set.

const SIGN: u32 = 1 << 31;
const INFINITY: u32 = 0x7f80_0000;
const QUIET: u32 = 0x0040_0000;

/// Rounds the magnitude of `value` to the nearest code, ties to even, as if exponents had no upper end.
#[inline(always)]
fn narrow<const MANTISSA: u32, const BIAS: u32>(value: f32) -> u32 {
    let (magnitude, dropped, rebias) = (value.to_bits() & !SIGN, 23 - MANTISSA, (127 - BIAS) << 23);
    // Adding a power of two whose last place is the subnormal step lets the hardware round.
    let anchor = rebias + ((dropped + 1) << 23);
    let subnormal = (f32::from_bits(magnitude) + f32::from_bits(anchor)).to_bits().wrapping_sub(anchor);
    let rounding = (1 << (dropped - 1)) - 1 + (magnitude >> dropped & 1);
    let normal = magnitude.wrapping_sub(rebias).wrapping_add(rounding) >> dropped;
    if magnitude < rebias + (1 << 23) { subnormal } else { normal }
}

/// The `f32` bits of a finite code without its sign.
#[inline(always)]
fn widen<const MANTISSA: u32, const BIAS: u32>(code: u32) -> u32 {
    let step = f32::from_bits((128 - BIAS - MANTISSA) << 23);
    let subnormal = (code as i32 as f32 * step).to_bits();
    if code < 1 << MANTISSA { subnormal } else { (code << (23 - MANTISSA)) + ((127 - BIAS) << 23) }
}

#[inline(always)]
fn sign8(value: f32) -> u8 {
    (value.to_bits() >> 24) as u8 & 0x80
}

#[inline(always)]
fn signed8(code: u8, magnitude: u32) -> f32 {
    f32::from_bits(u32::from(code & 0x80) << 24 | magnitude)
}

/// Rounds toward zero and marks an inexact result in its last bit, so that rounding it again gives what
/// rounding `value` once would.
#[inline(always)]
pub(super) fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    let is_inexact = f64::from(nearest) != value && !value.is_nan();
    let went_up = f64::from(nearest).abs() > value.abs();
    f32::from_bits((nearest.to_bits() - u32::from(went_up)) | u32::from(is_inexact))
}

#[inline(always)]
pub(super) fn from_f16(code: u16) -> f32 {
    let magnitude = u32::from(code & 0x7fff);
    let special = INFINITY | magnitude << 13 | if magnitude > 0x7c00 { QUIET } else { 0 };
    f32::from_bits(
        u32::from(code & 0x8000) << 16
            | if magnitude < 0x7c00 { widen::<10, 15>(magnitude) } else { special },
    )
}

#[inline(always)]
pub(super) fn to_f16(value: f32) -> u16 {
    let bits = value.to_bits();
    let magnitude =
        if value.is_nan() { 0x7e00 | (bits >> 13 & 0x3ff) } else { narrow::<10, 15>(value).min(0x7c00) };
    (bits >> 16 & 0x8000 | magnitude) as u16
}

#[inline(always)]
pub(super) fn from_bf16(code: u16) -> f32 {
    f32::from_bits(u32::from(code) << 16)
}

#[inline(always)]
pub(super) fn to_bf16(value: f32, nan: u16) -> u16 {
    let bits = value.to_bits();
    if value.is_nan() { nan } else { (bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16) as u16 }
}

#[inline(always)]
pub(crate) fn from_e4m3fn(code: u8) -> f32 {
    signed8(code, if code & 0x7f == 0x7f { 0x7ff0_0000 } else { widen::<3, 7>(u32::from(code & 0x7f)) })
}

#[inline(always)]
pub(super) fn to_e4m3fn(value: f32) -> u8 {
    sign8(value) | if value.is_nan() { 0x7f } else { narrow::<3, 7>(value).min(0x7e) as u8 }
}

#[inline(always)]
pub(super) fn from_e5m2(code: u8) -> f32 {
    from_f16(u16::from(code) << 8)
}

#[inline(always)]
pub(super) fn to_e5m2(value: f32) -> u8 {
    sign8(value) | if value.is_nan() { 0x7f } else { narrow::<2, 15>(value).min(0x7c) as u8 }
}

/// The `fnuz` forms spend the code of negative zero on their only NaN.
#[inline(always)]
pub(super) fn from_fnuz<const MANTISSA: u32, const BIAS: u32>(code: u8) -> f32 {
    if code == 0x80 {
        f32::from_bits(INFINITY | 1)
    } else {
        signed8(code, widen::<MANTISSA, BIAS>(u32::from(code & 0x7f)))
    }
}

#[inline(always)]
pub(super) fn to_fnuz<const MANTISSA: u32, const BIAS: u32>(value: f32) -> u8 {
    match narrow::<MANTISSA, BIAS>(value) {
        0 => 0,
        0x80.. => 0x80,
        code => sign8(value) | code as u8,
    }
}

#[inline(always)]
pub(super) fn from_e8m0fnu(code: u8) -> f32 {
    f32::from_bits(match code {
        0 => 1 << 22,
        0xff => INFINITY | 1,
        _ => u32::from(code) << 23,
    })
}

#[inline(always)]
pub(super) fn to_e8m0fnu(value: f32) -> u8 {
    let magnitude = value.to_bits() & !SIGN;
    // Halfway rounds up. The smallest code is a subnormal `f32`, so its halfway point lies elsewhere.
    if magnitude < 3 << 21 { 0 } else { ((magnitude + (1 << 22)) >> 23).min(0xff) as u8 }
}

#[inline(always)]
pub(super) fn from_e5m3fnu(code: u8) -> f32 {
    f32::from_bits(if code == 0xff { INFINITY | QUIET } else { widen::<3, 15>(code.into()) })
}

#[inline(always)]
pub(super) fn to_e5m3fnu(value: f32) -> u8 {
    if value.is_nan() { 0xff } else { narrow::<3, 15>(value).min(0xfe) as u8 }
}
