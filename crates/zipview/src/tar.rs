//! A view of a tar archive's regular files.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, Cursor, Read, Seek};
use std::ops::Range;

use tar::EntryType;

use crate::{Error, ErrorKind, Result, name};

const BLOCK_LEN: u64 = 512;

/// A view of an uncompressed ustar, GNU or pax archive in memory.
#[derive(Clone, Debug)]
pub struct Tar<'a> {
    members: Vec<Member<'a>>,
    skipped: Vec<SkippedMember>,
}

impl<'a> Tar<'a> {
    /// Reads the headers of `archive`, and none of its members' data.
    ///
    /// # Errors
    ///
    /// If a header is corrupt, or if the archive ends before its end marker.
    pub fn parse(archive: &'a [u8]) -> Result<Self> {
        let TarIndex { files, skipped } = TarIndex::read(Cursor::new(archive), archive.len() as u64)?;
        let member = |(name, range): (String, Range<u64>)| Member {
            name,
            start: range.start as usize,
            bytes: &archive[range.start as usize..range.end as usize],
        };
        Ok(Self { members: files.into_iter().map(member).collect(), skipped })
    }

    /// The regular files, in the archive's order. A hard link is listed with its target's bytes.
    pub fn members(&self) -> impl ExactSizeIterator<Item = &Member<'a>> + DoubleEndedIterator + Clone {
        self.members.iter()
    }

    /// What is neither a folder nor among the [members](Tar::members), such as symbolic links.
    pub fn skipped(&self) -> impl ExactSizeIterator<Item = &SkippedMember> + DoubleEndedIterator + Clone {
        self.skipped.iter()
    }
}

/// A regular file in a [`Tar`].
#[derive(Clone)]
pub struct Member<'a> {
    name: String,
    start: usize,
    bytes: &'a [u8],
}

impl<'a> Member<'a> {
    /// The path as it is stored, with any leading `./`. Invalid UTF-8 becomes U+FFFD.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the name is absolute, starts with a drive letter, or has a `..` component.
    pub fn has_unsafe_name(&self) -> bool {
        name::is_unsafe(&self.name)
    }

    /// Where the bytes lie in the archive. Hard links to one file have the same range.
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.bytes.len()
    }

    /// The file's content.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }
}

impl fmt::Debug for Member<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Member").field("name", &self.name).field("range", &self.range()).finish()
    }
}

/// A member of a [`Tar`] whose content is not a slice of the archive.
#[derive(Clone, Debug)]
pub struct SkippedMember {
    name: String,
    reason: &'static str,
}

impl SkippedMember {
    /// The path as it is stored. Invalid UTF-8 becomes U+FFFD.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it is instead, in words for a message: `"a symbolic link"`, `"a sparse file"`.
    pub fn reason(&self) -> &str {
        self.reason
    }
}

/// Where the files of a tar lie. This is [`Tar`] for an archive that is not in memory.
#[derive(Clone, Debug)]
pub struct TarIndex {
    files: Vec<(String, Range<u64>)>,
    skipped: Vec<SkippedMember>,
}

impl TarIndex {
    /// Reads the headers of an archive of `len` bytes from a stream at its start, and seeks past the data.
    ///
    /// # Errors
    ///
    /// As [`Tar::parse`]. A stream that fails counts as a corrupt header.
    pub fn read(archive: impl Read + Seek, len: u64) -> Result<Self> {
        let tar = Self { files: Vec::new(), skipped: Vec::new() };
        let mut walk = Walk { len, tar, by_name: HashMap::new(), last_name: None, end: 0 };
        let mut source = tar::Archive::new(archive);
        let outcome = walk.visit_all(&mut source);

        // Only the end marker tells a whole archive from one that was cut between two members.
        let stopped_at = source.into_inner().stream_position()?;
        let read_end_marker = stopped_at <= len && stopped_at >= walk.end.saturating_add(BLOCK_LEN);
        match outcome {
            Ok(()) if read_end_marker => Ok(walk.tar),
            Err(error) if error.kind() != ErrorKind::Io => Err(error),
            Err(error) if stopped_at < len => {
                // The `tar` crate quotes header fields as they are.
                let message = format!("corrupt tar header: {}", error.to_string().escape_debug());
                Err(Error::new(ErrorKind::Malformed, message).at(walk.end))
            }
            _ => {
                let place = match walk.last_name {
                    Some(name) => format!("after member {name:?}"),
                    None => "before its first member".to_owned(),
                };
                Err(Error::new(ErrorKind::Truncated, format!("the tar is truncated {place}")))
            }
        }
    }

    /// The [name](Member::name) and the [range](Member::range) of each of [`Tar::members`].
    pub fn files(&self) -> impl ExactSizeIterator<Item = (&str, Range<u64>)> + Clone {
        self.files.iter().map(|(name, range)| (name.as_str(), range.clone()))
    }

    /// The first name that [is unsafe](Member::has_unsafe_name).
    pub fn unsafe_name(&self) -> Option<&str> {
        self.files().map(|(name, _)| name).find(|name| name::is_unsafe(name))
    }

    /// As [`Tar::skipped`].
    pub fn skipped(&self) -> impl ExactSizeIterator<Item = &SkippedMember> + Clone {
        self.skipped.iter()
    }
}

struct Walk {
    len: u64,
    tar: TarIndex,
    /// The latest member of each name, which is what a hard link to that name means.
    by_name: HashMap<Vec<u8>, usize>,
    last_name: Option<String>,
    /// Where the last member's data and padding end.
    end: u64,
}

impl Walk {
    fn visit_all(&mut self, source: &mut tar::Archive<impl Read + Seek>) -> Result<()> {
        source.entries_with_seek()?.try_for_each(|entry| self.visit(&mut entry?))
    }

    fn visit(&mut self, entry: &mut tar::Entry<'_, impl Read>) -> Result<()> {
        let kind = entry.header().entry_type();
        let sparse_name = sparse_name(entry)?;
        let is_sparse = sparse_name.is_some();
        let path = sparse_name.unwrap_or_else(|| entry.path_bytes().into_owned());
        let name = String::from_utf8_lossy(&path).into_owned();
        let range = self.claim_data(entry, &name)?;

        let content = match kind {
            EntryType::Directory | EntryType::XGlobalHeader => return Ok(()),
            _ if is_sparse => Err("a sparse file"),
            // Before ustar, a trailing slash was the only mark of a folder.
            EntryType::Regular if name.ends_with('/') && range.is_empty() => return Ok(()),
            EntryType::Regular | EntryType::Continuous => Ok(range),
            EntryType::Link => entry
                .link_name_bytes()
                .and_then(|target| self.by_name.get(&*target))
                .map(|&index| self.tar.files[index].1.clone())
                .ok_or("a hard link to no regular file of the archive"),
            EntryType::Symlink => Err("a symbolic link"),
            _ => Err("a special file"),
        };
        match content {
            Ok(range) => {
                self.by_name.insert(path, self.tar.files.len());
                self.tar.files.push((name, range));
            }
            Err(reason) => {
                self.by_name.remove(&path);
                self.tar.skipped.push(SkippedMember { name, reason });
            }
        }
        Ok(())
    }

    fn claim_data(&mut self, entry: &tar::Entry<'_, impl Read>, name: &str) -> Result<Range<u64>> {
        let start = entry.raw_file_position();
        let is_gnu_sparse = entry.header().entry_type().is_gnu_sparse();
        let size = if is_gnu_sparse { entry.header().entry_size()? } else { entry.size() };
        let present = self.len.saturating_sub(start);
        if size > present {
            let message =
                format!("the tar is truncated: only {present} of this member's {size} bytes are there");
            return Err(Error::new(ErrorKind::Truncated, message)
                .in_entry(name)
                .at(entry.raw_header_position()));
        }
        self.end = (start + size).next_multiple_of(BLOCK_LEN);
        self.last_name = Some(name.to_owned());
        Ok(start..start + size)
    }
}

/// The real name of a sparse member. In pax form one looks like a regular file under a made-up name.
fn sparse_name(entry: &mut tar::Entry<'_, impl Read>) -> io::Result<Option<Vec<u8>>> {
    let mut is_sparse = entry.header().entry_type().is_gnu_sparse();
    for extension in entry.pax_extensions()?.into_iter().flatten().flatten() {
        if extension.key_bytes() == b"GNU.sparse.name" {
            return Ok(Some(extension.value_bytes().to_vec()));
        }
        is_sparse |= extension.key_bytes().starts_with(b"GNU.sparse.");
    }
    Ok(is_sparse.then(|| entry.path_bytes().into_owned()))
}
