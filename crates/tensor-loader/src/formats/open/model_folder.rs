//! Opens a path: a file, or the model in a folder.

use super::file::HEAD;
use super::foreign::hides_contents;
use super::pipeline::{self, Component};
use super::row::Formats;
use super::{hub_cache, leftovers};
use crate::catalog::{Builder, Config};
use crate::container::Folder;
use crate::error::bail;
use crate::hub::weights::{self as weight_names, INDEX, Shard};
use crate::hub::{self, CONFIG, keys};
use crate::source::Address;
use crate::{Format, Result};

/// The file that a folder's weights are read from.
struct Choice {
    file: String,
    /// The name that it would have as the usual weights, which says whether it is an index.
    plain: String,
}

impl From<String> for Choice {
    fn from(file: String) -> Self {
        Self { plain: file.clone(), file }
    }
}

fn try_usual_names(folder: &mut Folder<'_>) -> Result<()> {
    folder.try_names(
        weight_names::usual().chain(hub::usual_side_files().chain([".metadata"]).map(str::to_owned)),
    )
}

/// Opens the config, the usual weights and their shards at once. In a store, each would wait for the last.
fn open_likely_files(folder: &mut Folder<'_>) -> Result<()> {
    let Some(usual) = weight_names::usual().find(|name| folder.has(name)) else { return Ok(()) };
    let sharded = usual.strip_suffix(INDEX).and_then(|plain| plain.rsplit_once('.'));
    let is_shard = |name: &str| {
        sharded.is_some_and(|(stem, extension)| name.starts_with(stem) && name.ends_with(extension))
            && Shard::of(name).is_some()
    };
    let names = folder
        .names()
        .map(|(_, name)| name)
        .filter(|&name| name == usual || name == CONFIG || is_shard(name));
    let names: Vec<_> = names.map(str::to_owned).collect();
    folder.open_ahead(names.iter().map(String::as_str))
}

/// A file that only the config could make the model's weights.
fn unusual_weights<'f>(folder: &'f Folder<'_>) -> Option<&'f str> {
    folder.names().map(|(_, name)| name).find(|&name| {
        name.trim_end_matches(INDEX).ends_with(".safetensors")
            && Shard::of(name).is_none()
            && weight_names::usual().all(|usual| usual != name)
    })
}

/// What transformers would load: the file that the config names, or else the first of the usual names.
fn named_weights(builder: &mut Builder, folder: &mut Folder<'_>) -> Result<Option<Choice>> {
    let config = folder.get(CONFIG)?.map(|file| Config::read(CONFIG, &file)).transpose()?;
    let Some(file) = config.as_ref().and_then(|config| config.get(keys::WEIGHTS_FILE).as_str()) else {
        let usual = weight_names::usual().find(|name| folder.has(name));
        if let Some(damage) = config.as_ref().and_then(|config| config.require().err())
            && let Some(other) = unusual_weights(folder).filter(|_| usual.is_some())
        {
            let reason = format!("it may name {other:?} as the weights, but cannot be read: {damage}");
            builder.under(CONFIG, |builder| builder.skip(reason))?;
        }
        return Ok(usual.map(Choice::from));
    };
    folder.open(&[file]).map_err(|error| error.at("transformers_weights in config.json"))?;
    Ok(Some(file.to_owned().into()))
}

fn only_variant(folder: &Folder<'_>) -> Result<Option<Choice>> {
    let variants = weight_names::variants(folder.names().map(|(_, name)| name));
    let Some(first) = variants.first() else { return Ok(None) };
    if variants.iter().any(|other| other.word != first.word) {
        let files: Vec<_> = variants.iter().take(8).map(|variant| variant.file).collect();
        bail!(Ambiguous, "the folder holds several variants of the weights; open one: {files:?}");
    }
    Ok(Some(Choice { file: first.file.to_owned(), plain: first.plain.clone() }))
}

impl Formats {
    pub(crate) fn read_address(self, builder: &mut Builder, address: &Address) -> Result<()> {
        if address.is_known_folder() {
            return self.read_model_folder(builder, address);
        }
        match address.open(&builder.context) {
            Ok(file) => self
                .read_beside(builder, &file, &mut || Folder::at(file.context(), &address.parent()).map(Some)),
            // A store has no empty folders, so a folder without a file is a path that does not exist.
            Err(missing) if address.may_be_folder_after(&missing) => {
                match self.model_folder(builder, address)? {
                    folder if folder.len() == 0 && folder.subfolders().is_empty() => Err(missing),
                    folder => self.read_model(builder, folder),
                }
            }
            Err(error) => Err(error),
        }
    }

    fn read_model_folder(self, builder: &mut Builder, address: &Address) -> Result<()> {
        let folder = self.model_folder(builder, address)?;
        self.read_model(builder, folder)
    }

    fn model_folder(self, builder: &Builder, address: &Address) -> Result<Folder<'static>> {
        let mut folder = hub_cache::current_revision(&builder.context, address)?;
        try_usual_names(&mut folder)?;
        open_likely_files(&mut folder)?;
        Ok(folder)
    }

    fn read_model(self, builder: &mut Builder, mut folder: Folder<'_>) -> Result<()> {
        let components = pipeline::components(&mut folder)?;
        if !self.read_pipeline(builder, &folder, components.as_deref().unwrap_or_default())?
            && !self.read_weights(builder, &mut folder)?
        {
            components.as_ref().map_err(Clone::clone)?;
            // A pointer in place of the weights is the likeliest reason that there are none.
            let heads = self.heads(&folder)?;
            let hidden = heads
                .iter()
                .find_map(|(name, head)| Some(hides_contents(head)?.at(format_args!("{name:?}"))));
            let cause = hidden.map_or("no model file, index or distributed checkpoint".to_owned(), |error| {
                error.to_string()
            });
            bail!(UnknownFormat, "the folder holds no weights: {cause}");
        }
        leftovers::add(builder, &mut folder)?;
        let is_component =
            |name: &String| components.iter().flatten().any(|component| component.name == *name);
        builder.notes.folders.retain(|name| !is_component(name));
        Ok(())
    }

    /// Reads each component under its name, and says whether any had weights.
    fn read_pipeline(
        self,
        builder: &mut Builder,
        folder: &Folder<'_>,
        components: &[Component],
    ) -> Result<bool> {
        let (mut has_weights, mut missing) = (false, Vec::new());
        for Component { name, needs_weights } in components {
            let mut part = builder.for_part();
            let is_read = folder.subfolder(name)?.map_or(Ok(false), |mut component| {
                try_usual_names(&mut component)?;
                let is_read = self.read_weights(&mut part, &mut component)?;
                leftovers::add(&mut part, &mut component).map(|()| is_read)
            });
            if is_read.map_err(|error| error.at(format_args!("component {name:?}")))? {
                has_weights = true;
                builder.set_format(Format::Archive);
            } else if *needs_weights {
                missing.push(name);
            }
            builder.under(name, |builder| builder.absorb(&part.finish()))?;
        }
        for name in missing.iter().filter(|_| has_weights) {
            builder.under(name, |builder| {
                builder.skip("the pipeline has this component, but its folder holds no weights")
            })?;
        }
        Ok(has_weights)
    }

    /// Reads the one model of a folder, and says whether it has any.
    fn read_weights(self, builder: &mut Builder, folder: &mut Folder<'_>) -> Result<bool> {
        let mut choice = named_weights(builder, folder)?;
        if choice.is_none() {
            if self.read_marked_folders(builder, folder)? {
                return Ok(true);
            }
            choice = only_variant(folder)?;
        }
        if choice.is_none() {
            choice = self.only_weight_file(folder)?.map(Choice::from);
        }
        let Some(Choice { file, plain }) = choice else { return Ok(false) };
        if !self.read_marked(builder, folder, &plain, &file)? {
            self.read_beside(builder, &folder.region(&file)?, &mut || Ok(Some(folder.around(&file))))?;
        }
        Ok(true)
    }

    /// The files that may be weights by their names, with their first bytes.
    fn heads<'f>(self, folder: &'f Folder<'_>) -> Result<Vec<(&'f str, Vec<u8>)>> {
        let files: Vec<_> = folder.names().filter(|&(_, name)| name != hub::TRAINING_ARGUMENTS).collect();
        folder.side_by_side(&files, |&(position, name)| Ok((name, folder.file(position)?.head(HEAD)?)))
    }

    fn only_weight_file(self, folder: &Folder<'_>) -> Result<Option<String>> {
        let heads = self.heads(folder)?;
        let found: Vec<_> =
            heads.iter().filter(|(_, head)| self.may_hold_weights(head)).map(|(name, _)| *name).collect();
        match found.as_slice() {
            [] => Ok(None),
            [shard, ..] if found.iter().all(|name| Shard::of(name).is_some_and(|shard| shard.count > 1)) => {
                bail!(Malformed, "the folder holds shards such as {shard:?}, but their {INDEX} is missing")
            }
            [only] => Ok(Some((*only).to_owned())),
            _ => bail!(
                Ambiguous,
                "the folder holds {} weight files; open one: {:?}",
                found.len(),
                &found[..found.len().min(8)]
            ),
        }
    }
}
