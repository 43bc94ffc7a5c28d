//! Finds the files that a path stands for, and reports each one that cannot be judged.

use std::collections::BTreeSet;
use std::path::Path;

use foldhash::HashSet;

use super::search::Search;
use super::signs::{self, Container, Expect};
use crate::catalog::{Builder, parse_json};
use crate::container::name_inside;
use crate::context::Context;
use crate::error::{bail, error};
use crate::formats::FORMATS;
use crate::source::Address;
use crate::{Error, ErrorKind, Limit, Result};

pub(super) fn search(search: &mut Search, address: &Address) -> Result<()> {
    if address.is_known_folder() {
        return folder(search, address);
    }
    let name = address.label().file_name().unwrap_or_default().to_string_lossy().into_owned();
    match search.file(address, Expect::of_chosen_file(&name)) {
        Err(missing) if address.may_be_folder_after(&missing) => match address.list() {
            Ok(Some(entries)) if !entries.is_empty() => folder(search, address),
            Err(error) if !address.may_be_folder_after(&error) => Err(error),
            _ => completed(search, address, missing),
        },
        Err(missing)
            if missing.io_error().is_some_and(|cause| cause.kind() == std::io::ErrorKind::NotFound) =>
        {
            completed(search, address, missing)
        }
        Err(error) => Err(error),
        Ok(None) => Ok(()),
        Ok(Some(unknown)) => {
            let is_json = Container::of(&unknown.head) == Container::Json;
            if is_json && shards(search, address)? {
                return Ok(());
            }
            // What is no weight file is still a finding if Python would get anywhere with it.
            let is_judged = unknown.has_pickles
                || (is_json && !signs::is_in_place_of_weights(&name, &unknown.head))
                || unknown.is_chance_pickle;
            if is_judged { Ok(()) } else { Err(unknown.error) }
        }
    }
}

/// Searches the file that a prefix stands for.
fn completed(search: &mut Search, prefix: &Address, missing: Error) -> Result<()> {
    let whole = FORMATS.completed(&Context::new(None, search.options()), prefix)?.ok_or(missing)?;
    search.file(&whole, Expect::Weights)?.map_or(Ok(()), |unknown| Err(unknown.error))
}

/// Searches the files that an index names, and says whether it is one.
fn shards(search: &mut Search, index: &Address) -> Result<bool> {
    let context = Context::new(None, search.options());
    let file = index.open(&context)?;
    context.check(Limit::HeaderBytes, file.len())?;
    let (text, place) = (file.load()?, index.label().display().to_string());
    let json = match parse_json(&text) {
        Err(error) if place.contains(".index.") => {
            search.report(&place, Err(error));
            return Ok(true);
        }
        json => json.unwrap_or_default(),
    };
    let Some(weight_map) = json["weight_map"].as_object() else { return Ok(false) };
    let names: BTreeSet<_> = weight_map
        .values()
        .flat_map(|files| files.as_array().map_or(std::slice::from_ref(files), Vec::as_slice))
        .map(|name| name.as_str().and_then(name_inside))
        .collect();
    for name in names {
        let Some(name) = name else {
            search.report(&place, Err(error!(Malformed, "it names a shard outside its folder")));
            continue;
        };
        let shard = index.parent().join(&name);
        let found = match search.file(&shard, Expect::Weights) {
            Err(error)
                if error.io_error().is_none_or(|cause| cause.kind() != std::io::ErrorKind::NotFound) =>
            {
                return Err(error);
            }
            found => found.and_then(|unknown| unknown.map_or(Ok(()), |unknown| Err(unknown.error))),
        };
        search.report(&format!("{place}: shard {name:?}"), found);
    }
    Ok(true)
}

/// Follows links, also to folders. Each folder is searched once, so that they cannot lead in circles.
fn folder(search: &mut Search, root: &Address) -> Result<()> {
    let (mut pending, mut visited) = (vec![root.clone()], HashSet::default());
    let mut data_files = HashSet::default();
    while let Some(folder) = pending.pop() {
        if let Address::Disk(path) = &folder {
            let in_folder = |cause| Error::io(cause).in_file(Some(path));
            if !visited.insert(path.canonicalize().map_err(in_folder)?) {
                continue;
            }
            report_unlisted(search, path).map_err(in_folder)?;
        }
        let Some(entries) = folder.list()? else {
            bail!(Unsupported, "this folder cannot be listed; scan its files one by one")
        };
        if entries.iter().any(|entry| entry.size.is_some() && FORMATS.is_yielding_marker(&entry.name)) {
            // The chunks of arrays may be compressed files of their own, which nothing loads as anything else.
            match FORMATS.files_read(&mut Builder::new(&Context::new(None, search.options())), &folder) {
                Ok(files) => data_files.extend(files.into_iter().filter(|file| is_named_as_chunk(file))),
                Err(error) if error.kind() == ErrorKind::Io => return Err(error),
                Err(error) if matches!(error.kind(), ErrorKind::UnknownFormat | ErrorKind::Ambiguous) => {}
                Err(error) => search.report(&folder.label().display().to_string(), Err(error)),
            }
        }
        for entry in entries {
            if entry.size.is_none() {
                pending.push(entry.address);
            } else if let Some(unknown) = search.file(&entry.address, Expect::of_file(&entry.name))? {
                // A folder has files of all kinds.
                if (unknown.hides_contents && !data_files.contains(&entry.address.label()))
                    || (!unknown.has_pickles && signs::is_in_place_of_weights(&entry.name, &unknown.head))
                {
                    search.report(&entry.address.label().display().to_string(), Err(unknown.error));
                }
            }
        }
    }
    if search.has_problems() {
        return Ok(());
    }
    // Only opening the folder shows that a file of its model is missing.
    match FORMATS.read_address(&mut Builder::new(&Context::new(None, search.options())), root) {
        Err(error) if error.kind() == ErrorKind::Io => return Err(error),
        Err(error) if matches!(error.kind(), ErrorKind::UnknownFormat | ErrorKind::Ambiguous) => {}
        opened => search.report(&root.label().display().to_string(), opened),
    }
    Ok(())
}

/// By its position or by a random number. A loader may be pointed at a file of any other name, whatever else reads it.
fn is_named_as_chunk(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().as_encoded_bytes();
    name.iter().all(|&byte| byte.is_ascii_hexdigit() || byte == b'.')
}

/// Reports what a listing leaves out because it is neither a file nor a folder.
fn report_unlisted(search: &mut Search, folder: &Path) -> std::io::Result<()> {
    let mut paths = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        let problem = match path.metadata() {
            Ok(found) if found.is_file() || found.is_dir() => continue,
            Ok(_) => error!(Unsupported, "it is a pipe, a socket or a device"),
            Err(cause) if path.is_symlink() => Error::io(cause).at("the link leads nowhere"),
            Err(cause) => Error::io(cause),
        };
        search.report(&path.display().to_string(), Err(problem));
    }
    Ok(())
}
