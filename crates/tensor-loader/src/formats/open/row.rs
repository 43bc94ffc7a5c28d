//! What the table says of one format, and what a reader is given.

use std::sync::Arc;

use crate::catalog::{Builder, Catalog};
use crate::container::Folder;
use crate::source::{Address, Region, Storage};
use crate::{Error, Format, Result};

/// A function, or the name of the Cargo feature without which it is missing.
pub(super) type Optional<F> = std::result::Result<F, &'static str>;
/// Judges a file by its first bytes. A name or an extension never counts.
type Sign = fn(&[u8]) -> bool;
/// Judges a file by any of its bytes.
type Probe = fn(&Region) -> Result<bool>;
type ReadFile = fn(&mut Builder, &Region, &mut Surroundings<'_, '_>) -> Result<()>;
type ReadMember = fn(&mut Builder, &Arc<Storage>) -> Result<()>;
/// Is given the name of the file that marked the folder.
type ReadFolder = fn(&mut Builder, &mut Folder<'_>, &str, Formats) -> Result<()>;
type Confirm = fn(&mut Folder<'_>, &str) -> Result<bool>;
type IsPart = fn(&LoneFile<'_>) -> Result<bool>;

pub(crate) struct Row {
    pub(crate) format: Format,
    pub(super) sign: Optional<Sign>,
    pub(super) guess: Optional<Sign>,
    pub(super) hint: Sign,
    pub(super) probe: Optional<Probe>,
    pub(super) read_file: Optional<ReadFile>,
    read_member: Optional<ReadMember>,
    pub(super) is_wrapper: bool,
    pub(super) holds_data: bool,
    pub(super) yields: bool,
    pub(super) is_versioned: bool,
    pub(super) is_finished: Optional<Confirm>,
    pub(super) usual_names: &'static [&'static str],
    pub(super) suffix: Option<&'static str>,
    pub(super) is_marker: fn(&str) -> bool,
    pub(super) companions: &'static [&'static [&'static str]],
    pub(super) confirm: Confirm,
    pub(super) read_folder: Optional<ReadFolder>,
    pub(super) is_part: Optional<IsPart>,
}

impl Row {
    /// A format that nothing is taken for, until it is given a sign or a marker.
    pub(crate) const fn new(format: Format) -> Self {
        let name = format.name();
        Self {
            format,
            sign: Ok(|_| false),
            guess: Ok(|_| false),
            hint: |_| false,
            probe: Err(name),
            read_file: Err(name),
            read_member: Err(name),
            is_wrapper: false,
            holds_data: true,
            yields: false,
            is_versioned: false,
            is_finished: Err(name),
            usual_names: &[],
            suffix: None,
            is_marker: |_| false,
            companions: &[],
            confirm: |_, _| Ok(true),
            read_folder: Err(name),
            is_part: Err(name),
        }
    }

    /// It is a file whose first bytes show `sign`.
    pub(crate) const fn file(self, sign: Sign, read: Optional<ReadFile>) -> Self {
        self.file_if(Ok(sign), read)
    }

    /// As [`file`](Self::file), for a sign that needs the format's feature.
    pub(crate) const fn file_if(self, sign: Optional<Sign>, read_file: Optional<ReadFile>) -> Self {
        Self { sign, read_file, ..self }
    }

    /// A file that shows no sign at all may still be of this format, if `guess` says so.
    pub(crate) const fn guess(self, guess: Optional<Sign>) -> Self {
        Self { guess, ..self }
    }

    /// It is a file that starts with no signature. One whose first bytes give the `hint` is opened for `probe`.
    pub(crate) const fn probed(
        self,
        hint: Sign,
        probe: Optional<Probe>,
        read_file: Optional<ReadFile>,
    ) -> Self {
        Self { hint, probe, read_file, ..self }
    }

    /// Models are exported to it, and the copy is left beside the original. So in a folder or an archive it counts
    /// only if no row that does not yield finds anything.
    pub(crate) const fn yields(self) -> Self {
        Self { yields: true, ..self }
    }

    /// A file of one of these names wins over others that yield, and is asked for in a folder that cannot be listed.
    pub(crate) const fn usually(self, usual_names: &'static [&'static str]) -> Self {
        Self { usual_names, ..self }
    }

    /// Its producer names a file without this suffix, so a path that leads nowhere is tried with it.
    pub(crate) const fn suffix(self, suffix: &'static str) -> Self {
        Self { suffix: Some(suffix), ..self }
    }

    /// Of several that are named by a number, its producer loads the highest.
    pub(crate) const fn versioned(self) -> Self {
        Self { is_versioned: true, ..self }
    }

    /// Among the [versions](Self::versioned) of its folder, one is passed over unless `is_finished` says so.
    pub(crate) const fn finished_if(self, is_finished: Optional<Confirm>) -> Self {
        Self { is_finished, ..self }
    }

    /// As [`file`](Self::file), for one that an archive can list without inflating it whole.
    pub(crate) const fn member(self, sign: Sign, read_member: Optional<ReadMember>) -> Self {
        let read_file: ReadFile =
            |builder, file, surroundings| surroundings.row.read_member(builder, &Storage::new(file.clone()));
        Self { read_member, ..self.file(sign, Ok(read_file)) }
    }

    /// It holds files of other formats, and is called by theirs if it holds only one.
    pub(crate) const fn wraps(self) -> Self {
        Self { is_wrapper: true, ..self }
    }

    /// Its file only points to others, so it is passed over in a search for weights.
    pub(crate) const fn only_points(self) -> Self {
        Self { holds_data: false, ..self }
    }

    /// It is a folder, perhaps in an archive, with a file whose name `is_marker`. That name is no bare number.
    pub(crate) const fn folder(self, is_marker: fn(&str) -> bool, read_folder: Optional<ReadFolder>) -> Self {
        Self { is_marker, read_folder, ..self }
    }

    /// The marker counts only with one file of each of these lists beside it.
    pub(crate) const fn beside(self, companions: &'static [&'static [&'static str]]) -> Self {
        Self { companions, ..self }
    }

    /// The marker counts only if `confirm` says so.
    pub(crate) const fn when(self, confirm: Confirm) -> Self {
        Self { confirm, ..self }
    }

    /// Its folder is split into ranks, and `is_part` knows a file of theirs that is opened alone.
    pub(crate) const fn parts(self, is_part: Optional<IsPart>) -> Self {
        Self { is_part, ..self }
    }

    pub(crate) fn read_member(&self, builder: &mut Builder, member: &Arc<Storage>) -> Result<()> {
        self.available(self.read_member)?(builder, member)
    }

    pub(super) fn available<F>(&self, reader: Optional<F>) -> Result<F> {
        reader.map_err(|feature| Error::disabled(&format!("the format {}", self.format), feature))
    }
}

/// The table. Readers get it as a value, with which to open the files that theirs hold or name.
#[derive(Clone, Copy)]
pub(crate) struct Formats {
    pub(super) rows: &'static [Row],
}

impl Formats {
    pub(crate) const fn new(rows: &'static [Row]) -> Self {
        Self { rows }
    }
}

/// Gives the folder that a file lies in, if it lies in one.
pub(super) type Neighbours<'n, 'z> = &'n mut dyn FnMut() -> Result<Option<Folder<'z>>>;

/// The surroundings of the file that a reader is given.
pub(crate) struct Surroundings<'n, 'z> {
    pub(crate) formats: Formats,
    pub(super) neighbours: Neighbours<'n, 'z>,
    pub(super) row: &'static Row,
    pub(super) len: u64,
}

impl<'z> Surroundings<'_, 'z> {
    /// The folder that the file lies in, with nothing opened yet.
    pub(crate) fn folder(&mut self) -> Result<Option<Folder<'z>>> {
        (self.neighbours)()
    }

    /// Says that the format took only `len` bytes, so that the rest is read as a further save.
    pub(crate) fn ends_after(&mut self, len: u64) {
        self.len = len;
    }
}

/// A file that has been read by itself.
pub(crate) struct LoneFile<'f> {
    pub(crate) catalog: &'f Catalog,
    /// Empty if it has none.
    pub(crate) name: &'f str,
    pub(super) folder: Option<&'f Address>,
}

impl LoneFile<'_> {
    /// Lists the folder that it lies in.
    pub(crate) fn folder(&self) -> Result<Option<Folder<'static>>> {
        self.folder.map(|folder| Folder::at(&self.catalog.table.context, folder)).transpose()
    }
}
