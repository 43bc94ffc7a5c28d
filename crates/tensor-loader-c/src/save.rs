//! Saving a model.

use std::ffi::{CString, c_char, c_void};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};
use std::ptr;

use tensor_loader::{Notice, SaveOptions, SavePlan};

use crate::callback::answer;
use crate::pointers::{Text, at, c_path, file_path, given, hand_out, put, string};
use crate::save_options::{SaveSettings, or_default};
use crate::status::{Failure, Result, Status, guard};
use crate::weights::{WeightsHandle, opened};

/// What a save has done.
#[derive(Debug)]
pub struct Saved {
    files: Vec<CString>,
    /// Each as it prints, and whether it is routine.
    notices: Vec<(String, bool)>,
}

impl Saved {
    fn new(files: Vec<CString>, notices: &[Notice]) -> Self {
        Self {
            files,
            notices: notices.iter().map(|notice| (notice.to_string(), notice.is_routine())).collect(),
        }
    }

    fn by(plan: &SavePlan) -> Result<Self> {
        Ok(Self::new(plan.files().iter().map(|file| c_path(file.path())).collect(), &plan.save()?))
    }
}

/// As [`hand_out`], where the caller need not want the handle.
fn report(
    saved: Option<&mut MaybeUninit<Option<Box<Saved>>>>,
    save: impl FnOnce() -> Result<Saved>,
) -> Status {
    match saved {
        Some(_) => hand_out(saved, save),
        None => guard(|| save().map(drop)),
    }
}

fn aim(path: &Path, options: Option<&SaveSettings>) -> Result<(SaveOptions, PathBuf)> {
    #[cfg(feature = "remote")]
    if let Some(url) = path.to_str().filter(|text| tensor_loader_remote::is_url(text)) {
        return Ok(tensor_loader_remote::RemoteOptions::new().target(url, or_default(options))?);
    }
    // It would become a folder called "s3:".
    if path.to_str().is_some_and(|text| !cfg!(feature = "remote") && text.contains("://")) {
        return Err(Failure::new(Status::TL_UNSUPPORTED, "this library was built without URLs"));
    }
    Ok((or_default(options), path.to_owned()))
}

/// Writes the model to a file, in the format of its extension, or to a folder that transformers or vLLM load as it
/// is, if `path` ends in "/". `path` may be a bucket's URL. What the target cannot hold is refused before the first
/// byte, and after any failure the old files are whole. `options` and `saved` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_save(
    weights: Option<&WeightsHandle>,
    path: *const c_char,
    options: Option<&SaveSettings>,
    saved: Option<&mut MaybeUninit<Option<Box<Saved>>>>,
) -> Status {
    report(saved, || {
        // SAFETY: by the header's rules.
        let (options, path) = aim(unsafe { file_path(path, "path") }?, options)?;
        Saved::by(&options.plan_model(path, opened(weights)?)?)
    })
}

/// As tl_save, for a whole CTranslate2 model in another mode, such as "int8_float16". Of the options, only
/// overwriting and progress may be set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_save_ctranslate2(
    weights: Option<&WeightsHandle>,
    path: *const c_char,
    mode: *const c_char,
    options: Option<&SaveSettings>,
    saved: Option<&mut MaybeUninit<Option<Box<Saved>>>>,
) -> Status {
    report(saved, || {
        // SAFETY: by the header's rules.
        let (path, mode) = unsafe { (file_path(path, "path")?, string(mode, "mode")?) };
        let (options, path) = aim(path, options)?;
        Saved::by(&options.plan_requantize(
            opened(weights)?,
            path,
            mode.parse().map_err(Failure::invalid)?,
        )?)
    })
}

struct Sink<F>(F);

impl<F: FnMut(&[u8]) -> Result> Write for Sink<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// As tl_save, for one file whose bytes are passed to `write` in order, on this thread. `options` must choose a
/// format. `context` and `saved` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_save_stream(
    weights: Option<&WeightsHandle>,
    write: Option<
        unsafe extern "C" fn(context: *mut c_void, data: *const c_void, len: usize) -> MaybeUninit<Status>,
    >,
    context: *mut c_void,
    options: Option<&SaveSettings>,
    saved: Option<&mut MaybeUninit<Option<Box<Saved>>>>,
) -> Status {
    report(saved, || {
        let write = given(write, "write")?;
        // SAFETY: the caller vouches for the callback and its context.
        let sink = Sink(|bytes: &[u8]| unsafe {
            answer("the callback", || write(context, bytes.as_ptr().cast(), bytes.len()))
        });
        Ok(Saved::new(Vec::new(), &or_default(options).plan_model_stream(opened(weights)?)?.write(sink)?))
    })
}

/// Frees what a save has told.
#[unsafe(no_mangle)]
pub extern "C" fn tl_saved_free(saved: Option<Box<Saved>>) {
    drop(saved);
}

/// The number of files that were written, which is 0 for a stream.
#[unsafe(no_mangle)]
pub extern "C" fn tl_saved_file_count(saved: Option<&Saved>) -> usize {
    saved.map_or(0, |saved| saved.files.len())
}

/// The path of the file at `index`, valid while `saved` lives. NULL if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn tl_saved_file_at(saved: Option<&Saved>, index: usize) -> *const c_char {
    saved.and_then(|saved| saved.files.get(index)).map_or(ptr::null(), |path| path.as_ptr())
}

/// The number of notices: those of the model, and how the target differs from it.
#[unsafe(no_mangle)]
pub extern "C" fn tl_saved_notice_count(saved: Option<&Saved>) -> usize {
    saved.map_or(0, |saved| saved.notices.len())
}

/// As tl_weights_notice_at.
#[unsafe(no_mangle)]
pub extern "C" fn tl_saved_notice_at(
    saved: Option<&Saved>,
    index: usize,
    text: Option<&mut MaybeUninit<Text>>,
    is_routine: Option<&mut MaybeUninit<bool>>,
) -> Status {
    guard(|| {
        let notice = at(given(saved, "saved")?.notices.get(index), index)?;
        put(text, "text", Text::new(&notice.0))?;
        put(is_routine, "is_routine", notice.1)
    })
}
