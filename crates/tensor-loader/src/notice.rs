//! What a user should be told about work that succeeds.

use std::fmt;
use std::sync::Arc;

/// Names that a notice prints, and the characters that it keeps of each.
const NAMES: usize = 3;
const NAME_CHARS: usize = 80;

/// Something that a step or a write left out or changed. Prints as one line, with its first names escaped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    what: String,
    names: Arc<[String]>,
    is_routine: bool,
}

impl Notice {
    pub(crate) fn new(what: impl Into<String>) -> Self {
        Self { what: what.into(), names: [].into(), is_routine: false }
    }

    /// `None` if there is no name.
    pub(crate) fn about(what: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> Option<Self> {
        let names: Arc<[_]> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
        (!names.is_empty()).then(|| Self { names, ..Self::new(what) })
    }

    pub(crate) fn routine(self) -> Self {
        Self { is_routine: true, ..self }
    }

    /// Says that it concerns this component of a pipeline.
    pub(crate) fn place_in(&mut self, component: &str) {
        self.what = format!("component {component:?}: {}", self.what);
    }

    /// What happened, without the names.
    pub fn what(&self) -> &str {
        &self.what
    }

    /// All tensors, files or settings that it happened to.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Whether it is just what the step is for, such as a state dict's lack of the optimizer, and so is worth no
    /// warning.
    pub fn is_routine(&self) -> bool {
        self.is_routine
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.what)?;
        for (position, name) in self.names.iter().take(NAMES).enumerate() {
            f.write_str(if position == 0 { ": " } else { ", " })?;
            match name.char_indices().nth(NAME_CHARS) {
                Some((end, _)) => write!(f, "{:?}", format!("{}…", &name[..end]))?,
                None => write!(f, "{name:?}")?,
            }
        }
        match self.names.len().saturating_sub(NAMES) {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}
