#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod event;
mod file;
mod ini_file;
mod lock;
mod net;
mod options;
mod settings;
mod stores;
mod variables;

use std::path::Path;

pub use event::Event;
pub use object_store;
pub use options::RemoteOptions;
use tensor_loader::{OpenOptions, Result, Weights};

/// Opens the file, index or folder at a URL. Fetches headers, and no tensor data.
///
/// # Errors
///
/// As [`Weights::open`]. What goes wrong with the URL or the store is
/// [`ErrorKind::Io`](tensor_loader::ErrorKind::Io), whose [`io_error`](tensor_loader::Error::io_error) is
/// `NotFound` for a 404, `PermissionDenied` for a 401 or 403, and `InvalidInput` for a bad URL or variable.
pub fn open(url: &str) -> Result<Weights> {
    open_with(url, &OpenOptions::default())
}

/// As [`open`], with limits and other settings of the library.
///
/// # Errors
///
/// As [`open`].
pub fn open_with(url: &str, options: &OpenOptions) -> Result<Weights> {
    RemoteOptions::new().open(url, options)
}

/// Whether `text` begins with a scheme and `://`, perhaps after spaces, and so is for [`open`] and not for [`Weights::open`].
pub fn is_url(text: &str) -> bool {
    stores::split_scheme(text).is_some()
}

/// The `hf://` URL that may have been meant by a path such as `owner/name`, if nothing is at that path.
///
/// ```
/// let meant = tensor_loader_remote::hub_url_for("openai-community/gpt2".as_ref());
/// assert_eq!(meant.as_deref(), Some("hf://openai-community/gpt2"));
/// ```
pub fn hub_url_for(path: &Path) -> Option<String> {
    let name = path.to_str().filter(|name| stores::is_repository_name(name) && !path.exists())?;
    // Within a folder that exists, a name with an extension is more likely a misspelt file.
    (!stores::has_extension(name) || !path.parent()?.exists()).then(|| format!("hf://{name}"))
}

/// `url` without the parts that can hold credentials, for a message: its query, and `user:password@`.
///
/// ```
/// let shown = tensor_loader_remote::redact("https://me:secret@example.org/model.pt?signature=secret");
/// assert_eq!(shown, "https://example.org/model.pt");
/// ```
pub fn redact(url: &str) -> String {
    // Whatever stands in front of it, such as a quote that was pasted along, a URL keeps its secrets.
    let Some((scheme, rest)) = url.trim_start().split_once("://") else { return url.to_owned() };
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let (authority, _) = rest.split_once('/').unwrap_or((rest, ""));
    // A password can hold a slash that was not escaped, as the secret keys of AWS do.
    let has_password = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let login = if has_password { rest } else { authority };
    format!("{scheme}://{}", &rest[login.rfind('@').map_or(0, |at| at + 1)..])
}
