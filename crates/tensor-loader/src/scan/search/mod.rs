//! Finds the pickles in a file. Opening reads only those that hold weights, so this also tries every
//! member and every byte string, whatever else it looks like.

mod findings;

use std::cell::LazyCell;
use std::io::Read;
use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use pickle_vm::{Kind, Pickle, Value};
use zipview::Tar;

use super::harmless::is_harmless;
use super::signs::{self, Container, Expect, START};
use super::{Import, Scan, settings};
use crate::catalog::Builder;
use crate::container::{self, STEPS_PER_MEMBER};
use crate::context::Context;
use crate::error::error;
use crate::formats::python::scalars::python3;
use crate::formats::{FORMATS, HEAD, hides_contents, pickle, python};
use crate::source::{Address, Bytes, Region, Storage};
use crate::threads::lock;
use crate::{Error, ErrorKind, Limit, OpenOptions, Result};

const MAX_PROBLEMS: usize = 1000;

pub(super) struct Search {
    context: Arc<Context>,
    imports: IndexMap<(String, String), Import, RandomState>,
    problems: Vec<Error>,
    /// The pickles found so far in the current file. Keeping them keeps their addresses unique.
    found: HashMap<Start, Bytes>,
    pickles: usize,
}

/// Where a pickle starts.
#[derive(PartialEq, Eq, Hash)]
enum Start {
    InFile(u64),
    /// The address of one that was inflated or decoded.
    InMemory(usize),
}

impl Start {
    fn of(bytes: &Bytes) -> Self {
        let region = bytes.region();
        if region.is_input() { Self::InFile(region.start()) } else { Self::InMemory(bytes.as_ptr().addr()) }
    }
}

/// Whether a zip lies on the disk, and Python could not also take it for a pickle or a tar.
fn is_local_and_only_a_zip(file: &Region) -> Result<bool> {
    if file.disk().is_none() {
        return Ok(false);
    }
    let head = file.head_until(|head| signs::first_import(head) != signs::Import::Unknown)?;
    Ok(signs::first_import(&head) != signs::Import::Found && !container::is_tar(&head))
}

/// A file that is of no format that we know.
pub(super) struct Unknown {
    pub(super) error: Error,
    pub(super) head: Vec<u8>,
    /// It stands for data that was not searched, as a pointer or an archive of another kind does.
    pub(super) hides_contents: bool,
    pub(super) has_pickles: bool,
    /// It is text that happens to read as a pickle.
    pub(super) is_chance_pickle: bool,
}

impl Search {
    pub(super) fn new(options: &OpenOptions) -> Self {
        Self {
            context: Context::new(None, options),
            imports: IndexMap::default(),
            problems: Vec::new(),
            found: HashMap::default(),
            pickles: 0,
        }
    }

    pub(super) fn finish(self) -> Scan {
        Scan { imports: self.imports.into_values().collect(), problems: self.problems, pickles: self.pickles }
    }

    pub(super) fn options(&self) -> &OpenOptions {
        &self.context.options
    }

    pub(super) fn has_problems(&self) -> bool {
        !self.problems.is_empty()
    }

    /// Searches one file, within limits of its own. Fails only if its bytes cannot be had.
    pub(super) fn file(&mut self, address: &Address, expect: Expect) -> Result<Option<Unknown>> {
        self.context = Context::new(None, &self.context.options);
        self.found.clear();
        let (file, place) = (address.open(&self.context)?, address.label().display().to_string());
        let (head, pickles) = (file.head(START)?, self.pickles);
        let head = &head[..head.len().min(START)];
        self.as_config(address.file_name(), head, || Ok(file.clone()), &place)?;
        // The readers get limits of their own to spend.
        let reading = Context::new(None, &self.context.options);
        let (problems, container) = (self.problems.len(), Container::of(head));
        let input = if container == Container::Zip && is_local_and_only_a_zip(&file)? {
            // Searched member by member, so that a large checkpoint is not copied for its small pickle.
            let searched = self.context.charge_pass(file.len()).and_then(|()| self.zips(&file, &place, 1));
            match searched {
                Err(error) if error.kind() == ErrorKind::Io => return Err(error),
                searched => self.report(&place, searched),
            }
            Some(address.open(&reading)?)
        } else if signs::may_hold_pickles(head, head.len() as u64 == file.len()) {
            self.contents(&file.load()?, &reading, &place, expect)?
        } else {
            Some(address.open(&reading)?)
        };
        let may_be_text = container == Container::Unmarked
            && expect == Expect::Anything
            && self.pickles == pickles
            && !FORMATS.passes_probe(head, || Ok(file.clone()))?;
        let has_met_limit =
            self.problems[problems..].iter().any(|problem| matches!(problem.kind(), ErrorKind::Limit(_)));
        let Some(input) = input.filter(|_| !has_met_limit) else { return Ok(None) };
        let is_sound = self.problems.len() == problems;
        let reached = if may_be_text { Expect::Anything } else { Expect::Pickle };
        let opened = match container {
            Container::Json => Err(FORMATS.unknown(head)),
            _ => self.as_opened(&input, &place, reached, is_sound),
        };
        let (has_pickles, is_chance_pickle) = (self.pickles > pickles, may_be_text && opened.is_ok());
        let error = match opened {
            Err(error) if error.kind() == ErrorKind::Io => return Err(error),
            Err(error) if error.kind() == ErrorKind::UnknownFormat => error,
            _ if may_be_text && !has_pickles => FORMATS.unknown(head),
            opened => {
                if self.problems.len() == problems {
                    self.report(&place, opened);
                }
                return Ok(None);
            }
        };
        let hidden = hides_contents(head);
        let (hides_contents, error) = (hidden.is_some(), hidden.unwrap_or(error));
        Ok(Some(Unknown { error, head: head.to_vec(), hides_contents, has_pickles, is_chance_pickle }))
    }

    /// Searches all of a file, and gives it for the readers, unless it cannot be inflated.
    fn contents(
        &mut self,
        file: &Bytes,
        reading: &Arc<Context>,
        place: &str,
        expect: Expect,
    ) -> Result<Option<Region>> {
        let input = Region::given(reading, file.clone());
        let Container::Compressed(codec) = Container::of(file) else {
            self.bytes(file, place, expect, 1);
            return Ok(Some(input));
        };
        let other = self.as_pickles_and_tar(file, place, Expect::Anything, 1);
        self.report(place, other);
        // Inflated once for both.
        match codec.decompress(&input) {
            Ok(inflated) => {
                self.context.charge(Limit::Expansion, inflated.len())?;
                self.bytes(&Bytes::held(&self.context, inflated.clone()), place, expect, 2);
                Ok(Some(inflated.into()))
            }
            Err(error) => {
                self.report(place, Err(error));
                Ok(None)
            }
        }
    }

    /// Opens the file, since only the readers know where pickles lie between raw data. `is_sound` says that
    /// our own search of it has met no problem.
    fn as_opened(&mut self, input: &Region, place: &str, expect: Expect, is_sound: bool) -> Result<()> {
        let (mut builder, reached) = (Builder::new(input.context()), Arc::default());
        builder.pickles = Some(Arc::clone(&reached));
        input.context().keep_findings();
        let opened = FORMATS.read(&mut builder, input);
        self.take_findings(input.context(), place);
        let reached = std::mem::take(&mut *lock(&reached));
        // A member has been inflated twice, so it cannot be told by its address from what we found.
        for bytes in reached.into_iter().filter(|bytes| is_sound || bytes.region().is_input()) {
            let read = self.pickle(&bytes, place, expect, 1);
            self.report(place, read.map(drop));
        }
        opened
    }

    pub(super) fn report(&mut self, place: &str, result: Result<()>) {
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

    /// `depth` is 1 for a file. As in opening, it counts toward [`Limit::Archives`] once the bytes are unpacked.
    fn search(&mut self, bytes: &Bytes, place: &str, expect: Expect, depth: u64) -> Result<()> {
        self.context.charge(Limit::Steps, 1)?;
        self.context.charge_pass(bytes.len() as u64)?;
        let container = Container::of(bytes);
        let is_other = !matches!(container, Container::Pickle | Container::Unmarked);
        self.as_pickles_and_tar(bytes, place, if is_other { Expect::Anything } else { expect }, depth)?;
        match container {
            Container::Compressed(_) => self.context.check(Limit::Archives, depth)?,
            Container::Npy => self.context.check(Limit::Archives, depth - 1)?,
            _ => {}
        }
        match container {
            Container::Zip => self.zips(bytes.region(), place, depth),
            Container::Compressed(codec) => match codec.decompress(bytes.region()) {
                // Raw numbers can start with such a signature by chance.
                Err(error)
                    if error.kind() == ErrorKind::Malformed && depth > 1 && expect != Expect::Pickle =>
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
            (rest, expected) = (rest.after(len)?, Expect::Weights);
        }
        // `torch.load` tries every file as a tar first.
        if container::is_tar(bytes) {
            self.context.check(Limit::Archives, depth)?;
            let tar = Tar::parse(bytes).map_err(Error::malformed)?;
            for member in tar.members() {
                self.member(place, member.name(), &Storage::new(bytes.share(member.bytes())), depth)?;
            }
            for member in tar.skipped() {
                self.report(place, Err(error!(Unsupported, "{}: {}", member.name(), member.reason())));
            }
        }
        Ok(())
    }

    fn npy_header(&self, bytes: &[u8]) -> Result<npy_format::Result<npy_format::Header>> {
        self.context.charge_header(npy_format::Header::length(bytes).unwrap_or(0).min(bytes.len()) as u64)?;
        Ok(npy_format::Header::read(bytes))
    }

    fn zips(&mut self, file: &Region, place: &str, depth: u64) -> Result<()> {
        self.context.check(Limit::Archives, depth)?;
        let lens = container::concatenated_zips(file)?;
        let mut start = 0;
        for len in if lens.is_empty() { vec![file.len()] } else { lens } {
            container::with_zip(&file.claim(start, len)?, |archive| {
                archive.zip.entries().try_for_each(|entry| {
                    self.context
                        .charge(Limit::Steps, if entry.is_compressed() { STEPS_PER_MEMBER } else { 0 })?;
                    self.member(place, entry.name(), &archive.storage(&entry), depth)
                })
            })?;
            start += len;
        }
        Ok(())
    }

    fn member(&mut self, archive: &str, name: &str, member: &Storage, depth: u64) -> Result<()> {
        let (place, expect) = (format!("{archive}: {name}"), Expect::of_member(name));
        self.context.charge(Limit::NameBytes, place.len())?;
        let searched = Self::start_of(member).and_then(|start| {
            let is_whole = start.len() as u64 == member.len();
            if expect == Expect::Pickle || signs::may_hold_pickles(&start, is_whole) {
                self.bytes(&member.region()?.load()?, &place, expect, depth + 1);
            }
            self.as_model(name, member, &start[..start.len().min(HEAD)], &place)
        });
        self.report(&place, searched);
        Ok(())
    }

    /// Like opening, this inflates only the start of raw data.
    fn start_of(member: &Storage) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        member.reader()?.take(START as u64).read_to_end(&mut start).map_err(Error::of_stream)?;
        hides_contents(&start).map_or(Ok(start), Err)
    }

    /// Gives the length of the pickle at the start of `bytes`, if there is a new and whole one.
    fn pickle(&mut self, bytes: &Bytes, place: &str, expect: Expect, depth: u64) -> Result<Option<usize>> {
        let is_needless = expect != Expect::Pickle && signs::first_import(bytes) != signs::Import::Found;
        if is_needless || self.found.contains_key(&Start::of(bytes)) {
            return Ok(None);
        }
        let (pickle, result) = python::salvage(&self.context, bytes, pickle::INLINE_DATA);
        let is_whole = result.is_ok() && (pickle.protocol() >= 2 || expect == Expect::Weights);
        let is_chance = expect != Expect::Pickle
            && !result.as_ref().is_err_and(|error| error.kind() != ErrorKind::Malformed)
            && !is_whole
            && !pickle.values().any(|value| value.as_object().is_some());
        if is_chance {
            return Ok(None);
        }
        self.context.check(Limit::Archives, depth - 1)?;
        self.found.insert(Start::of(bytes), bytes.clone());
        self.pickles += 1;
        self.examine(&pickle, bytes, place, depth)?;
        result.map(|()| Some(pickle.end()))
    }

    fn import(&mut self, (module, name): (&str, &str), import: Import) -> Result<()> {
        self.context.charge(Limit::NameBytes, 2 * import.name.len() + import.place.len())?;
        let known =
            self.imports.entry((module.to_owned(), name.to_owned())).or_insert_with(|| import.clone());
        if known.is_harmless && !import.is_harmless {
            *known = import;
        }
        Ok(())
    }

    fn examine(&mut self, pickle: &Pickle<'_>, bytes: &Bytes, place: &str, depth: u64) -> Result<()> {
        let import = |name, is_harmless| Import { name, place: place.to_owned(), is_harmless };
        let has_idle_settings = LazyCell::new(|| settings::are_never_called(pickle, bytes));
        for global in pickle.globals() {
            let (module, name) = python3(global);
            let is_harmless =
                is_harmless(module, name) || (settings::is_class(module, name) && *has_idle_settings);
            self.import((module, name), import(python::spelled(&self.context, global)?, is_harmless))?;
        }
        let is_loader = |value: Value<'_>| {
            value.as_global().is_some_and(|function| function.name() == "_load_from_bytes")
        };
        let has_loader = pickle.globals().any(|function| function.name() == "_load_from_bytes");
        let (mut is_hidden, mut searched) = (false, HashSet::default());
        for value in pickle.values() {
            let inner = match value.kind() {
                Kind::Extension(code) => {
                    self.import(("", &code.to_string()), import(format!("<extension {code}>"), false))?;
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
                self.bytes(&bytes.share(inner), place, Expect::Weights, depth + 1);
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
