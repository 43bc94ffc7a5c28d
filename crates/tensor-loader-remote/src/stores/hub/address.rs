//! `hf://owner/name[@revision][/path]`, as `huggingface_hub` reads it.

use percent_encoding::percent_decode_str;

use crate::net::Fault;
use crate::stores::{checked, is_plain_name};

/// The kinds of repository. A model's may be left out.
const KINDS: [&str; 3] = ["models", "datasets", "spaces"];

#[derive(Debug, PartialEq)]
pub(super) struct Repository {
    pub(super) kind: &'static str,
    pub(super) owner: String,
    pub(super) name: String,
    /// A branch, a tag or a commit.
    pub(super) revision: String,
}

impl Repository {
    /// Also gives the path within it. `location` is what follows `hf://`.
    pub(super) fn parse(location: &str) -> Result<(Self, &str), Fault> {
        let prefixed =
            KINDS.iter().find_map(|kind| Some((*kind, location.strip_prefix(kind)?.strip_prefix('/')?)));
        let (kind, location) = prefixed.unwrap_or((KINDS[0], location));
        let (owner, rest) = location.split_once('/').unwrap_or_default();
        let (name, rest) = rest.split_at(rest.find(['@', '/']).unwrap_or(rest.len()));
        let (revision, path) = rest.strip_prefix('@').map_or(("main", rest), split_revision);
        let revision = percent_decode_str(revision).decode_utf8_lossy().into_owned();
        // Each of these names a folder of the cache.
        let is_revision =
            !revision.is_empty() && !revision.starts_with('/') && !revision.contains(['\\', ':']);
        if !is_plain_name(owner) || !is_plain_name(name) || !is_revision || checked(&revision).is_err() {
            return Err(Fault::invalid("a URL of the Hub is hf://owner/name[@revision][/path]"));
        }
        Ok((Self { kind, owner: owner.into(), name: name.into(), revision }, path.trim_start_matches('/')))
    }

    /// The start of the paths of its files.
    pub(super) fn segments(&self) -> impl Iterator<Item = &str> {
        [self.kind, &self.owner, &self.name].into_iter().skip(usize::from(self.kind == KINDS[0]))
    }
}

/// Pull requests and conversions have slashes in their names. Any other must be spelt `%2F`.
fn split_revision(text: &str) -> (&str, &str) {
    let slashes = if text.starts_with("refs/pr/") || text.starts_with("refs/convert/") { 2 } else { 0 };
    text.split_at(text.match_indices('/').nth(slashes).map_or(text.len(), |(position, _)| position))
}

pub(super) fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

#[cfg(test)]
mod tests {
    use super::Repository;

    #[test]
    fn parts_of_an_address() {
        for (location, kind, revision, path) in [
            ("o/n", "models", "main", ""),
            ("o/n/", "models", "main", ""),
            ("o/n/a/b@2.pt", "models", "main", "a/b@2.pt"),
            ("o/n@v1.0/unet/", "models", "v1.0", "unet/"),
            ("o/n@refs/pr/12/model.bin", "models", "refs/pr/12", "model.bin"),
            ("o/n@refs/pr/12", "models", "refs/pr/12", ""),
            ("models/o/n@team%2Fnew/x", "models", "team/new", "x"),
            ("datasets/o/n/x.npy", "datasets", "main", "x.npy"),
        ] {
            let expected =
                Repository { kind, owner: "o".into(), name: "n".into(), revision: revision.into() };
            assert_eq!(Repository::parse(location).unwrap(), (expected, path), "{location}");
        }
    }

    #[test]
    fn addresses_that_name_no_repository() {
        for location in ["", "gpt2", "o/", "../n", "o/..", "o/n@", "o/n@..%2F..%2Fx", "o/n@%2Fetc", "u:p@o/n"]
        {
            assert!(Repository::parse(location).is_err(), "{location}");
        }
    }
}
