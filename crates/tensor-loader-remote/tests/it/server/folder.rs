//! Answers from a folder, as a web server, S3, GCS, Azure or the Hub. Its subfolders are the buckets, and
//! theirs the repositories. Listings come in pages.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use serde_json::json;

use super::{Reply, Request};

pub(crate) const COMMIT: &str = "00112233445566778899aabbccddeeff00112233";
pub(crate) const DATE: &str = "Thu, 01 Jan 2026 00:00:00 GMT";
const PAGE: usize = 3;

pub(crate) fn answer(root: &Path, request: &Request) -> Reply {
    let path = request.path();
    let parts: Vec<_> = path.split('/').collect();
    let prefix = request.query("prefix").unwrap_or_default();
    match parts[..] {
        [bucket] if request.query("list-type").is_some() => list_s3(&root.join(bucket), &prefix, request),
        [container] if request.query("comp").is_some() => list_azure(&root.join(container), &prefix, request),
        ["api", "models", owner, name, ..] if !root.join(owner).join(name).is_dir() => {
            Reply::new(401, "").with("x-error-code", "RepoNotFound")
        }
        ["api", "models", _, _, "revision", ..] => Reply::new(200, json!({ "sha": COMMIT }).to_string()),
        ["api", "models", owner, name, "tree", COMMIT, ref folder @ ..] => list_hub(
            &root.join(owner).join(name),
            &folder.iter().map(|part| format!("{part}/")).collect::<String>(),
            request,
        ),
        [owner, name, "resolve", COMMIT, ref file @ ..] => {
            send(&root.join(owner).join(name).join(file.join("/")), request)
        }
        _ => send(&root.join(&path), request),
    }
}

fn send(path: &Path, request: &Request) -> Reply {
    if !path.is_file() {
        return Reply::new(404, "<Error><Code>NoSuchKey</Code></Error>");
    }
    let mut file = File::open(path).unwrap();
    let size = file.metadata().unwrap().len();
    let reply = match request.header("range").and_then(|range| range.strip_prefix("bytes=")?.split_once('-'))
    {
        None => Reply::new(200, fs::read(path).unwrap()),
        Some((first, _)) if first.parse::<u64>().unwrap() >= size => return Reply::new(416, ""),
        Some((first, last)) => {
            let (first, last) = (first.parse().unwrap(), last.parse::<u64>().unwrap().min(size - 1));
            let mut body = vec![0; (last + 1 - first) as usize];
            file.seek(SeekFrom::Start(first)).and_then(|_| file.read_exact(&mut body)).unwrap();
            Reply::new(206, body).with("content-range", format!("bytes {first}-{last}/{size}"))
        }
    };
    reply.with("etag", "\"first\"").with("last-modified", DATE)
}

/// The paths on one page, each with its size unless it is a folder, and where the next page starts.
fn page(root: &Path, prefix: &str, start: Option<String>) -> (Vec<(String, Option<u64>)>, Option<usize>) {
    let entries = fs::read_dir(root.join(prefix)).into_iter().flatten().map(Result::unwrap).map(|entry| {
        let metadata = entry.path().metadata().unwrap();
        (format!("{prefix}{}", entry.file_name().display()), metadata.is_file().then_some(metadata.len()))
    });
    let mut entries: Vec<_> = entries.collect();
    entries.sort();
    let start = start.map_or(0, |start| start.parse().unwrap());
    let next = Some(start + PAGE).filter(|next| *next < entries.len());
    (entries.into_iter().skip(start).take(PAGE).collect(), next)
}

fn list_s3(bucket: &Path, prefix: &str, request: &Request) -> Reply {
    let (entries, next) = page(bucket, prefix, request.query("continuation-token"));
    let entries = entries.iter().map(|(path, size)| match size {
        Some(size) => format!(
            "<Contents><Key>{path}</Key><Size>{size}</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
        ),
        None => format!("<CommonPrefixes><Prefix>{path}/</Prefix></CommonPrefixes>"),
    });
    let next = next.map(|next| format!("<NextContinuationToken>{next}</NextContinuationToken>"));
    Reply::new(
        200,
        format!("<ListBucketResult>{}</ListBucketResult>", entries.chain(next).collect::<String>()),
    )
}

fn list_azure(container: &Path, prefix: &str, request: &Request) -> Reply {
    let (entries, next) = page(container, prefix, request.query("marker"));
    let entries = entries.iter().map(|(path, size)| match size {
        Some(size) => format!(
            "<Blob><Name>{path}</Name><Properties><Last-Modified>{DATE}</Last-Modified>\
             <Content-Length>{size}</Content-Length><Content-Type>x</Content-Type></Properties></Blob>"
        ),
        None => format!("<BlobPrefix><Name>{path}/</Name></BlobPrefix>"),
    });
    let next = next.map(|next| format!("<NextMarker>{next}</NextMarker>")).unwrap_or_default();
    let blobs: String = entries.collect();
    Reply::new(200, format!("<EnumerationResults><Blobs>{blobs}</Blobs>{next}</EnumerationResults>"))
}

fn list_hub(repository: &Path, prefix: &str, request: &Request) -> Reply {
    if !repository.join(prefix).is_dir() {
        return Reply::new(404, "").with("x-error-code", "EntryNotFound");
    }
    let (entries, next) = page(repository, prefix, request.query("cursor"));
    let entries = entries.iter().map(|(path, size)| {
        json!({ "type": if size.is_some() { "file" } else { "directory" }, "path": path, "size": size.unwrap_or(0) })
    });
    let reply = Reply::new(200, json!(entries.collect::<Vec<_>>()).to_string());
    let (host, path) = (request.header("host").unwrap(), request.target.split('?').next().unwrap());
    match next {
        Some(next) => reply.with("link", format!("<http://{host}{path}?cursor={next}>; rel=\"next\"")),
        None => reply,
    }
}
