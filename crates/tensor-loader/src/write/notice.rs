//! What a user should be told about a write that succeeds.

use std::fmt::{self, Write};

/// Names that a notice spells out, and the characters that it keeps of each.
const NAMES: usize = 3;
const NAME_CHARS: usize = 80;

/// A way in which the target differs from what was given, such as metadata that is left behind. Prints as one
/// line, with names escaped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice(String);

impl Notice {
    pub(super) fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Such as `what: "a", "b", "c" and 5 more`. `None` if there is no name.
    pub(super) fn about(what: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> Option<Self> {
        let mut names = names.into_iter();
        let quoted =
            names.by_ref().take(NAMES).map(|name| match name.as_ref().char_indices().nth(NAME_CHARS) {
                Some((end, _)) => format!("{:?}", format!("{}…", &name.as_ref()[..end])),
                None => format!("{:?}", name.as_ref()),
            });
        let quoted: Vec<_> = quoted.collect();
        let mut text = format!("{what}: {}", quoted.join(", "));
        if let more @ 1.. = names.count() {
            let _ = write!(text, " and {more} more");
        }
        (!quoted.is_empty()).then_some(Self(text))
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
