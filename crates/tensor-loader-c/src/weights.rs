//! Opening, and finding tensors.

use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::path::Path;
use std::ptr::{self, NonNull};

use tensor_loader::{OpenOptions, Weights};

use crate::options::Options;
use crate::pointers::{Context, array, at, c_string, given, hand_out, string};
use crate::status::{Result, Status};
use crate::tensor::TensorHandle;

/// An opened file or folder.
#[derive(Debug)]
pub struct WeightsHandle {
    pub(crate) weights: Weights,
    format: CString,
    /// Each of its notices as it prints.
    pub(crate) notices: Vec<String>,
}

impl From<Weights> for WeightsHandle {
    fn from(weights: Weights) -> Self {
        let notices = weights.notices().iter().map(ToString::to_string).collect();
        Self { format: CString::new(weights.format().to_string()).unwrap_or_default(), notices, weights }
    }
}

pub(crate) fn opened(handle: Option<&WeightsHandle>) -> Result<&Weights> {
    Ok(&given(handle, "weights")?.weights)
}

fn or_default(options: Option<&Options>) -> OpenOptions {
    options.map(|options| options.0.clone()).unwrap_or_default()
}

fn open(path: &CStr, options: &OpenOptions) -> Result<Weights> {
    #[cfg(feature = "remote")]
    if let Some(url) = path.to_str().ok().filter(|text| tensor_loader_remote::is_url(text)) {
        return Ok(tensor_loader_remote::open_with(url, options)?);
    }
    #[cfg(unix)]
    let path: &std::ffi::OsStr = std::os::unix::ffi::OsStrExt::from_bytes(path.to_bytes());
    #[cfg(not(unix))]
    let path = path.to_str().map_err(|_| crate::status::Failure::invalid("path is not UTF-8"))?;
    Ok(options.open(Path::new(path))?)
}

/// Opens a file, a folder or a URL, whose format is told by its contents. Reads no tensor data. `options` may
/// be NULL. On Windows, `path` is UTF-8.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_open(
    path: *const c_char,
    options: Option<&Options>,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(open(unsafe { c_string(path, "path") }?, &or_default(options))?.into()))
}

/// Bytes of the caller's, which go back when this is dropped.
struct Loan {
    /// No reference, since a function that is given one may not free what it points to, as a failed opening does.
    bytes: NonNull<[u8]>,
    release: Option<unsafe extern "C" fn(*mut c_void)>,
    context: Context,
}

// SAFETY: the bytes are only read, and the header allows `release` to be called on any thread.
unsafe impl Send for Loan {}
// SAFETY: as above.
unsafe impl Sync for Loan {}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the bytes stay unchanged until this loan is dropped, which the borrow of it rules out.
        unsafe { self.bytes.as_ref() }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the caller vouches for the callback and its context.
            unsafe { release(self.context.get()) }
        }
    }
}

/// Opens the contents of a file without copying them. They must stay unchanged until `release` is called,
/// which happens once, on any thread: when the last handle that uses them is freed, or when opening fails.
/// `release`, `context` and `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_open_bytes(
    data: *const c_void,
    len: usize,
    release: Option<unsafe extern "C" fn(context: *mut c_void)>,
    context: *mut c_void,
    options: Option<&Options>,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    let mut loan = Loan { bytes: NonNull::from(&[][..]), release, context: Context::new(context) };
    hand_out(out, move || {
        // SAFETY: by the header's rules. The reference ends with this statement.
        loan.bytes = unsafe { array::<u8>(data.cast(), len, "data") }?.into();
        Ok(or_default(options).from_bytes(loan)?.into())
    })
}

/// Frees weights. Their tensors stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_free(weights: Option<Box<WeightsHandle>>) {
    drop(weights);
}

/// What the input turned out to be, such as "safetensors". Valid while the weights live.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_format(weights: Option<&WeightsHandle>) -> *const c_char {
    weights.map_or(ptr::null(), |weights| weights.format.as_ptr())
}

/// The number of tensors.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_count(weights: Option<&WeightsHandle>) -> usize {
    weights.map_or(0, |handle| handle.weights.len())
}

/// The tensor at `index`, in file order.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_tensor_at(
    weights: Option<&WeightsHandle>,
    index: usize,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    hand_out(out, || at(opened(weights)?.tensors().nth(index), index).map(TensorHandle))
}

/// The tensor with this name. If there is none, the message suggests near names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_weights_tensor(
    weights: Option<&WeightsHandle>,
    name: *const c_char,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(TensorHandle(opened(weights)?.tensor(unsafe { string(name, "name") }?)?)))
}

/// The model's weights within a training checkpoint, under the names of PyTorch's `state_dict()`. Its notices name
/// what is left out. One rank's file of a split checkpoint is refused.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_state_dict(
    weights: Option<&WeightsHandle>,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    hand_out(out, || Ok(opened(weights)?.state_dict()?.into()))
}

/// What lies under `prefix`, named without it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_weights_subtree(
    weights: Option<&WeightsHandle>,
    prefix: *const c_char,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(opened(weights)?.subtree(unsafe { string(prefix, "prefix") }?)?.into()))
}

/// The same model with each quantized layer as one lazy float32 weight.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_dequantize(
    weights: Option<&WeightsHandle>,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    hand_out(out, || Ok(opened(weights)?.dequantized()?.into()))
}

/// The same model with its floats in the type with this name. Codes and scales of quantized layers keep theirs, and
/// so does what the architecture keeps in float32.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_weights_cast(
    weights: Option<&WeightsHandle>,
    dtype: *const c_char,
    out: Option<&mut MaybeUninit<Option<Box<WeightsHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(opened(weights)?.cast(unsafe { string(dtype, "dtype") }?.parse()?)?.into()))
}
