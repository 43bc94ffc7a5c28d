//! Names and numbers, spelled for people.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};

use indicatif::{DecimalBytes, HumanCount};
use tensor_loader::{Number, Statistics, Tensor};

/// Characters that are kept of a text that is only mentioned.
const MENTION_CHARS: usize = 80;

/// Whether a terminal would act on this character, or reorder or hide text because of it.
pub(super) fn is_hazard(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}'
        )
}

/// `text` on one line, with nothing in it that a terminal would act on.
pub(crate) fn escaped(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hazard) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_hazard(character) { safe.extend(character.escape_default()) } else { safe.push(character) }
    }
    safe.into()
}

/// The start of `value`. The rest is never formatted, so mentioning a huge value many times is cheap.
pub(crate) fn shortened(value: impl Display) -> String {
    struct Start(String, usize);

    impl Write for Start {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            text.chars().try_for_each(|character| {
                self.1 = self.1.checked_sub(1).ok_or(fmt::Error)?;
                self.0.write_char(character)
            })
        }
    }

    let mut start = Start(String::new(), MENTION_CHARS);
    if write!(start, "{value}").is_err() {
        start.0.push('…');
    }
    start.0
}

/// Such as `1 tensor` or `1,024 tensors`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

pub(crate) fn grouped(count: u64) -> String {
    HumanCount(count).to_string()
}

pub(crate) fn size(bytes: u64) -> String {
    DecimalBytes(bytes).to_string()
}

/// Such as `"a", "b", "c" and 5 more`.
pub(crate) fn a_few<'n>(mut names: impl Iterator<Item = &'n str>) -> String {
    let first: Vec<_> = names.by_ref().take(3).map(|name| format!("\"{}\"", shortened(name))).collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {} more", first.join(", "), grouped(more as u64)),
    }
}

/// `text` as one word of a shell.
pub(crate) fn quoted(text: &str) -> Cow<'_, str> {
    let is_plain = text.chars().all(|character| character.is_alphanumeric() || "._-/".contains(character));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")).into() }
}

/// `value` to six significant digits, without trailing zeros.
pub(crate) fn rounded(value: f64) -> String {
    let value = format!("{value:.5e}").parse().unwrap_or(value);
    if value == 0.0 || (1e-4..1e6).contains(&value.abs()) {
        value.to_string()
    } else {
        format!("{value:e}").to_lowercase()
    }
}

/// The minimum, the maximum and the mean.
pub(crate) fn range_and_mean(statistics: &Statistics) -> Option<[String; 3]> {
    let [min, max] = [statistics.min()?, statistics.max()?].map(|number| match number {
        Number::Integer(value) => value.to_string(),
        _ => rounded(number.parts()[0]),
    });
    Some([min, max, rounded(statistics.mean()?)])
}

/// What sets `tensor` apart from an ordinary, dense one.
pub(crate) fn special_kind(tensor: &Tensor) -> Option<&'static str> {
    let kinds =
        [(!tensor.has_data(), "meta"), (tensor.is_quantized(), "quantized"), (tensor.is_sparse(), "sparse")];
    kinds.into_iter().find_map(|(applies, kind)| applies.then_some(kind))
}
