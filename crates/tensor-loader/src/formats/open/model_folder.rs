//! Opens a path: a file, or the model in a folder.

use std::io;

use super::file::HEAD;
use super::foreign::{cut_file, data_file, unreadable};
use super::leftovers::{self, try_usual_names};
use super::pipeline::{self, Component};
use super::row::Formats;
use super::yielding::Head;
use super::{hub_cache, run};
use crate::catalog::{Array, Builder, Config};
use crate::container::Folder;
use crate::error::bail;
use crate::hub::weights::{self as weight_names, INDEX, Shard};
use crate::hub::{self, CONFIG, keys};
use crate::source::Address;
use crate::{Error, ErrorKind, Format, Notice, Result};

/// A folder with more files at its top than this is not opened all at once.
const MOST_OPENED_AHEAD: usize = 16;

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

/// Says so if a file that cannot be read is, by its name, only a piece of one.
fn explained(error: Error, name: &str) -> Error {
    match cut_file(name).or_else(|| data_file(name)).filter(|_| error.kind() != ErrorKind::Io) {
        Some(advice) => error.at(advice),
        None => error,
    }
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
                .read_beside(builder, &file, &mut || Folder::at(file.context(), &address.parent()).map(Some))
                .map_err(|error| explained(error, address.file_name())),
            // A store has no empty folders, so a folder without a file is a path that does not exist.
            Err(missing) if address.may_be_folder_after(&missing) => {
                match self.model_folder(builder, address) {
                    Ok(folder) if folder.len() == 0 && folder.subfolders().is_empty() => {
                        self.read_completed(builder, address, missing)
                    }
                    Err(missing) if address.may_be_folder_after(&missing) => {
                        self.read_completed(builder, address, missing)
                    }
                    folder => self.read_model(builder, folder?),
                }
            }
            Err(missing)
                if missing.io_error().is_some_and(|cause| cause.kind() == io::ErrorKind::NotFound) =>
            {
                self.read_completed(builder, address, missing)
            }
            Err(error) => Err(error),
        }
    }

    fn read_completed(self, builder: &mut Builder, address: &Address, missing: Error) -> Result<()> {
        let whole = self.completed(&builder.context, address)?.ok_or(missing)?;
        let file = whole.open(&builder.context)?;
        self.read_beside(builder, &file, &mut || Folder::at(file.context(), &whole.parent()).map(Some))
    }

    fn read_model_folder(self, builder: &mut Builder, address: &Address) -> Result<()> {
        let folder = self.model_folder(builder, address)?;
        self.read_model(builder, folder)
    }

    fn model_folder(self, builder: &mut Builder, address: &Address) -> Result<Folder<'static>> {
        let mut folder = hub_cache::current_revision(&builder.context, address)?;
        let mut is_guessed = try_usual_names(&mut folder)?;
        if !folder.is_listed() && !weight_names::usual().any(|name| folder.has(&name)) {
            folder.try_names(self.usual_names().map(str::to_owned))?;
            is_guessed = folder.len() > 0;
        }
        if is_guessed {
            let what = "the folder cannot be listed, so only side files with the usual names are found";
            builder.notes.notices.push(Notice::new(what).routine());
        }
        open_likely_files(&mut folder)?;
        Ok(folder)
    }

    pub(super) fn read_model(self, builder: &mut Builder, mut folder: Folder<'_>) -> Result<()> {
        let components = pipeline::components(&mut folder)?;
        let home = match self.read_pipeline(builder, &folder, components.as_deref().unwrap_or_default())? {
            true => Some(String::new()),
            false => self.read_weights(builder, &mut folder)?,
        };
        let home = match (home, run::export_subfolder(&folder).filter(|_| components.is_ok())) {
            (Some(home), _) => home,
            (None, Some(name)) => self.read_subfolder(builder, &folder, name).map(|()| name.to_owned())?,
            (None, None) => {
                components?;
                return self.refuse_empty(&folder);
            }
        };
        leftovers::add(builder, &mut folder, &home)?;
        let is_component =
            |name: &String| components.iter().flatten().any(|component| component.name == *name);
        builder.notes.folders.retain(|name| !is_component(name));
        Ok(())
    }

    /// Gives the likeliest reason that a folder has no weights.
    fn refuse_empty(self, folder: &Folder<'_>) -> Result<()> {
        run::choice_of_steps(folder).map_or(Ok(()), Err)?;
        let cause_in = |(name, head): &Head| {
            cut_file(name).or_else(|| Some(unreadable(head)?.at(format_args!("{name:?}")).to_string()))
        };
        let cause = self.heads(folder)?.iter().find_map(cause_in);
        let cause = cause.as_deref().unwrap_or("no model file, index or distributed checkpoint");
        bail!(UnknownFormat, "the folder holds no weights: {cause}")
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
            let is_read: Result<_> = folder.subfolder(name)?.map_or(Ok(false), |mut component| {
                try_usual_names(&mut component)?;
                let home = self.read_weights(&mut part, &mut component)?;
                leftovers::add(&mut part, &mut component, home.as_deref().unwrap_or_default())?;
                Ok(home.is_some())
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

    /// Reads the one model of a folder, if it has any. Gives the subfolder that it lies in, or the empty name.
    fn read_weights(self, builder: &mut Builder, folder: &mut Folder<'_>) -> Result<Option<String>> {
        let mut choice = named_weights(builder, folder)?;
        if let Some(named) = &choice
            && self.stands_in_for_ranks(builder, folder, named)?
        {
            let what = "the weights are read from the ranks, since this file holds empty placeholders";
            builder.notes.notices.extend(Notice::about(what, [&named.file]));
            choice = None;
        }
        if choice.is_none() {
            if self.read_marked_folders_of(builder, folder, |row| !row.yields)? {
                return Ok(Some(String::new()));
            }
            if let Some(name) = run::model_subfolder(folder)? {
                return self.read_subfolder(builder, folder, &name).map(|()| Some(name));
            }
            choice = only_variant(folder)?.or_else(|| run::model_file(folder).map(Choice::from));
        }
        match choice {
            Some(choice) => self.read_choice(builder, folder, &choice).map(|()| Some(String::new())),
            None => self.read_unnamed(builder, folder),
        }
    }

    /// As [`read_weights`](Self::read_weights), where only the contents of the files tell.
    fn read_unnamed(self, builder: &mut Builder, folder: &mut Folder<'_>) -> Result<Option<String>> {
        if folder.len() <= MOST_OPENED_AHEAD && self.is_marked(folder, |row| row.yields)? {
            // Its reader is about to ask for them again.
            let names: Vec<_> = folder.names().map(|(_, name)| name.to_owned()).collect();
            folder.open_ahead(names.iter().map(String::as_str))?;
        }
        let mut heads = self.heads(folder)?;
        let found: Vec<_> =
            heads.extract_if(.., |(_, head)| self.may_hold_weights(head)).map(|(name, _)| name).collect();
        let choice = match only_weight_file(folder, &found).transpose() {
            None => return self.read_yielding(builder, folder, &heads),
            Some(choice) => choice.map(Choice::from),
        };
        let (mut other, mut untouched) = (builder.for_part(), folder.afresh());
        other.notes = builder.notes.clone();
        let Err(error) = choice.and_then(|choice| self.read_choice(builder, folder, &choice)) else {
            return Ok(Some(String::new()));
        };
        // Raw numbers can start with a signature by chance. They are no model if another one reads them as its data.
        if error.kind() == ErrorKind::Io {
            return Err(error);
        }
        match self.read_yielding(&mut other, &mut untouched, &heads) {
            Ok(home @ Some(_)) if found.iter().all(|name| untouched.has_reached(name)) => {
                (*builder, *folder) = (other, untouched);
                Ok(home)
            }
            Err(failure) if failure.kind() == ErrorKind::Io => Err(failure),
            _ => Err(error),
        }
    }

    fn read_choice(self, builder: &mut Builder, folder: &mut Folder<'_>, choice: &Choice) -> Result<()> {
        let Choice { file, plain } = choice;
        if self.read_marked(builder, folder, plain, file)? {
            return Ok(());
        }
        self.read_beside(builder, &folder.region(file)?, &mut || Ok(Some(folder.around(file))))
            .map_err(|error| explained(error, file))
    }

    fn read_subfolder(self, builder: &mut Builder, folder: &Folder<'_>, name: &str) -> Result<()> {
        let Some(inner) = folder.subfolder(name)? else { bail!(Malformed, "{name:?} is missing") };
        builder
            .nested(|builder| self.read_model(builder, inner))
            .map_err(|error| error.at(format_args!("{name:?}")))
    }

    /// Under ZeRO 3 a module's own weights are empty, and so is what a script saves of them beside the ranks.
    fn stands_in_for_ranks(self, builder: &Builder, folder: &Folder<'_>, named: &Choice) -> Result<bool> {
        if !self.has_ranks(folder)? {
            return Ok(false);
        }
        let mut file = builder.for_part();
        self.read_choice(&mut file, &mut folder.around(""), named)?;
        let file = file.finish();
        let is_empty = |array: &Array| array.view.shape() == [0];
        Ok(file.arrays().all(|(_, array)| is_empty(array))
            || file.arrays().any(|(name, array)| name.ends_with("weight") && is_empty(array)))
    }

    /// The files that may be weights by their names, with their first bytes.
    fn heads(self, folder: &Folder<'_>) -> Result<Vec<Head>> {
        let files: Vec<_> = folder.names().filter(|&(_, name)| name != hub::TRAINING_ARGUMENTS).collect();
        folder.side_by_side(&files, |&(position, name)| {
            Ok((name.to_owned(), folder.file(position)?.head(HEAD)?))
        })
    }
}

/// The model among the files that were `found` to hold weights.
fn only_weight_file(folder: &Folder<'_>, found: &[String]) -> Result<Option<String>> {
    match found {
        [] => Ok(None),
        [shard, ..] if found.iter().all(|name| Shard::of(name).is_some_and(|shard| shard.count > 1)) => {
            bail!(Malformed, "the folder holds shards such as {shard:?}, but their {INDEX} is missing")
        }
        [only] => Ok(Some(only.clone())),
        _ if found.iter().any(|name| name == weight_names::MLX_ADAPTER)
            && folder.names().any(|(_, name)| name == hub::ADAPTER_CONFIG) =>
        {
            Ok(Some(weight_names::MLX_ADAPTER.to_owned()))
        }
        _ => bail!(
            Ambiguous,
            "the folder holds {} weight files; open one: {:?}",
            found.len(),
            &found[..found.len().min(8)]
        ),
    }
}
