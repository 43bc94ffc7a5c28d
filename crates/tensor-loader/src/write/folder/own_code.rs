//! The Python files that a model brings for `trust_remote_code`, among those that merely lie beside it.

use foldhash::{HashMap, HashSet};

use crate::hub::{self, CONFIG, FileRole};
use crate::{Result, SideFile};

/// Code and settings are far smaller, and a vocabulary names no class.
const LARGEST_READ: u64 = 4 << 20;

/// The modules whose classes the settings name, those that these import, and the files that any of them names.
pub(super) fn needed<'f>(files: &[(&'f str, &SideFile)]) -> Result<HashSet<&'f str>> {
    let (mut needed, by_name) = (HashSet::default(), files.iter().copied().collect::<HashMap<_, _>>());
    if !files.iter().any(|(name, _)| name.ends_with(".py")) {
        return Ok(needed);
    }
    let names_classes = |name: &&str| FileRole::of(name) == FileRole::Settings || name.ends_with(CONFIG);
    let mut unread: Vec<_> = files.iter().map(|(name, _)| *name).filter(names_classes).collect();
    while let Some(name) = unread.pop() {
        if by_name[name].size() > LARGEST_READ {
            continue;
        }
        let text = String::from_utf8_lossy(&by_name[name].read()?).into_owned();
        let named = if name.ends_with(".py") { named_in_code(&text) } else { named_in_settings(&text) };
        for (&found, _) in named.iter().filter_map(|name| by_name.get_key_value(&**name)) {
            let is_new =
                hub::is_plain(found) && FileRole::of(found) == FileRole::Other && needed.insert(found);
            unread.extend((is_new && found.ends_with(".py")).then_some(found));
        }
    }
    Ok(needed)
}

/// A class is named as `module.Class`, perhaps behind `owner/repository--`.
fn named_in_settings(text: &str) -> Vec<String> {
    let module = |string: &str| {
        let (module, class) = string.rsplit("--").next()?.split_once('.')?;
        class.starts_with(|first: char| first.is_ascii_uppercase()).then(|| format!("{module}.py"))
    };
    text.split('"').filter_map(module).collect()
}

/// Relative imports, and strings that may name data such as a vocabulary.
fn named_in_code(text: &str) -> Vec<String> {
    let mut names = Vec::new();
    for line in text.lines() {
        let mut words = line.split([' ', '\t', ',', '(', ')']).filter(|word| !word.is_empty());
        match (words.next(), words.next().and_then(|word| word.strip_prefix('.'))) {
            (Some("from"), Some("")) => names.extend(words.skip(1).map(|module| format!("{module}.py"))),
            (Some("from" | "import"), Some(module)) => names.push(format!("{module}.py")),
            _ => {
                let strings = line.split(['"', '\'']).skip(1).step_by(2);
                let is_data = |name: &&str| {
                    !name.starts_with('.')
                        && !name.ends_with(".py")
                        && crate::SaveFormat::from_path(name).is_none()
                };
                names.extend(strings.filter(is_data).map(str::to_owned));
            }
        }
    }
    names
}
