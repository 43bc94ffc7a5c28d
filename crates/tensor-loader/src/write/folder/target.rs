//! What a folder holds already. An earlier model goes as a whole, and nothing else does.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::served::{Served, ServedFile};
use crate::error::{bail, error};
use crate::hub::weights::{DIFFUSERS, Names, PEFT, TRANSFORMERS};
use crate::hub::{ADAPTER_CONFIG, CONFIG, FileRole, is_only_for_models};
use crate::write::family::Family;
use crate::write::place::Place;
use crate::write::plan::{Draft, PlannedFile};
use crate::{Notice, Remedy, Result};

pub(in crate::write) struct Target<'t> {
    path: &'t Path,
    /// The weights of the earlier model, in the order in which they can be taken away.
    old_weights: Vec<PathBuf>,
    /// An adapter is being put beside a model, to which the other files there belong.
    is_guest: bool,
    /// It gets weights and has none, so whatever lies there is the user's own.
    holds_no_model: bool,
    /// The names in it that no notice needs to mention.
    accounted_for: HashSet<PathBuf>,
}

/// The weight files in `path` that a loader would prefer to the new ones, or mix with them.
fn existing(place: &Place, path: &Path, names: Names) -> Result<Vec<PathBuf>> {
    let families = names.into_iter().rev().map(|name| Family::of(path.join(name))?.existing(place));
    Ok(families.collect::<Result<Vec<_>>>()?.concat())
}

impl<'t> Target<'t> {
    /// `names` are the file names of the weights that the folder will get. `None` if it gets only side files.
    pub(in crate::write) fn at(place: &Place, path: &'t Path, names: Option<Names>) -> Result<Self> {
        let old_weights = names.map_or(Ok(Vec::new()), |names| existing(place, path, names))?;
        let mut is_guest = false;
        if names == Some(PEFT) {
            is_guest = !(existing(place, path, TRANSFORMERS)?.is_empty()
                && existing(place, path, DIFFUSERS)?.is_empty());
        } else if names.is_some()
            && place.has(&path.join(ADAPTER_CONFIG))?
            && !existing(place, path, PEFT)?.is_empty()
        {
            bail!(
                InvalidArgument,
                "the folder holds an adapter, which transformers would apply to the new model; move it, or choose \
                 another target"
            );
        }
        let holds_no_model = names.is_some() && old_weights.is_empty();
        Ok(Self { path, old_weights, is_guest, holds_no_model, accounted_for: HashSet::default() })
    }

    /// Says that the caller writes the file or folder `name`.
    pub(in crate::write) fn expect(&mut self, name: &str) {
        self.accounted_for.insert(self.path.join(name));
    }

    pub(in crate::write) fn add_side_files(mut self, draft: &mut Draft, served: &Served) -> Result<()> {
        let place = draft.place.clone();
        let present = self.present(&place)?;
        // Old settings would be read together with new ones. Without old weights they are not known to be a model's.
        let brings_tokenizer = served.files.iter().any(|served| served.role == FileRole::Tokenizer);
        let is_superseded = |name: &&String| match FileRole::of(name) {
            _ if self.old_weights.is_empty() || self.is_guest || !is_only_for_models(name) => false,
            FileRole::Settings | FileRole::Quantization => served.get(CONFIG).is_some(),
            FileRole::Tokenizer => brings_tokenizer,
            FileRole::Papers | FileRole::Other => false,
        };
        let settings = present.iter().filter(is_superseded).map(|name| self.path.join(name));
        let superseded: Vec<_> = self.old_weights.iter().cloned().chain(settings).collect();
        self.accounted_for.extend(superseded.iter().cloned());
        draft.superseded.extend(superseded);

        for ServedFile { name, role, file } in &served.files {
            let path = self.path.join(name);
            let is_not_ours = *role == FileRole::Papers || (self.is_guest && name != ADAPTER_CONFIG);
            if self.holds_no_model
                && !is_not_ours
                && place.size(&path)?.is_some()
                && !place.has_copy(&path, file)?
            {
                let refusal =
                    error!(InvalidArgument, "the folder holds no model to replace, but another {name:?}");
                return Err(refusal.with_remedies([Remedy::FilterFiles]));
            }
            if !is_not_ours || !place.has(&path)? {
                draft.files.push(PlannedFile::copy(path, file));
            } else if !place.has_copy(&path, file)? {
                continue;
            }
            self.expect(name.split('/').next().unwrap_or(name));
        }
        draft.notices.extend_from_slice(&served.notices);
        let stays =
            |name: &&String| !name.starts_with('.') && !self.accounted_for.contains(&self.path.join(name));
        draft.notices.extend(Notice::about(
            "already in the folder, and left as they are",
            present.iter().filter(stays),
        ));
        Ok(())
    }

    /// The names in the folder, sorted.
    fn present(&self, place: &Place) -> Result<Vec<String>> {
        let mut names: Vec<_> =
            place.names_in(self.path)?.iter().map(|name| name.to_string_lossy().into_owned()).collect();
        names.sort();
        Ok(names)
    }
}
