//! Which side files a served model needs. Any other could be anything, and stays behind.

use foldhash::HashSet;

use super::{links, own_code};
use crate::catalog::Config;
use crate::hub::{self, ALPHABET, CONFIG, FileRole, MODULES, NGRAMS, TEMPLATES, weights};
use crate::{Notice, Result, SideFile, Weights};

pub(in crate::write) struct Served {
    pub(super) files: Vec<ServedFile>,
    pub(super) notices: Vec<Notice>,
}

pub(super) struct ServedFile {
    /// In the folder: a plain name, or one in a subfolder.
    pub(super) name: String,
    pub(super) role: FileRole,
    pub(super) file: SideFile,
}

impl Served {
    /// Only the files that `is_wanted` are considered, by the names that they would have in the folder.
    pub(in crate::write) fn of(model: &Weights, is_wanted: impl Fn(&str) -> bool) -> Result<Self> {
        let root = root_of(model);
        let inside = model
            .files()
            .iter()
            .map(|(listed, file)| (listed, listed.strip_prefix(root).unwrap_or(listed), file));
        let readable: Vec<_> = inside
            .clone()
            .filter(|(.., file)| links::stays_inside(file))
            .map(|(_, name, file)| (name, file))
            .collect();
        let (code, modules) = (own_code::needed(&readable)?, modules(&readable)?);
        let has_alphabet = readable.iter().any(|(name, _)| *name == ALPHABET);
        let role_of = |name: &str| match name.split_once('/') {
            None if code.contains(name) => FileRole::Settings,
            None if hub::is_plain(name) => FileRole::of(name),
            Some((folder, name)) if hub::is_plain(folder) && hub::is_plain(name) => {
                let is_module = modules
                    .as_ref()
                    .map_or(folder != NGRAMS && hub::may_be_served(folder) && name == CONFIG, |all| {
                        all.contains(folder)
                    });
                match FileRole::of(name) {
                    _ if folder == TEMPLATES && name.ends_with(".jinja") => FileRole::Tokenizer,
                    _ if folder == NGRAMS && has_alphabet => FileRole::Settings,
                    role if hub::is_further_tokenizer(folder) => role,
                    _ if is_module && weights::single_files().any(|usual| usual == name) => {
                        FileRole::Settings
                    }
                    role if is_module => role,
                    _ => FileRole::Other,
                }
            }
            _ => FileRole::Other,
        };

        let (mut files, mut taken) = (Vec::new(), HashSet::default());
        let (mut left, mut linked) = (Vec::new(), Vec::new());
        for (listed, name, file) in inside {
            match role_of(name) {
                role if role == FileRole::Other || !is_wanted(name) => left.push(listed),
                FileRole::Papers if !links::stays_inside(file) => linked.push(listed),
                _ if !links::stays_inside(file) => return Err(links::refusal(listed, file)),
                // Some file systems ignore letter case.
                _ if !taken.insert(name.to_lowercase()) => left.push(listed),
                role => files.push(ServedFile { name: name.to_owned(), role, file: file.clone() }),
            }
        }
        let own = files.iter().map(|served| &served.name).filter(|name| code.contains(name.as_str()));
        let notices = [
            Notice::about("copied, as the model's own code needs them", own).map(Notice::routine),
            Notice::about("side files left behind", left),
            Notice::about("links left behind, as they lead to no file within the source", linked),
            Notice::about("folders left behind", &model.catalog().notes.folders),
        ];
        Ok(Self { files, notices: notices.into_iter().flatten().collect() })
    }

    pub(super) fn get(&self, name: &str) -> Option<&SideFile> {
        self.files.iter().find(|served| served.name == name).map(|served| &served.file)
    }
}

/// The subfolder, with its slash, that holds the outermost `config.json`: people zip a model together with its
/// folder, and some trainers keep these files apart. Empty if that is the top.
fn root_of(model: &Weights) -> &str {
    let folders = model.files().iter().filter_map(|(name, _)| name.strip_suffix(CONFIG));
    let is_root = |folder: &&str| {
        folder.is_empty() || folder.strip_suffix('/').is_some_and(|name| !hub::may_be_served(name))
    };
    folders.filter(is_root).min_by_key(|folder| folder.len()).unwrap_or_default()
}

/// The subfolders that sentence-transformers loads, if the model lists them.
fn modules(files: &[(&str, &SideFile)]) -> Result<Option<HashSet<String>>> {
    let Some((_, file)) = files.iter().find(|(name, _)| *name == MODULES) else { return Ok(None) };
    let list = Config::read(MODULES, file)?;
    let modules = list.require()?.as_array().into_iter().flatten();
    Ok(Some(modules.filter_map(|module| module["path"].as_str()).map(str::to_owned).collect()))
}
