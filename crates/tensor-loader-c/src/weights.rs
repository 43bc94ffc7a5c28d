//! Opening, and finding tensors.

use std::ffi::{CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::path::Path;
use std::ptr;
use std::sync::OnceLock;

use tensor_loader::{OpenOptions, QuantizedLayer, Weights};

use crate::callback::Loan;
use crate::options::{Options, or_default};
use crate::pointers::{at, file_path, given, hand_out, put, string};
use crate::status::{Result, Status, guard};
use crate::tensor::TensorHandle;
use crate::types::Type;

/// An opened file or folder.
#[derive(Debug)]
pub struct WeightsHandle {
    pub(crate) weights: Weights,
    format: CString,
    /// Each of its notices as it prints.
    pub(crate) notices: Vec<String>,
    layers: OnceLock<Vec<QuantizedLayer>>,
}

impl WeightsHandle {
    /// Found once, since C asks for them one by one. A failure to read is not remembered.
    pub(crate) fn layers(&self) -> Result<&[QuantizedLayer]> {
        if let Some(layers) = self.layers.get() {
            return Ok(layers);
        }
        let layers = self.weights.quantized_layers()?;
        Ok(self.layers.get_or_init(|| layers))
    }
}

impl From<Weights> for WeightsHandle {
    fn from(weights: Weights) -> Self {
        let notices = weights.notices().iter().map(ToString::to_string).collect();
        let format = CString::new(weights.format().to_string()).unwrap_or_default();
        Self { weights, format, notices, layers: OnceLock::new() }
    }
}

pub(crate) fn opened(handle: Option<&WeightsHandle>) -> Result<&Weights> {
    Ok(&given(handle, "weights")?.weights)
}

fn open(path: &Path, options: &OpenOptions) -> Result<Weights> {
    #[cfg(feature = "remote")]
    if let Some(url) = path.to_str().filter(|text| tensor_loader_remote::is_url(text)) {
        return Ok(tensor_loader_remote::open_with(url, options)?);
    }
    Ok(options.open(path)?)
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
    hand_out(out, || Ok(open(unsafe { file_path(path, "path") }?, &or_default(options))?.into()))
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
    // SAFETY: by the header's rules.
    let loan = unsafe { Loan::new(data, len, release, context) };
    hand_out(out, || Ok(or_default(options).from_bytes(loan?)?.into()))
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
    hand_out(out, || at(opened(weights)?.tensors().nth(index), index).map(TensorHandle::from))
}

/// The tensor with this name. If there is none, the message suggests near names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_weights_tensor(
    weights: Option<&WeightsHandle>,
    name: *const c_char,
    out: Option<&mut MaybeUninit<Option<Box<TensorHandle>>>>,
) -> Status {
    // SAFETY: by the header's rules.
    hand_out(out, || Ok(TensorHandle::from(opened(weights)?.tensor(unsafe { string(name, "name") }?)?)))
}

/// The type of floats that its configuration names, which transformers means by "auto", or TL_TYPE_NONE.
#[unsafe(no_mangle)]
pub extern "C" fn tl_weights_declared_type(
    weights: Option<&WeightsHandle>,
    out: Option<&mut MaybeUninit<Type>>,
) -> Status {
    guard(|| put(out, "out", Type::of(opened(weights)?.declared_dtype()?)))
}
