use std::ffi::{CStr, c_char, c_void};
use std::fs;
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use tensor_loader_c::Status::*;
use tensor_loader_c::*;

use crate::support::*;

type Answer = fn(&Request) -> MaybeUninit<Status>;

#[derive(Default)]
struct File {
    bytes: Vec<u8>,
    fetched: AtomicUsize,
    releases: AtomicUsize,
    answer: Mutex<Option<Answer>>,
}

impl File {
    fn of(name: &str) -> Self {
        Self { bytes: fs::read(fixture(name)).unwrap(), ..Self::default() }
    }

    fn table(&self) -> SourceTable {
        unsafe extern "C" fn read(file: *mut c_void, request: &Request) -> MaybeUninit<Status> {
            let file = unsafe { &*file.cast::<File>() };
            if let Some(answer) = *file.answer.lock().unwrap() {
                return answer(request);
            }
            assert!(!unsafe { tl_request_is_stopped(Some(request)) });
            for range in unsafe { std::slice::from_raw_parts(request.ranges, request.count) } {
                let bytes = &file.bytes[range.offset as usize..][..range.len];
                unsafe { range.buffer.copy_from(bytes.as_ptr().cast(), range.len) };
                file.fetched.fetch_add(range.len, Relaxed);
            }
            OK
        }
        unsafe extern "C" fn release(file: *mut c_void) {
            unsafe { &*file.cast::<File>() }.releases.fetch_add(1, Relaxed);
        }
        let (context, len) = (context(self), self.bytes.len() as u64);
        SourceTable { context, len, read: Some(read), release: Some(release), ..SourceTable::default() }
    }

    fn as_tensor(&self) -> Box<TensorHandle> {
        let of = MaybeUninit::new(Type::TL_TYPE_UINT8);
        made(|out| unsafe {
            tl_tensor_from_source(c"t".as_ptr(), of, &self.bytes.len(), 1, &self.table(), out)
        })
    }
}

fn counting(len: usize) -> File {
    File { bytes: (0..len).map(|at| at as u8).collect(), ..File::default() }
}

#[test]
fn a_source_is_read_and_released_by_its_last_user() {
    let file = File::of("torch/mlp.pt");
    let weights = made(|out| unsafe { tl_open_source(&file.table(), None, out) });
    assert_eq!(contents(&weights), contents(&open("torch/mlp.pt")));
    let last = tensors(&weights).remove(0);
    drop(weights);
    assert_eq!(file.releases.load(Relaxed), 0);
    drop(last);
    assert_eq!(file.releases.load(Relaxed), 1);
}

#[test]
fn a_source_is_released_by_every_call_that_fails() {
    let file = File::of("broken/picture.pt");
    let open = |table| handle(|out| unsafe { tl_open_source(table, None, out) }).unwrap_err();
    let (sound, unreadable) = (file.table(), SourceTable { read: None, ..file.table() });
    assert_eq!(open(&sound), TL_UNKNOWN_FORMAT);
    assert_fails(open(&unreadable), TL_INVALID_ARGUMENT, "read is NULL");
    assert_fails(unsafe { tl_open_source(&sound, None, None) }, TL_INVALID_ARGUMENT, "out is NULL");
    let misnamed = handle(|out| unsafe { tl_tensor_from_source(null(), forged(2), &1, 1, &sound, out) });
    assert_fails(misnamed.unwrap_err(), TL_INVALID_ARGUMENT, "name is NULL");
    assert_fails(open(null()), TL_INVALID_ARGUMENT, "source is NULL");
    assert_eq!(file.releases.load(Relaxed), 4);
}

#[test]
fn a_slice_of_a_source_fetches_only_itself() {
    let file = counting(4 << 20);
    let slice = made(|out| tl_tensor_narrow(Some(&file.as_tensor()), 0, (1 << 20) + 5, (1 << 20) + 8, out));
    assert_eq!(read(&slice).unwrap(), [5, 6, 7]);
    assert!(file.fetched.load(Relaxed) < 1 << 20);
}

#[test]
fn the_failure_of_a_source_is_that_of_the_read_and_is_not_remembered() {
    let file = counting(3);
    let tensor = file.as_tensor();
    let read_with = |answer| {
        *file.answer.lock().unwrap() = Some(answer);
        read(&tensor).unwrap_err()
    };
    assert_fails(
        read_with(|_| fail(TL_PERMISSION_DENIED, c"the key \xff expired")),
        TL_PERMISSION_DENIED,
        "expired",
    );
    assert_fails(read_with(|_| MaybeUninit::new(TL_MALFORMED)), TL_MALFORMED, "the source gave TL_MALFORMED");
    assert_fails(read_with(|_| forged(-1)), TL_INVALID_ARGUMENT, "gave -1, which is no tl_status");
    assert_fails(read_with(|_| forged(18)), TL_INVALID_ARGUMENT, "gave 18");
    *file.answer.lock().unwrap() = None;
    assert_eq!(read(&tensor).unwrap(), [0, 1, 2]);
}

#[test]
fn a_source_that_stalls_learns_of_a_cancel() {
    static IS_STALLED: AtomicBool = AtomicBool::new(false);
    extern "C" fn cancel_once_stalled(_: *mut c_void, _: u64, _: u64) -> bool {
        !IS_STALLED.load(Relaxed)
    }
    let (file, mut options) = (counting(3), tl_read_options_new());
    let tensor = file.as_tensor();
    *file.answer.lock().unwrap() = Some(|request| {
        IS_STALLED.store(true, Relaxed);
        let is_stopped = |_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            unsafe { tl_request_is_stopped(Some(request)) }
        };
        MaybeUninit::new(if (0..1000).any(is_stopped) { TL_CANCELLED } else { TL_IO })
    });
    assert_eq!(
        unsafe { tl_read_options_set_progress(Some(&mut options), Some(cancel_once_stalled), null_mut()) },
        TL_OK
    );
    let mut buffer = [0u8; 3];
    let target = Target { tensor: Some(&tensor), buffer: buffer.as_mut_ptr().cast(), len: 3 };
    assert_eq!(unsafe { tl_read_with(&target, 1, Some(&options)) }, TL_CANCELLED);
}

#[test]
fn a_source_is_asked_for_no_more_than_may_be_in_flight() {
    static IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);
    static MOST: AtomicUsize = AtomicUsize::new(0);
    const LIMIT: usize = 64 << 10;
    let file = File { bytes: vec![0; 8 << 20], ..File::default() };
    *file.answer.lock().unwrap() = Some(|request| {
        let ranges = unsafe { std::slice::from_raw_parts(request.ranges, request.count) };
        let len: usize = ranges.iter().map(|range| range.len).sum();
        MOST.fetch_max(IN_FLIGHT.fetch_add(len, Relaxed) + len, Relaxed);
        std::thread::yield_now();
        IN_FLIGHT.fetch_sub(len, Relaxed);
        OK
    });
    let (tensor, mut buffer) = (file.as_tensor(), file.bytes.clone());
    let target = Target { tensor: Some(&tensor), buffer: buffer.as_mut_ptr().cast(), len: buffer.len() };
    let most_with = |options: &ReadSettings| {
        assert_eq!(unsafe { tl_read_with(&target, 1, Some(options)) }, TL_OK);
        MOST.swap(0, Relaxed)
    };
    let mut options = tl_read_options_new();
    assert!(most_with(&options) > LIMIT);
    assert_eq!(tl_read_options_set_in_flight_bytes(Some(&mut options), LIMIT), TL_OK);
    assert!((1..=LIMIT).contains(&most_with(&options)));
}

const SHARDED: &str = "quantized/gptq-4bit-act-order";

/// The files of [`SHARDED`], in a folder "model".
struct Folder {
    files: Vec<(String, File)>,
    opened: AtomicUsize,
    /// For each release of the store, the number of its sources that were still open.
    releases: Mutex<Vec<usize>>,
}

impl Folder {
    fn new() -> Self {
        let names = fs::read_dir(fixture(SHARDED))
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let files = names.map(|name| (name.clone(), File::of(&format!("{SHARDED}/{name}")))).collect();
        Self { files, opened: 0.into(), releases: Mutex::default() }
    }

    fn table(&self) -> StoreTable {
        unsafe extern "C" fn open(
            folder: *mut c_void,
            path: *const c_char,
            source: &mut SourceTable,
        ) -> MaybeUninit<Status> {
            let (folder, path) =
                unsafe { (&*folder.cast::<Folder>(), CStr::from_ptr(path).to_str().unwrap()) };
            let Some((_, file)) = folder.files.iter().find(|(name, _)| path == format!("model/{name}"))
            else {
                return if path == "secret" {
                    fail(TL_PERMISSION_DENIED, c"no key")
                } else {
                    MaybeUninit::new(TL_NO_SUCH_FILE)
                };
            };
            folder.opened.fetch_add(1, Relaxed);
            *source = file.table();
            OK
        }
        unsafe extern "C" fn list(
            folder: *mut c_void,
            path: *const c_char,
            listing: &mut Listing,
        ) -> MaybeUninit<Status> {
            if unsafe { CStr::from_ptr(path) }.to_str().unwrap().trim_end_matches('/') != "model" {
                return MaybeUninit::new(TL_NO_SUCH_FILE);
            }
            for (name, file) in &unsafe { &*folder.cast::<Folder>() }.files {
                assert_eq!(
                    unsafe {
                        tl_listing_add_file(Some(listing), c_path(name).as_ptr(), file.bytes.len() as u64)
                    },
                    TL_OK
                );
            }
            OK
        }
        unsafe extern "C" fn release(folder: *mut c_void) {
            let folder = unsafe { &*folder.cast::<Folder>() };
            let released: usize = folder.files.iter().map(|(_, file)| file.releases.load(Relaxed)).sum();
            folder.releases.lock().unwrap().push(folder.opened.load(Relaxed) - released);
        }
        let (context, label) = (context(self), c"mine:".as_ptr());
        StoreTable {
            context,
            open: Some(open),
            list: Some(list),
            release: Some(release),
            label,
            concurrency: 4,
        }
    }
}

#[test]
fn a_store_opens_a_folder_with_or_without_listing_and_is_released_last() {
    for lists in [true, false] {
        let folder = Folder::new();
        let table = StoreTable { list: folder.table().list.filter(|_| lists), ..folder.table() };
        let weights = made(|out| unsafe { tl_open_store(&table, c"model".as_ptr(), None, out) });
        let real = made(|out| tl_weights_dequantize(Some(&weights), out));
        drop(weights);
        assert_eq!(contents(&real), contents(&made(|out| tl_weights_dequantize(Some(&open(SHARDED)), out))));
        assert!(folder.releases.lock().unwrap().is_empty());
        drop(real);
        assert_eq!(*folder.releases.lock().unwrap(), [0]);
    }
}

#[test]
fn the_failures_of_a_store_name_the_file() {
    let folder = Folder::new();
    let open = |table: StoreTable, path: &CStr| {
        handle(|out| unsafe { tl_open_store(&table, path.as_ptr(), None, out) }).unwrap_err()
    };
    assert_fails(open(folder.table(), c"secret"), TL_PERMISSION_DENIED, "mine:secret: no key");
    assert_fails(open(folder.table(), c"absent"), TL_NO_SUCH_FILE, "mine:absent");
    assert_fails(open(folder.table(), c"\xff"), TL_INVALID_ARGUMENT, "not UTF-8");
    assert_fails(open(StoreTable { open: None, ..folder.table() }, c""), TL_INVALID_ARGUMENT, "open is NULL");
    assert_eq!(*folder.releases.lock().unwrap(), [0; 4]);

    let mut listing = Listing::default();
    let mut add = |name: &CStr| unsafe { tl_listing_add_folder(Some(&mut listing), name.as_ptr()) };
    assert_eq!([c"", c"..", c"a/b", c"\xff"].map(&mut add), [TL_INVALID_ARGUMENT; 4]);
    assert_eq!(add(c"unet"), TL_OK);
}

#[test]
fn with_one_thread_a_source_is_called_only_on_the_callers() {
    thread_local!(static IS_CALLER: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    IS_CALLER.set(true);
    let file = File { bytes: vec![0; 32 << 20], ..File::default() };
    *file.answer.lock().unwrap() =
        Some(|_| if IS_CALLER.get() { OK } else { fail(TL_IO, c"another thread") });
    let (table, len) =
        (SourceTable { concurrency: usize::MAX, join_gap: usize::MAX, ..file.table() }, file.bytes.len());
    let tensor = made(|out| unsafe { tl_tensor_from_source(c"t".as_ptr(), forged(2), &len, 1, &table, out) });
    assert_eq!(tl_tensor_prefetch(Some(&tensor)), TL_OK);
    let (mut options, mut buffer) = (tl_read_options_new(), vec![0u8; len]);
    assert_eq!(tl_read_options_set_threads(Some(&mut options), 1), TL_OK);
    assert_eq!(tl_read_options_set_in_flight_bytes(Some(&mut options), usize::MAX), TL_OK);
    let target = Target { tensor: Some(&tensor), buffer: buffer.as_mut_ptr().cast(), len };
    assert_eq!(unsafe { tl_read_with(&target, 1, Some(&options)) }, TL_OK, "{}", last_error());
}
