//! Turns a pickled Python value into named entries, by the rules in `docs/formats.md`.

mod child;
mod class;
mod instance;
mod keys;
mod known;
pub(crate) mod scalars;
mod walk;

use std::sync::{Arc, Mutex};

use pickle_vm::{ErrorKind as PickleErrorKind, Global, Pickle};

pub(super) use self::child::Node;
pub(super) use self::class::{attribute, named_call};
pub(super) use self::walk::{Walker, list};
use super::numpy::joblib;
use crate::catalog::Builder;
use crate::context::Context;
use crate::source::Region;
use crate::{Error, Format, Limit, Result};

/// Whether bytes without a signature are a pickle of protocol 0 or 1, whole or cut off. Much plain text
/// starts like one, so a cut one has to get some way in.
pub(crate) fn is_plausible(bytes: &[u8]) -> bool {
    const CONVINCING: usize = 8;
    let (pickle, error) = Pickle::options().max_opcodes(64).salvage(bytes);
    error.is_none_or(|error| matches!(error.kind(), PickleErrorKind::TooManyOpcodes(_)))
        || pickle.opcode_count() > CONVINCING
}

/// Evaluates as far as the pickle is sound, within what is left of [`Limit::Values`].
pub(crate) fn salvage<'a>(context: &Arc<Context>, bytes: &'a [u8]) -> (Pickle<'a>, Result<()>) {
    let payer = context.clone();
    let options =
        Pickle::options().max_opcodes(context.left(Limit::Values)).inline_data(move |object, rest| {
            joblib::measure(&payer, object, rest).map_err(|error| error.to_string())
        });
    let (pickle, error) = options.salvage(bytes);
    let charged = context.charge(Limit::Values, pickle.cost());
    let result = match error {
        Some(error) if matches!(error.kind(), PickleErrorKind::TooManyOpcodes(_)) => {
            Err(context.exceeded(Limit::Values))
        }
        // Measuring joblib's arrays may be what ran into a limit.
        Some(error) => context.charge(Limit::Steps, 0).and(Err(Error::malformed(error))),
        None => charged,
    };
    (pickle, result)
}

/// `module.name`, unless that is too long ever to be paid for.
pub(crate) fn spelled(context: &Context, global: Global<'_>) -> Result<String> {
    context.check(Limit::NameBytes, (global.module().len() + global.name().len()) as u64)?;
    Ok(global.to_string())
}

/// Evaluates the pickle that starts at `offset`, and notes what it imports.
pub(super) fn evaluate<'a>(builder: &mut Builder, bytes: &'a Region, offset: usize) -> Result<Pickle<'a>> {
    if let Some(Ok(mut pickles)) = builder.context.pickles.as_ref().map(Mutex::lock) {
        pickles.push(bytes.after(offset)?);
    }
    let (pickle, result) = salvage(&builder.context, bytes.get(offset..).unwrap_or_default());
    result
        .map_err(|error| if offset == 0 { error } else { error.at(format_args!("from offset {offset}")) })?;
    for global in pickle.globals() {
        builder.add_global(spelled(&builder.context, global)?)?;
    }
    Ok(pickle)
}

/// Reads a file that starts with a pickle, and gives how many bytes it took.
pub(super) fn read(builder: &mut Builder, file: &Region) -> Result<usize> {
    let pickle = evaluate(builder, file, 0)?;
    if matches!(pickle.root().kind(), pickle_vm::Kind::BigInt(magic) if magic.as_le_bytes() == LEGACY_MAGIC) {
        #[cfg(feature = "pytorch")]
        return super::torch::legacy::read(builder, file, pickle.end());
        #[cfg(not(feature = "pytorch"))]
        return Err(Error::disabled("a PyTorch checkpoint", "pytorch"));
    }
    builder.set_format(Format::Pickle);
    list(builder, file, &mut (), pickle.root())?;
    Ok(pickle.end())
}

/// The integer whose pickle opens a checkpoint from before PyTorch 1.6.
const LEGACY_MAGIC: &[u8] = b"\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
