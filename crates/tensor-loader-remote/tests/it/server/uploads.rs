//! Takes files into a folder, in parts, as S3, GCS and Azure do.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::{Reply, Request, decoded, folder};

const SMALLEST_PART: usize = 5 << 20;

type Parts = Vec<(String, Arc<Vec<u8>>)>;

#[derive(Clone)]
pub(crate) struct Buckets {
    root: PathBuf,
    /// By the upload's name. In Azure that is the file's path.
    pending: Arc<Mutex<HashMap<String, Parts>>>,
}

impl Buckets {
    pub(crate) fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), pending: Arc::default() }
    }

    pub(crate) fn unfinished(&self) -> usize {
        self.pending.lock().unwrap().len()
    }

    pub(crate) fn answer(&self, request: &Request) -> Reply {
        let (path, mut pending) = (request.path(), self.pending.lock().unwrap());
        let done = |body: String| Reply::new(200, body).with("etag", "\"new\"");
        let gone = || Reply::new(404, "<Error><Code>NoSuchUpload</Code></Error>");
        match (&*request.method, request.query("uploadId"), request.query("comp").as_deref()) {
            ("GET" | "HEAD", ..) => folder::answer(&self.root, request),
            ("POST", None, None) => {
                let id = format!("upload-{}-{}", request.number, pending.len());
                pending.insert(id.clone(), Vec::new());
                done(format!(
                    "<InitiateMultipartUploadResult><UploadId>{id}</UploadId></InitiateMultipartUploadResult>"
                ))
            }
            ("PUT", Some(id), _) => pending.get_mut(&id).map_or_else(gone, |parts| {
                let tag = format!("part-{}", request.query("partNumber").unwrap());
                parts.push((tag.clone(), request.body.clone()));
                Reply::new(200, "").with("etag", tag)
            }),
            ("POST", Some(id), _) => pending.remove(&id).map_or_else(gone, |parts| {
                self.join(&path, &parts, request, "ETag");
                done("<CompleteMultipartUploadResult><ETag>new</ETag></CompleteMultipartUploadResult>".into())
            }),
            ("DELETE", Some(id), _) => pending.remove(&id).map_or_else(gone, |_| Reply::new(204, "")),
            ("DELETE", None, _) => Reply::new(self.delete(&path), ""),
            ("PUT", None, Some("block")) => {
                pending
                    .entry(path)
                    .or_default()
                    .push((request.query("blockid").unwrap(), request.body.clone()));
                done(String::new())
            }
            ("PUT", None, Some("blocklist")) => {
                self.join(&path, &pending.remove(&path).unwrap_or_default(), request, "Uncommitted");
                done(String::new())
            }
            ("PUT", None, None) => {
                let source = request.header("x-ms-copy-source").map(|url| url.splitn(4, '/').last().unwrap());
                let source = source.map(|source| self.root.join(decoded(source.split('?').next().unwrap())));
                self.store(
                    &path,
                    &source.map_or_else(|| request.body.to_vec(), |file| fs::read(file).unwrap()),
                );
                done(String::new())
            }
            // Azure's delete, which also drops the file's blocks.
            ("POST", None, Some("batch")) => {
                let target = request.text().split_once("DELETE /").unwrap().1;
                let path = decoded(target.split([' ', '?']).next().unwrap());
                let status = if pending.remove(&path).is_some() {
                    self.delete(&path).min(202)
                } else {
                    self.delete(&path)
                };
                let part = format!("--b\r\nContent-ID: 0\r\n\r\nHTTP/1.1 {status} X\r\n\r\n\r\n--b--\r\n");
                Reply::new(202, part).with("content-type", "multipart/mixed; boundary=b")
            }
            _ => Reply::new(400, ""),
        }
    }

    /// The request lists the parts in elements called `element`.
    fn join(&self, path: &str, parts: &Parts, request: &Request, element: &str) {
        let opening = format!("<{element}>");
        let tags = request.text().split(&opening).skip(1).map(|rest| rest.split('<').next().unwrap());
        let parts: Vec<_> =
            tags.map(|tag| &parts.iter().rfind(|(sent, _)| sent == tag).unwrap().1[..]).collect();
        assert!(parts.iter().rev().skip(1).all(|part| part.len() >= SMALLEST_PART));
        self.store(path, &parts.concat());
    }

    fn store(&self, path: &str, bytes: &[u8]) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    fn delete(&self, path: &str) -> u16 {
        fs::remove_file(self.root.join(path)).map_or(404, |()| 202)
    }
}
