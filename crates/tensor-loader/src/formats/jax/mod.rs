//! What JAX's libraries save: Flax's MessagePack, and Orbax's folders of zarr arrays.

pub(super) mod flax;
mod keys;
mod leaves;
pub(super) mod orbax;
mod zarr;

use crate::context::Context;

use crate::{Error, ErrorKind, Limit};

fn convert_error(context: &Context, error: orbax_format::Error) -> Error {
    let ours = error.io_error().and_then(|cause| cause.get_ref()?.downcast_ref::<Error>());
    match (ours, error.kind()) {
        (Some(ours), _) => ours.clone(),
        (_, orbax_format::ErrorKind::Limit) => context.exceeded(Limit::Expansion),
        (_, orbax_format::ErrorKind::Unsupported) => Error::new(ErrorKind::Unsupported, error),
        _ => Error::malformed(error),
    }
}
