//! An adapter is served with the tokenizer and the chat template that it was trained with, which `Trainer` saves
//! beside it.

use crate::catalog::{Catalog, Notes};
use crate::derive::config::ConfigEditor;
use crate::hub::tokenizer::{OTHER_SETTINGS, TEMPLATES, TOKENIZER_SETTINGS, TOKENS};
use crate::hub::{self, FileRole};
use crate::{Notice, Result};

pub(crate) fn side_files(adapter: &Catalog, notes: &mut Notes) -> Result<()> {
    let is_taken = |name: &str| match name.split_once('/') {
        Some((folder, _)) => folder == hub::TEMPLATES,
        None => FileRole::of(name) == FileRole::Tokenizer || OTHER_SETTINGS.contains(&name),
    };
    let taken: Vec<_> = adapter.notes.files.iter().filter(|(name, _)| is_taken(name)).collect();
    let brings = |wanted: &str| taken.iter().any(|&(name, _)| name == wanted);
    let is_vocabulary = |name: &str| {
        let is_addition =
            TOKENS[1..].contains(&name) || TEMPLATES.contains(&name) || name == TOKENIZER_SETTINGS;
        FileRole::of(name) == FileRole::Tokenizer && !is_addition
    };
    let settings = adapter.notes.files.get(TOKENIZER_SETTINGS).map(|file| file.read()).transpose()?;
    let settings = settings.and_then(|text| ConfigEditor::parse(&text));
    let brings_template = TEMPLATES.iter().any(|name| brings(name))
        || settings.is_some_and(|settings| settings.get("chat_template").is_some_and(|text| text != "null"));
    let brings_tokens = taken.iter().any(|(name, _)| is_vocabulary(name));

    let outdated =
        TEMPLATES.iter().filter(|_| brings_template).chain(TOKENS.iter().filter(|_| brings_tokens));
    let dropped: Vec<_> =
        outdated.filter(|name| !brings(name) && notes.files.0.shift_remove(**name).is_some()).collect();
    notes.files.0.extend(taken.iter().map(|&(name, file)| (name.into(), file.clone().into())));
    let notices = [
        Notice::about("side files taken from the adapter", taken.iter().map(|(name, _)| name)),
        Notice::about("side files of the base that those outdate", dropped),
    ];
    notes.notices.extend(notices.into_iter().flatten().map(Notice::routine));
    Ok(())
}
