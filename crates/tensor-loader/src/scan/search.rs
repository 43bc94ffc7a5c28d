//! Finds the pickles in a file. Opening reads only those that hold weights, so this also tries every
//! member and every byte string, whatever else it looks like.

use std::path::Path;
use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use pickle_vm::{Kind, Pickle, Value};
use zipview::Tar;

use super::harmless::is_harmless;
use super::{Import, Scan};
use crate::catalog::Builder;
use crate::container::{self, Codec, STEPS_PER_MEMBER};
use crate::context::Context;
use crate::error::error;
use crate::formats::python::scalars::python3;
use crate::formats::{FORMATS, Format, HEAD, pickle, python};
use crate::source::{Bytes, Region};
use crate::threads::lock;
use crate::{Error, ErrorKind, Limit, OpenOptions, Result};

const MAX_PROBLEMS: usize = 1000;

pub(super) struct Search {
    context: Arc<Context>,
    imports: IndexMap<(String, String), Import, RandomState>,
    problems: Vec<Error>,
    /// The pickles found so far in the current file, by address. Keeping them keeps the addresses unique.
    found: HashMap<usize, Bytes>,
    pickles: usize,
}

/// Whether bytes must be a pickle, or only might be.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Expect {
    Pickle,
    Anything,
}

impl Expect {
    fn by_name(name: &str) -> Self {
        if [".pkl", "_pkl", ".pickle", ".metadata"].iter().any(|suffix| name.ends_with(suffix))
            && !name.contains("__MACOSX/")
        {
            Self::Pickle
        } else {
            Self::Anything
        }
    }
}

/// What the first bytes of a file or a member say about where its pickles are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Container {
    Zip,
    Compressed(Codec),
    Npy,
    Json,
    Pickle,
    Other,
    /// No signature at all, which is how pickles of protocols 0 and 1 look.
    Unmarked,
}

impl Container {
    fn of(bytes: &[u8]) -> Self {
        match FORMATS.signed(&bytes[..bytes.len().min(HEAD)]).and_then(|row| Format::named(row.name)) {
            Some(Format::Archive) if container::is_zip(bytes) => Self::Zip,
            Some(Format::Npy) => Self::Npy,
            Some(Format::Shards) => Self::Json,
            Some(Format::Pickle | Format::PyTorchLegacy) => Self::Pickle,
            Some(_) => Self::Other,
            None => Codec::of(bytes).map_or(Self::Unmarked, Self::Compressed),
        }
    }
}

impl Search {
    pub(super) fn run(path: &Path, options: &OpenOptions) -> Result<Scan> {
        let context = Context::new(None, options);
        let mut search = Self {
            context,
            imports: IndexMap::default(),
            problems: Vec::new(),
            found: HashMap::default(),
            pickles: 0,
        };
        if path.is_dir() {
            search.folder(path)?;
        } else if let Err(error) = search.file(path)? {
            // What is no weight file is still a finding if Python would get anywhere with it.
            if search.pickles == 0 {
                return Err(error);
            }
        }
        Ok(Scan {
            imports: search.imports.into_values().collect(),
            problems: search.problems,
            pickles: search.pickles,
        })
    }

    /// Follows links to files, but not to folders, which could lead in circles.
    fn folder(&mut self, root: &Path) -> Result<()> {
        let mut pending = vec![root.to_owned()];
        while let Some(folder) = pending.pop() {
            let entries: std::io::Result<Vec<_>> = folder.read_dir().and_then(Iterator::collect);
            let mut entries = entries.map_err(|cause| Error::io(cause).in_file(Some(&folder)))?;
            entries.sort_by_key(std::fs::DirEntry::file_name);
            for entry in entries {
                if entry.file_type().map_err(Error::io)?.is_dir() {
                    pending.push(entry.path());
                } else if entry.path().is_file() {
                    // A folder has files of all kinds.
                    let _ = self.file(&entry.path())?;
                }
            }
        }
        Ok(())
    }

    /// The inner error says that this is no weight file.
    fn file(&mut self, path: &Path) -> Result<Result<()>> {
        self.context = Context::new(None, &self.context.options);
        self.found.clear();
        let (file, place) = (Region::open(&self.context, path)?.load()?, path.display().to_string());
        let problems = self.problems.len();
        // The readers know where pickles lie between raw data. They get limits of their own to spend.
        let reading = Context::new(None, &self.context.options);
        let mut input = Region::given(&reading, file.clone()).load()?;
        match Container::of(&file) {
            Container::Json => {
                self.bytes(&file, &place, Expect::Anything, 1);
                return Ok(Ok(()));
            }
            // Inflated once for both.
            Container::Compressed(codec) => {
                let other = self.as_pickles_and_tar(&file, &place, Expect::Anything, 1);
                self.report(&place, other);
                match codec.decompress(input.region()) {
                    Ok(inflated) => input = inflated,
                    Err(error) => {
                        self.report(&place, Err(error));
                        return Ok(Ok(()));
                    }
                }
                self.context.charge(Limit::Expansion, input.len())?;
                self.bytes(&Bytes::held(&self.context, input.clone()), &place, Expect::Anything, 2);
            }
            _ => self.bytes(&file, &place, Expect::Anything, 1),
        }
        if self.problems[problems..].iter().any(|problem| matches!(problem.kind(), ErrorKind::Limit(_))) {
            return Ok(Ok(()));
        }
        let (mut builder, reached) = (Builder::new(&reading), Arc::default());
        builder.pickles = Some(Arc::clone(&reached));
        let opened = FORMATS.read(&mut builder, input.region());
        let reached = std::mem::take(&mut *lock(&reached));
        // A member has been inflated twice, so it cannot be told by its address from what we found.
        let is_sound = self.problems.len() == problems;
        for bytes in reached.into_iter().filter(|bytes| is_sound || bytes.region().is_input()) {
            let read = self.pickle(&bytes, &place, Expect::Pickle, 1);
            self.report(&place, read.map(drop));
        }
        match opened {
            Err(error) if error.kind() == ErrorKind::UnknownFormat => return Ok(Err(error)),
            opened if self.problems.len() == problems => self.report(&place, opened),
            _ => {}
        }
        Ok(Ok(()))
    }

    fn report(&mut self, place: &str, result: Result<()>) {
        if let Err(error) = result
            && self.problems.len() < MAX_PROBLEMS
        {
            self.problems.push(error.at(place));
        }
    }

    fn bytes(&mut self, bytes: &Bytes, place: &str, expect: Expect, depth: u64) {
        let searched = self.search(bytes, place, expect, depth);
        self.report(place, searched);
    }

    fn search(&mut self, bytes: &Bytes, place: &str, expect: Expect, depth: u64) -> Result<()> {
        self.context.check(Limit::Archives, depth)?;
        self.context.charge(Limit::Steps, 1)?;
        self.context.charge_pass(bytes.len())?;
        let container = Container::of(bytes);
        let is_other = !matches!(container, Container::Pickle | Container::Unmarked);
        self.as_pickles_and_tar(bytes, place, if is_other { Expect::Anything } else { expect }, depth)?;
        match container {
            Container::Zip => self.zips(bytes, place, depth),
            Container::Compressed(codec) => match codec.decompress(bytes.region()) {
                // Raw numbers can start with such a signature by chance.
                Err(error)
                    if error.kind() == ErrorKind::Malformed && depth > 1 && expect == Expect::Anything =>
                {
                    Ok(())
                }
                inflated => self.search(&inflated?, place, expect, depth + 1),
            },
            Container::Npy => match self.npy_header(bytes)? {
                Ok(header) if header.data_len().is_none() => {
                    self.search(&bytes.after(header.data_offset())?, place, Expect::Pickle, depth + 1)
                }
                Err(cause) if cause.kind() != npy_format::ErrorKind::UnknownType => {
                    Err(Error::malformed(cause))
                }
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// Python would try these whatever signature the bytes start with.
    fn as_pickles_and_tar(&mut self, bytes: &Bytes, place: &str, expect: Expect, depth: u64) -> Result<()> {
        let (mut rest, mut expected) = (bytes.clone(), expect);
        while let Some(len) = self.pickle(&rest, place, expected, depth)? {
            (rest, expected) = (rest.after(len)?, Expect::Anything);
        }
        // `torch.load` tries every file as a tar first.
        if container::is_tar(bytes) {
            for member in Tar::parse(bytes).map_err(Error::malformed)?.members() {
                self.member(place, member.name(), Ok(bytes.share(member.bytes())), depth)?;
            }
        }
        Ok(())
    }

    fn npy_header(&self, bytes: &[u8]) -> Result<npy_format::Result<npy_format::Header>> {
        self.context.charge_header(npy_format::Header::length(bytes).unwrap_or(0).min(bytes.len()))?;
        Ok(npy_format::Header::read(bytes))
    }

    fn zips(&mut self, bytes: &Bytes, place: &str, depth: u64) -> Result<()> {
        let lens = container::concatenated_zips(bytes.region())?;
        let mut start = 0;
        for len in if lens.is_empty() { vec![bytes.len()] } else { lens } {
            container::with_zip(&bytes.region().claim(start, len)?, |archive| {
                archive.zip.entries().try_for_each(|entry| {
                    self.context
                        .charge(Limit::Steps, if entry.is_compressed() { STEPS_PER_MEMBER } else { 0 })?;
                    let member = archive.storage(&entry)?.region().and_then(|member| member.load());
                    self.member(place, entry.name(), member, depth)
                })
            })?;
            start += len;
        }
        Ok(())
    }

    fn member(&mut self, archive: &str, name: &str, bytes: Result<Bytes>, depth: u64) -> Result<()> {
        let place = format!("{archive}: {name}");
        self.context.charge(Limit::NameBytes, place.len())?;
        match bytes {
            Ok(bytes) => self.bytes(&bytes, &place, Expect::by_name(name), depth + 1),
            Err(error) => self.report(&place, Err(error)),
        }
        Ok(())
    }

    /// Gives the length of the pickle at the start of `bytes`, if there is a new and whole one.
    fn pickle(&mut self, bytes: &Bytes, place: &str, expect: Expect, depth: u64) -> Result<Option<usize>> {
        if self.found.contains_key(&bytes.as_ptr().addr()) || (bytes.is_empty() && expect == Expect::Anything)
        {
            return Ok(None);
        }
        let (pickle, result) = python::salvage(&self.context, bytes, pickle::INLINE_DATA);
        // Text and raw numbers often start like a pickle, but seldom get as far as a call.
        let is_chance = expect == Expect::Anything
            && !result.as_ref().is_err_and(|error| error.kind() != ErrorKind::Malformed)
            && !(result.is_ok() && (pickle.protocol() >= 2 || pickle.globals().next().is_some()))
            && !pickle.values().any(|value| value.as_object().is_some());
        if is_chance {
            return Ok(None);
        }
        self.found.insert(bytes.as_ptr().addr(), bytes.clone());
        self.pickles += 1;
        self.examine(&pickle, bytes, place, depth)?;
        result.map(|()| Some(pickle.end()))
    }

    fn import(&mut self, module: &str, name: &str, spelled: String, place: &str) -> Result<()> {
        self.context.charge(Limit::NameBytes, 2 * spelled.len() + place.len())?;
        let import =
            Import { name: spelled, place: place.to_owned(), is_harmless: is_harmless(module, name) };
        self.imports.entry((module.to_owned(), name.to_owned())).or_insert(import);
        Ok(())
    }

    fn examine(&mut self, pickle: &Pickle<'_>, bytes: &Bytes, place: &str, depth: u64) -> Result<()> {
        for global in pickle.globals() {
            let (module, name) = python3(global);
            self.import(module, name, python::spelled(&self.context, global)?, place)?;
        }
        let is_loader = |value: Value<'_>| {
            value.as_global().is_some_and(|function| function.name() == "_load_from_bytes")
        };
        let has_loader = pickle.globals().any(|function| function.name() == "_load_from_bytes");
        let (mut is_hidden, mut searched) = (false, HashSet::default());
        for value in pickle.values() {
            let inner = match value.kind() {
                Kind::Extension(code) => {
                    self.import("", &code.to_string(), format!("<extension {code}>"), place)?;
                    None
                }
                Kind::Object(call) if is_loader(call.callable()) => {
                    let argument = call.arguments().get(0).and_then(Value::as_bytes);
                    // Its argument was searched when it was made, and must have been a pickle.
                    is_hidden |= argument.is_none_or(|argument| Container::of(argument) != Container::Pickle);
                    None
                }
                Kind::Object(object) => {
                    is_hidden |= has_loader
                        && object
                            .states()
                            .chain(object.items())
                            .chain(object.entries().assignments().map(|(_, value)| value))
                            .any(is_loader);
                    object.inline_data()
                }
                Kind::Tuple(mut items)
                | Kind::List(mut items)
                | Kind::Set(mut items)
                | Kind::FrozenSet(mut items) => {
                    is_hidden |= has_loader && items.any(is_loader);
                    None
                }
                Kind::Dict(dict) => {
                    is_hidden |= has_loader
                        && dict.assignments().any(|(key, value)| is_loader(key) || is_loader(value));
                    None
                }
                _ => value.as_bytes(),
            };
            if let Some(inner) = inner.filter(|inner| inner.len() > 2 && searched.insert(inner.as_ptr())) {
                let inner = bytes.share(inner);
                if !inner.region().is_input() {
                    self.context.charge(Limit::Expansion, inner.len())?;
                }
                self.bytes(&inner, place, Expect::Anything, depth + 1);
            }
        }
        if is_hidden {
            self.report(
                place,
                Err(error!(Malformed, "_load_from_bytes would unpickle bytes that the scan cannot see")),
            );
        }
        Ok(())
    }
}
