//! One `Store` for each kind of URL.

mod bucket;
mod hub;
mod web;

use std::sync::Arc;

use object_store::path::Path;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tensor_loader::{Store, WritableStore};
use url::Url;

pub(crate) use self::bucket::Bucket;
use self::bucket::{AZURE, Cloud, GCS, S3, Writable};
use self::hub::Hub;
pub(crate) use self::hub::is_repository_name;
use self::web::WebFolder;
use crate::net::Fault;
use crate::settings::Settings;

/// As in S3. Much longer paths make no valid request.
const LONGEST_PATH: usize = 1024;
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A store, and a path in it.
pub(crate) type Found = (Arc<dyn Store>, String);

/// The scheme of a URL, and what follows its `://`. One letter is a drive of Windows.
pub(crate) fn split_scheme(url: &str) -> Option<(&str, &str)> {
    let is_scheme = |text: &str| text.len() > 1 && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    url.trim_start().trim_end_matches(['\r', '\n']).split_once("://").filter(|(scheme, _)| is_scheme(scheme))
}

fn cloud_of(scheme: &str) -> Option<&'static Cloud> {
    match &*scheme.to_ascii_lowercase() {
        "s3" | "s3a" => Some(&S3),
        "gs" | "gcs" => Some(&GCS),
        "az" => Some(&AZURE),
        _ => None,
    }
}

pub(crate) fn connect_to_write(
    url: &str,
    settings: &Settings,
) -> std::io::Result<(Arc<dyn WritableStore>, String)> {
    let (scheme, rest) = split_scheme(url).unwrap_or_default();
    let cloud = cloud_of(scheme)
        .ok_or_else(|| Fault::invalid("a target is a local path, or begins with s3://, gs:// or az://"))?;
    let (bucket, key) = Bucket::connect(cloud, rest, settings)?;
    if key.starts_with('/') {
        Err(Fault::invalid("the path has an empty part"))?;
    }
    checked(&key)?;
    Ok((Arc::new(Writable(bucket)), key))
}

pub(crate) fn connect(url: &str, settings: &Settings) -> std::io::Result<Found> {
    let (scheme, rest) = split_scheme(url).unwrap_or_default();
    if let Some(cloud) = cloud_of(scheme) {
        let (bucket, key) = Bucket::connect(cloud, rest, settings)?;
        return Ok((bucket, key));
    }
    Ok(match &*scheme.to_ascii_lowercase() {
        "http" | "https" => match hub::location_of_link(url, &settings.variables) {
            Some(location) => Hub::connect(&location, settings)?,
            None => WebFolder::connect(url.trim_start(), settings)?,
        },
        "hf" => Hub::connect(rest, settings)?,
        _ => Err(Fault::invalid("a URL must begin with s3://, gs://, az://, http://, https:// or hf://"))?,
    })
}

/// Refuses `..`, which a server would resolve to another folder.
fn checked(path: &str) -> Result<Path, Fault> {
    if path.len() > LONGEST_PATH {
        return Err(Fault::invalid(format_args!("the path has more than {LONGEST_PATH} bytes")));
    }
    Path::parse(path)
        .map_err(|_| Fault::invalid("the path has an empty part, . or .., or a control character"))
}

/// `base` with more segments, each of which stays one segment whatever it holds.
fn below<'s>(base: &Url, segments: impl IntoIterator<Item = &'s str>) -> Url {
    let mut path = base.path().trim_end_matches('/').to_owned();
    for segment in segments.into_iter().filter(|segment| !segment.is_empty()) {
        path.push('/');
        path.extend(utf8_percent_encode(segment, SEGMENT));
    }
    let mut url = base.clone();
    url.set_path(&path);
    url
}

/// The address of a service, from the variable `name`.
fn endpoint(name: &str, value: &str) -> Result<Url, Fault> {
    let url = Url::parse(value).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.filter(|_| value.parse::<http::Uri>().is_ok()).ok_or_else(|| {
        Fault::invalid(format_args!("{name} must be a URL that begins with http:// or https://"))
    })
}

/// Whether a bucket or a repository can have this name.
fn is_plain_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    !matches!(name, "" | "." | "..") && name.len() < 256 && name.bytes().all(is_plain)
}

/// The name of `path` within `folder`, if it lies directly in it.
fn child<'p>(folder: &str, path: &'p str) -> Option<&'p str> {
    let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
    (parent == folder && !matches!(name, "" | "." | "..")).then_some(name)
}

/// True of `model.pt`, but not of `Llama-3.1-8B`.
pub(crate) fn has_extension(path: &str) -> bool {
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    extension.starts_with(char::is_alphabetic) && extension.chars().all(char::is_alphanumeric)
}
