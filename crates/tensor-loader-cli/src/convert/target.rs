//! What the target's path asks for: a file, a folder or stdout, and in which format.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use tensor_loader::{SaveFormat, is_folder_target};

use crate::failure::Failure;
use crate::input;

pub(super) enum Target {
    File(PathBuf),
    /// It ends in a separator, by which the library knows a folder.
    Folder(PathBuf),
    Stdout,
}

impl Target {
    pub(super) fn of(path: &Path) -> Self {
        if path.as_os_str() == "-" {
            return Self::Stdout;
        }
        if is_folder_target(path) { Self::Folder(path.join("")) } else { Self::File(path.to_owned()) }
    }

    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) | Self::Folder(path) => Some(path),
            Self::Stdout => None,
        }
    }

    pub(super) fn format(&self, chosen: Option<SaveFormat>) -> Result<SaveFormat> {
        let names: Vec<_> = SaveFormat::ALL.iter().map(|format| format.name()).collect();
        let choices = format!("--format takes {}", names.join(", "));
        match (self, chosen) {
            (Self::Stdout, _) if io::stdout().is_terminal() => {
                bail!(
                    Failure::usage("the target - is stdout, which is a terminal")
                        .hint("./- is a file of that name")
                )
            }
            (_, Some(format)) => Ok(format),
            (Self::Folder(_), None) => Ok(SaveFormat::Safetensors),
            (Self::Stdout, None) => bail!(Failure::usage("writing to stdout needs a format").hint(choices)),
            (Self::File(path), None) => SaveFormat::from_path(path).ok_or_else(|| {
                Failure::usage(format_args!("the extension of {} names no format", input::label(path)))
                    .hint(format!("{choices}; --quantize writes a CTranslate2 model"))
                    .hint(format!("{} is a folder, ready to serve", input::label(&path.join(""))))
                    .into()
            }),
        }
    }

    /// Where large inflated data goes: the nearest folder that exists, since the target's disk must have room.
    pub(super) fn scratch_folder(&self) -> PathBuf {
        let Some(path) = self.path().filter(|path| input::as_url(path).is_none()) else {
            return std::env::temp_dir();
        };
        path.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new(".")).to_owned()
    }
}
