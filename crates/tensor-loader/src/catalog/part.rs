use std::fmt;
use std::path::{Path, PathBuf};

use crate::Format;

/// Says that a file is just one rank's part of a checkpoint: its tensors are pieces, placeholders or rounded
/// copies. Prints as a sentence that names the folder to open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub(crate) format: Format,
    pub(crate) folder: Option<PathBuf>,
}

impl Part {
    /// The folder that opens as the whole model. `None` if the file was not opened by a path.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "this file is only a part of a split checkpoint ({}); for the whole model, open ",
            self.format
        )?;
        match &self.folder {
            Some(folder) => write!(f, "the folder {folder:?}"),
            None => f.write_str("its folder"),
        }
    }
}
