//! Files of the caller's, by path.

use std::ffi::{CString, c_char, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;

use tensor_loader::{Source, Store, StoreEntry};

use crate::callback::{Context, answer};
use crate::options::{Options, or_default};
use crate::pointers::{given, hand_out, optional_string, string};
use crate::source::{CallersSource, SourceTable};
use crate::status::{Failure, Result, Status, guard};
use crate::weights::WeightsHandle;

/// What lies in a folder of a store. Valid until the callback that was given it returns.
#[derive(Debug, Default)]
pub struct Listing(Vec<StoreEntry>);

/// Files by path, such as a bucket or an application's assets. Paths are relative, with "/" between names, and the
/// root's is empty. The callbacks are called on any thread, and on several at once. Set the fields that you do not
/// need to zero.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct StoreTable {
    /// Is passed to the callbacks.
    pub context: *mut c_void,
    /// Fills in `source`, which is all zero, for the file at `path`. TL_NO_SUCH_FILE says that there is none, also
    /// for a folder. After a failure the source is not released.
    pub open: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            path: *const c_char,
            source: &mut SourceTable,
        ) -> MaybeUninit<Status>,
    >,
    /// Adds what lies directly in `folder` to `listing`, in any order. If it is NULL or gives TL_UNSUPPORTED, the
    /// usual names of a model's files are tried.
    pub list: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            folder: *const c_char,
            listing: &mut Listing,
        ) -> MaybeUninit<Status>,
    >,
    /// As a source's, and after all of the store's sources were released. May be NULL.
    pub release: Option<unsafe extern "C" fn(context: *mut c_void)>,
    /// What messages put in front of each path, such as "assets/". It is copied, and may be NULL.
    pub label: *const c_char,
    /// How many files are worth opening side by side. 0 means 1.
    pub concurrency: usize,
}

struct CallersStore {
    open: unsafe extern "C" fn(*mut c_void, *const c_char, &mut SourceTable) -> MaybeUninit<Status>,
    list: Option<unsafe extern "C" fn(*mut c_void, *const c_char, &mut Listing) -> MaybeUninit<Status>>,
    label: String,
    concurrency: usize,
    context: Arc<Context>,
}

impl CallersStore {
    /// Releases at once if it fails.
    ///
    /// # Safety
    ///
    /// `table` is null, or its fields are as [`StoreTable`] describes them.
    unsafe fn new(table: *const StoreTable) -> Result<Self> {
        // SAFETY: by this function's contract. It is copied, since `release` may free it.
        let table = *given(unsafe { table.as_ref() }, "store")?;
        // SAFETY: by this function's contract.
        let context = Arc::new(unsafe { Context::owned(table.context, table.release) });
        // SAFETY: by this function's contract.
        let label =
            unsafe { optional_string(table.label, "the store's label") }?.unwrap_or_default().to_owned();
        let open = given(table.open, "the store's open")?;
        Ok(Self { open, list: table.list, label, concurrency: table.concurrency.max(1), context })
    }
}

/// The name of a shard comes from a file, and so may hold a zero.
fn terminated(path: &str) -> io::Result<CString> {
    CString::new(path).map_err(|_| io::ErrorKind::NotFound.into())
}

impl Store for CallersStore {
    fn list(&self, folder: &str) -> io::Result<Vec<StoreEntry>> {
        let list = self.list.ok_or(io::ErrorKind::Unsupported)?;
        let (folder, mut listing) = (terminated(folder)?, Listing::default());
        // SAFETY: by the contract of `new`.
        unsafe { answer("the store", || list(self.context.get(), folder.as_ptr(), &mut listing)) }?;
        Ok(listing.0)
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn Source>> {
        let (path, mut table) = (terminated(path)?, SourceTable::default());
        // SAFETY: by the contract of `new`.
        unsafe { answer("the store", || (self.open)(self.context.get(), path.as_ptr(), &mut table)) }?;
        // SAFETY: as above.
        Ok(Box::new(unsafe { CallersSource::new(&raw const table, Some(self.context.clone())) }?))
    }

    fn describe(&self, path: &str) -> String {
        [&self.label, path].concat()
    }

    fn concurrency(&self) -> usize {
        self.concurrency
    }
}

/// # Safety
///
/// `name` is null or a C string.
unsafe fn add(
    listing: Option<&mut Listing>,
    name: *const c_char,
    entry: impl FnOnce(&str) -> StoreEntry,
) -> Result {
    // SAFETY: by this function's contract.
    let name = unsafe { string(name, "name") }?;
    if matches!(name, "" | "." | "..") || name.contains('/') {
        return Err(Failure::invalid(format_args!("{name:?} is no name within a folder")));
    }
    given(listing, "listing")?.0.push(entry(name));
    Ok(())
}

/// Adds a file of `size` bytes. Its name has no folder in it, and is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_listing_add_file(
    listing: Option<&mut Listing>,
    name: *const c_char,
    size: u64,
) -> Status {
    // SAFETY: by the header's rules.
    guard(|| unsafe { add(listing, name, |name| StoreEntry::file(name, size)) })
}

/// Adds a subfolder, other than "." and "..".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_listing_add_folder(listing: Option<&mut Listing>, name: *const c_char) -> Status {
    // SAFETY: by the header's rules.
    guard(|| unsafe { add(listing, name, |name| StoreEntry::folder(name)) })
}

/// Opens a file or a folder of the caller's store, and fetches only headers to do so. A path that is empty or ends
/// in "/" is a folder; any other is tried as a file first. The struct is copied. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_open_store(
    store: *const StoreTable,
    path: *const c_char,
    options: Option<&Options>,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    let store = unsafe { CallersStore::new(store) };
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(or_default(options).open_store(store?, unsafe { string(path, "path") }?)?.into()))
}
