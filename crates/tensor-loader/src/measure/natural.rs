//! The order in which people expect names.

use std::cmp::Ordering;

/// Compares runs of digits as numbers, so that `layers.2` comes before `layers.10`. Only equal names are equal.
///
/// ```
/// let mut names = ["layers.10.bias", "layers.2.bias", "head"];
/// names.sort_by(|a, b| tensor_loader::natural_order(a, b));
/// assert_eq!(names, ["head", "layers.2.bias", "layers.10.bias"]);
/// ```
pub fn natural_order(a: &str, b: &str) -> Ordering {
    units(a).cmp(units(b)).then_with(|| a.cmp(b))
}

/// Each number and each other byte, as a key. A number stands where a digit would, and of two the longer is greater.
fn units(name: &str) -> impl Iterator<Item = (u8, usize, &[u8])> {
    name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|unit| {
        if !unit[0].is_ascii_digit() {
            return (unit[0], 0, &unit[..0]);
        }
        let digits = &unit[unit.iter().take_while(|&&digit| digit == b'0').count()..];
        (b'0', digits.len(), digits)
    })
}
