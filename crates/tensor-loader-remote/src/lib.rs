#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod file;
mod net;
mod options;
mod settings;
mod stores;
mod variables;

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

/// Whether `text` begins with a scheme and `://`, and so is for [`open`] and not for [`Weights::open`].
pub fn is_url(text: &str) -> bool {
    stores::split_scheme(text).is_some()
}

/// `url` without the parts that can hold credentials, for a message: its query, and `user:password@`.
///
/// ```
/// let shown = tensor_loader_remote::redact("https://me:secret@example.org/model.pt?signature=secret");
/// assert_eq!(shown, "https://example.org/model.pt");
/// ```
pub fn redact(url: &str) -> String {
    let Some((scheme, rest)) = stores::split_scheme(url) else { return url.to_owned() };
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let (authority, _) = rest.split_once('/').unwrap_or((rest, ""));
    // A password can hold a slash that was not escaped, as the secret keys of AWS do.
    let has_password = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let login = if has_password { rest } else { authority };
    format!("{scheme}://{}", &rest[login.rfind('@').map_or(0, |at| at + 1)..])
}
