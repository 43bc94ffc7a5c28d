//! Turns errors and panics into a code and a message.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{fmt, io};

use tensor_loader::ErrorKind;

/// How a call ended. Later versions may add codes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(non_camel_case_types)]
pub enum Status {
    /// Success.
    TL_OK = 0,
    /// The operating system or the store refused, other than with one of the next two.
    TL_IO = 1,
    /// The path or URL leads to nothing.
    TL_NO_SUCH_FILE = 2,
    /// Permission or credentials are lacking.
    TL_PERMISSION_DENIED = 3,
    /// The input is no weight file.
    TL_UNKNOWN_FORMAT = 4,
    /// The input is cut off or damaged.
    TL_MALFORMED = 5,
    /// The input or the request is sound, but not supported.
    TL_UNSUPPORTED = 6,
    /// The input exceeds a limit, which tl_options_set_limit can raise.
    TL_LIMIT = 7,
    /// Nothing in the weights has that name.
    TL_NOT_FOUND = 8,
    /// Several parts of the input could be the model.
    TL_AMBIGUOUS = 9,
    /// The tensor's type does not allow this.
    TL_WRONG_TYPE = 10,
    /// The tensor has a shape and a type, but no data.
    TL_NO_DATA = 11,
    /// A pointer is NULL, or an index, an axis, a range, a length or a name does not fit.
    TL_INVALID_ARGUMENT = 12,
    /// Memory could not be allocated.
    TL_OUT_OF_MEMORY = 13,
    /// A callback asked to stop.
    TL_CANCELLED = 14,
    /// A fault of the library itself.
    TL_INTERNAL = 15,
    /// The target of a save exists, and overwriting was not asked for.
    TL_ALREADY_EXISTS = 16,
    /// The tensor's bytes do not lie in the input in the way that was asked for. Read it instead.
    TL_NOT_IN_PLACE = 17,
}

impl Status {
    /// The codes run from 0 to this one without a gap.
    pub(crate) const LAST: Self = Self::TL_NOT_IN_PLACE;
}

#[derive(Debug)]
pub(crate) struct Failure(Status, String);

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

impl Failure {
    pub(crate) fn new(status: Status, message: impl fmt::Display) -> Self {
        Self(status, message.to_string())
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(Status::TL_INVALID_ARGUMENT, message)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for Failure {}

/// How a callback's failure travels through the library, which acts on three of the kinds.
impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        let kind = match failure.0 {
            Status::TL_NO_SUCH_FILE => io::ErrorKind::NotFound,
            Status::TL_PERMISSION_DENIED => io::ErrorKind::PermissionDenied,
            Status::TL_UNSUPPORTED => io::ErrorKind::Unsupported,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, failure)
    }
}

impl From<tensor_loader::Error> for Failure {
    fn from(error: tensor_loader::Error) -> Self {
        if let Some(Self(status, _)) = error.io_error().and_then(|cause| cause.get_ref()?.downcast_ref()) {
            return Self::new(*status, &error);
        }
        let status = match error.kind() {
            ErrorKind::Io => match error.io_error().map(io::Error::kind) {
                Some(io::ErrorKind::NotFound) => Status::TL_NO_SUCH_FILE,
                Some(io::ErrorKind::PermissionDenied) => Status::TL_PERMISSION_DENIED,
                _ => Status::TL_IO,
            },
            ErrorKind::UnknownFormat => Status::TL_UNKNOWN_FORMAT,
            ErrorKind::Malformed => Status::TL_MALFORMED,
            ErrorKind::Limit(_) => Status::TL_LIMIT,
            ErrorKind::NotFound => Status::TL_NOT_FOUND,
            ErrorKind::Ambiguous => Status::TL_AMBIGUOUS,
            ErrorKind::WrongType => Status::TL_WRONG_TYPE,
            ErrorKind::NoData => Status::TL_NO_DATA,
            ErrorKind::InvalidArgument => Status::TL_INVALID_ARGUMENT,
            ErrorKind::AlreadyExists => Status::TL_ALREADY_EXISTS,
            ErrorKind::OutOfMemory => Status::TL_OUT_OF_MEMORY,
            ErrorKind::Cancelled => Status::TL_CANCELLED,
            _ => Status::TL_UNSUPPORTED,
        };
        Self::new(status, error)
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// The body of every function that has a status.
pub(crate) fn guard(work: impl FnOnce() -> Result) -> Status {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Failure::new(Status::TL_INTERNAL, format_args!("internal error: {}", text.unwrap_or("a panic"))))
    });
    let Err(Failure(status, message)) = outcome else { return Status::TL_OK };
    // The slot is gone if a destructor of this thread is calling.
    _ = LAST_ERROR
        .try_with(|slot| slot.replace(CString::new(message.replace('\0', "\\0")).unwrap_or_default()));
    status
}

/// The body of a function without a status that does more than look at a field.
pub(crate) fn guard_or<T>(fallback: T, work: impl FnOnce() -> Option<T>) -> T {
    catch_unwind(AssertUnwindSafe(work)).ok().flatten().unwrap_or(fallback)
}

/// The message of this thread's last failure, in UTF-8. Never NULL, and valid until its next failure.
#[unsafe(no_mangle)]
pub extern "C" fn tl_last_error() -> *const c_char {
    LAST_ERROR.try_with(|slot| slot.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[cfg(test)]
mod tests {
    use super::{LAST_ERROR, Status, guard, guard_or};

    #[test]
    fn a_panic_becomes_a_status() {
        assert_eq!(guard(|| panic!("row {}", std::hint::black_box(7))), Status::TL_INTERNAL);
        assert_eq!(LAST_ERROR.take(), c"internal error: row 7".to_owned());
        assert_eq!(guard_or(3, || panic!()), 3);
    }
}
