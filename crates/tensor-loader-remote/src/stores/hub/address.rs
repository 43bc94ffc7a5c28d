//! `hf://owner/name[@revision][/path]`, as `huggingface_hub` reads it, and the links of the Hub's site.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::net::Fault;
use crate::stores::{checked, is_plain_name};
use crate::variables::Variables;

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

/// Whether `text` is `owner/name`, perhaps with a revision.
pub(crate) fn is_repository_name(text: &str) -> bool {
    !text.starts_with('.') && Repository::parse(text).is_ok_and(|(_, path)| path.is_empty())
}

/// What follows `hf://` for the page of a repository, a folder or a file on the Hub's site or a mirror's.
pub(in crate::stores) fn location_of_link(link: &str, variables: &Variables) -> Option<String> {
    let link =
        Url::parse(link).ok().filter(|link| link.username().is_empty() && link.password().is_none())?;
    let is_hub = matches!(link.host_str()?.trim_start_matches("www."), "huggingface.co" | "hf.co");
    let mirror = variables.get("HF_ENDPOINT").and_then(|endpoint| Url::parse(endpoint).ok());
    let path = match mirror.filter(|mirror| mirror.origin() == link.origin()) {
        Some(mirror) => link.path().strip_prefix(mirror.path().trim_end_matches('/'))?,
        None => is_hub.then(|| link.path())?,
    };
    let path = path.strip_prefix('/')?;
    let has_kind = KINDS[1..].iter().any(|kind| path.split('/').next() == Some(kind));
    let name_len = path.match_indices('/').nth(1 + usize::from(has_kind)).map_or(path.len(), |(at, _)| at);
    let (repository, rest) = path.split_at(name_len);
    let (view, rest) = rest.trim_start_matches('/').split_once('/').unwrap_or((rest.trim_matches('/'), ""));
    let (revision, file) = split_revision(rest);
    let file = percent_decode_str(file).decode_utf8_lossy();
    // A mirror's host may serve other files too, and another query may be a signature.
    let is_download = is_hub && link.query_pairs().all(|(key, _)| key == "download");
    let location = match view {
        "" if is_hub => format!("{repository}/"),
        "tree" => format!("{repository}@{revision}{}/", file.trim_end_matches('/')),
        "blob" | "raw" => format!("{repository}@{revision}{file}"),
        "resolve" if is_download => format!("{repository}@{revision}{file}"),
        _ => return None,
    };
    Repository::parse(&location).is_ok().then_some(location)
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
    use super::{Repository, Variables, location_of_link};

    #[test]
    fn links_of_the_site() {
        for (link, location) in [
            ("https://huggingface.co/o/n", Some("o/n/")),
            ("https://hf.co/o/n/?library=x", Some("o/n/")),
            ("https://huggingface.co/o/n/tree/main", Some("o/n@main/")),
            ("https://huggingface.co/o/n/tree/refs%2Fpr%2F3/unet", Some("o/n@refs%2Fpr%2F3/unet/")),
            ("https://huggingface.co/o/n/blob/v1/a%20b/c.pt#L1", Some("o/n@v1/a b/c.pt")),
            ("https://huggingface.co/datasets/o/n/blob/main/x.npy", Some("datasets/o/n@main/x.npy")),
            ("https://huggingface.co/o/n/resolve/main/c.pt?download=true", Some("o/n@main/c.pt")),
            ("https://huggingface.co/o/n/resolve/main/c.pt?signature=x", None),
            ("https://huggingface.co/gpt2/resolve/main/c.pt", None),
            ("https://me:x@huggingface.co/o/n/resolve/main/c.pt", None),
            ("https://example.org/o/n/blob/main/c.pt", None),
        ] {
            assert_eq!(location_of_link(link, &Variables::new([])).as_deref(), location, "{link}");
        }
    }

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
