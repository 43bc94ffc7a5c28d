use crate::{Error, ErrorKind};

pub(super) fn convert_error(cause: gguf_format::Error) -> Error {
    match cause.kind() {
        gguf_format::ErrorKind::Unsupported => Error::new(ErrorKind::Unsupported, cause),
        _ => Error::malformed(cause),
    }
}
