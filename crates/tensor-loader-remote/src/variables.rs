//! The settings that each store's own tools take from the environment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs, io};

use crate::net::Fault;

/// An empty variable counts as unset, and the line end that comes with a secret from a file is dropped.
#[derive(Clone)]
pub(crate) struct Variables(BTreeMap<String, String>);

impl Variables {
    pub(crate) fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut values: BTreeMap<_, _> =
            pairs.into_iter().map(|(name, value)| (name, value.trim().to_owned())).collect();
        values.retain(|_, value| !value.is_empty());
        Self(values)
    }

    pub(crate) fn of_process() -> Self {
        let is_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self::new(env::vars_os().filter_map(is_text))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(crate) fn first(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.get(name))
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| matches!(&*value.to_lowercase(), "1" | "on" | "yes" | "true"))
    }

    pub(crate) fn starting_with<'v>(&'v self, prefix: &'v str) -> impl Iterator<Item = (&'v str, &'v str)> {
        let pairs = self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        pairs.filter(move |(name, _)| name.starts_with(prefix))
    }

    pub(crate) fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.to_owned(), value.to_owned());
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// Sets a variable unless it is set.
    pub(crate) fn default_to(&mut self, name: &str, value: &str) {
        self.0.entry(name.to_owned()).or_insert_with(|| value.to_owned());
    }

    /// Lets `other` stand in for `name`.
    pub(crate) fn alias(&mut self, name: &str, other: &str) {
        if let Some(value) = self.0.get(other).cloned() {
            self.default_to(name, &value);
        }
    }

    pub(crate) fn in_home(&self, path: &str) -> Option<PathBuf> {
        Some(Path::new(self.first(&["HOME", "USERPROFILE"])?).join(path))
    }

    /// A variable that names a file or a folder, perhaps with `~/` in front.
    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        let path = self.get(name)?;
        path.strip_prefix("~/").map_or_else(|| Some(path.into()), |rest| self.in_home(rest))
    }
}

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// The text of a file of settings, which is empty if there is no such file.
pub(crate) fn read_if_present(file: Option<PathBuf>) -> Result<String, Fault> {
    let Some(file) = file else { return Ok(String::new()) };
    match fs::read_to_string(&file) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(String::new())
        }
        text => text.map_err(|error| Fault::Other(error.kind(), format!("{}: {error}", file.display()))),
    }
}
