//! Lists what Python would import while loading a file.

mod files;
mod harmless;
mod keras;
mod search;
mod settings;
mod signs;

use std::path::Path;
use std::sync::Arc;

use self::search::Search;
use crate::source::Address;
use crate::{Error, OpenOptions, Result, Store};

/// Lists every Python name that loading `path` in Python would import, from every pickle in it: also those
/// in archives, in compressed streams, in NumPy's object arrays and in the bytes of other pickles. A folder
/// is searched with its subfolders and links, and an index with its shards.
///
/// In the formats of other frameworks, what would run code counts as an import that is not harmless, such as a
/// `Lambda` layer of Keras.
///
/// A clean scan does not promise that a file is safe to load in Python. The harmless names can still be
/// given arguments that exhaust memory or hit a bug, TorchScript and `torch.package` carry source code, and
/// Python may read a crafted archive differently than we do.
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/torch/mlp.pt");
/// let scan = tensor_loader::scan(path, &Default::default())?;
/// assert!(scan.is_clean());
/// assert!(scan.imports().iter().any(|import| import.name() == "collections.OrderedDict"));
/// # Ok::<(), tensor_loader::Error>(())
/// ```
///
/// # Errors
///
/// If `path` cannot be read, or is neither a weight file nor a pickle. Damage within it is no error but one
/// of the scan's [`problems`](Scan::problems), and so is a pointer or an empty file in place of weights.
pub fn scan(path: impl AsRef<Path>, options: &OpenOptions) -> Result<Scan> {
    scan_address(&Address::Disk(path.as_ref().to_owned()), options)
}

/// As [`scan`], for a file or a folder in a [`Store`]. A file that may hold pickles is fetched whole.
///
/// # Errors
///
/// As [`scan`], and for a folder if the store cannot list it.
pub fn scan_store(store: impl Store + 'static, path: &str, options: &OpenOptions) -> Result<Scan> {
    scan_address(&Address::Store(Arc::new(store), path.to_owned()), options)
}

fn scan_address(address: &Address, options: &OpenOptions) -> Result<Scan> {
    let mut search = Search::new(options);
    files::search(&mut search, address).map_err(|error| error.in_file(Some(&address.label())))?;
    Ok(search.finish())
}

/// What [`scan`] found.
#[derive(Clone, Debug)]
pub struct Scan {
    imports: Vec<Import>,
    problems: Vec<Error>,
    pickles: usize,
}

impl Scan {
    /// Each name once, in the order of first appearance.
    pub fn imports(&self) -> &[Import] {
        &self.imports
    }

    /// The parts that could not be read to their end, and so may hide more imports.
    pub fn problems(&self) -> &[Error] {
        &self.problems
    }

    /// How many pickles were read.
    pub fn pickles(&self) -> usize {
        self.pickles
    }

    /// Whether everything could be read, and every import is known to be harmless.
    pub fn is_clean(&self) -> bool {
        self.problems.is_empty() && self.imports.iter().all(Import::is_harmless)
    }
}

/// A name that a pickle imports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    name: String,
    place: String,
    is_harmless: bool,
}

impl Import {
    /// `module.name` as the pickle spells it, or `<extension 7>` for a code in `copyreg`'s registry.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The file, and the member of it, in which it first appears, or in which it is first not harmless.
    pub fn place(&self) -> &str {
        &self.place
    }

    /// Whether it is on our list of names that only build data, or is one of a trainer's classes of settings
    /// and is never called.
    pub fn is_harmless(&self) -> bool {
        self.is_harmless
    }
}
