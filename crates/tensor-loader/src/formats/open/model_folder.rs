//! Opens a path: a file, or the model in a folder.

use std::io;

use super::file::HEAD;
use super::hub_cache;
use super::row::Formats;
use crate::catalog::Builder;
use crate::container::Folder;
use crate::error::bail;
use crate::source::Address;
use crate::{Error, Result};

/// The names that libraries give a model's weights, in the order in which they prefer them.
const USUAL_NAMES: &[&str] = &[
    "model.safetensors",
    "pytorch_model.bin",
    "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.bin",
    "adapter_model.safetensors",
    "adapter_model.bin",
    "model.bin",
];

/// What else is worth asking for in a folder that cannot be listed.
const USUAL_SIDE_FILES: &[&str] = &[
    ".metadata",
    "adapter_config.json",
    "added_tokens.json",
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "hf_quant_config.json",
    "merges.txt",
    "preprocessor_config.json",
    "quantize_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "vocab.json",
    "vocab.txt",
];

const INDEX: &str = ".index.json";

fn usual_names() -> impl Iterator<Item = String> {
    USUAL_NAMES.iter().flat_map(|name| [name.to_string(), format!("{name}{INDEX}")])
}

impl Formats {
    pub(crate) fn read_address(self, builder: &mut Builder, address: &Address) -> Result<()> {
        if address.is_known_folder() {
            return self.read_model_folder(builder, address);
        }
        let is_no_file = |error: &Error| {
            let kind = error.io_error().map(io::Error::kind);
            matches!(
                (address, kind),
                (Address::Store(..), Some(io::ErrorKind::NotFound | io::ErrorKind::IsADirectory))
            )
        };
        match address.open(&builder.context) {
            Ok(file) => self
                .read_beside(builder, &file, &mut || Folder::at(file.context(), &address.parent()).map(Some)),
            // A store has no empty folders, so a folder without a file is a path that does not exist.
            Err(missing) if is_no_file(&missing) => match self.model_folder(builder, address)? {
                folder if folder.len() == 0 && folder.subfolders().is_empty() => Err(missing),
                folder => self.read_model(builder, folder),
            },
            Err(error) => Err(error),
        }
    }

    fn read_model_folder(self, builder: &mut Builder, address: &Address) -> Result<()> {
        let folder = self.model_folder(builder, address)?;
        self.read_model(builder, folder)
    }

    fn model_folder(self, builder: &Builder, address: &Address) -> Result<Folder<'static>> {
        let mut folder = hub_cache::current_revision(&builder.context, address)?;
        folder.try_names(usual_names().chain(USUAL_SIDE_FILES.iter().map(|name| name.to_string())))?;
        Ok(folder)
    }

    fn read_model(self, builder: &mut Builder, mut folder: Folder<'_>) -> Result<()> {
        let name = match usual_names().find(|name| folder.has(name)) {
            Some(name) => name,
            None if self.read_layouts(builder, &mut folder)? => return builder.add_unopened(&mut folder),
            None => self.only_weight_file(&folder)?,
        };
        if !self.read_marked(builder, &mut folder, &name)? {
            self.read_beside(builder, &folder.region(&name)?, &mut || Ok(Some(folder.around(&name))))?;
        }
        builder.add_unopened(&mut folder)
    }

    fn only_weight_file(self, folder: &Folder<'_>) -> Result<String> {
        let files: Vec<_> = folder.names().collect();
        let heads = folder.side_by_side(&files, |&(position, _)| folder.file(position)?.head(HEAD))?;
        let found: Vec<_> = files
            .iter()
            .zip(heads)
            .filter(|(_, head)| self.may_hold_weights(head))
            .map(|((_, name), _)| *name)
            .collect();
        match found.as_slice() {
            [] => bail!(
                UnknownFormat,
                "the folder holds no weights: no model file, index or distributed checkpoint"
            ),
            [only] => Ok((*only).to_owned()),
            _ => bail!(
                Ambiguous,
                "the folder holds {} weight files; open one: {:?}",
                found.len(),
                &found[..found.len().min(8)]
            ),
        }
    }
}
