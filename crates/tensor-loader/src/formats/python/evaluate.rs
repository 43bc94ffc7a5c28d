//! Evaluates pickles within the limits.

use std::sync::{Arc, Mutex};

use pickle_vm::{ErrorKind as PickleErrorKind, Global, Object, Pickle};

use crate::catalog::Builder;
use crate::context::Context;
use crate::error::error;
use crate::source::{Bytes, Region};
use crate::{Error, Limit, Result};

/// Says how many of the bytes that follow an object in the stream are its raw data, if any are.
pub(crate) type InlineData = fn(&Context, Object<'_>, &[u8]) -> Result<Option<usize>>;

/// Whether bytes without a signature are a pickle of protocol 0 or 1, whole or cut off. Much plain text
/// starts like one, so a cut one has to get some way in.
pub(crate) fn is_plausible(bytes: &[u8]) -> bool {
    const CONVINCING: usize = 8;
    let (pickle, error) = Pickle::options().max_opcodes(64).salvage(bytes);
    error.is_none_or(|error| matches!(error.kind(), PickleErrorKind::TooManyOpcodes(_)))
        || pickle.opcode_count() > CONVINCING
        || starts_in_text_mode(bytes)
}

/// Whether this is a dict or a list in protocol 0, whose first line ends in CR LF.
fn starts_in_text_mode(bytes: &[u8]) -> bool {
    matches!(bytes, [b'(', b'd' | b'l', b'p', b'0' | b'1', b'\r', b'\n', ..])
}

/// Evaluates as far as the pickle is sound, within what is left of [`Limit::Values`].
pub(crate) fn salvage<'a>(
    context: &Arc<Context>,
    bytes: &'a [u8],
    inline_data: Option<InlineData>,
) -> (Pickle<'a>, Result<()>) {
    let mut options = Pickle::options().max_opcodes(context.left(Limit::Values));
    if let Some(measure) = inline_data {
        let payer = context.clone();
        options = options.inline_data(move |object, rest| {
            measure(&payer, object, rest).map_err(|error| error.to_string())
        });
    }
    let (pickle, error) = options.salvage(bytes);
    let charged = context.charge(Limit::Values, pickle.cost());
    // A name to import is a line of text, in which the carriage return stays.
    let has_windows_lines = pickle.globals().any(|global| global.module().ends_with('\r'))
        || (error.is_some() && starts_in_text_mode(bytes));
    let result = match error {
        Some(error) if matches!(error.kind(), PickleErrorKind::TooManyOpcodes(_)) => {
            Err(context.exceeded(Limit::Values))
        }
        _ if has_windows_lines => Err(error!(
            Malformed,
            "the pickle's line endings are CR LF, which Python refuses too: it was written or copied in text \
             mode; change them back to LF"
        )),
        // Measuring inline data may be what ran into a limit.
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

/// The start of `file`, as far as it takes to hold `count` pickles in a row.
pub(crate) fn load(file: &Region, count: usize) -> Result<Bytes> {
    file.head_until(|mut rest| {
        (0..count).all(|_| {
            let mut instructions = pickle_vm::instructions(rest);
            let is_whole = instructions.all(|instruction| instruction.is_ok());
            rest = &rest[instructions.offset().min(rest.len())..];
            is_whole
        })
    })
}

/// Evaluates the pickle that starts at `offset`, and notes what it imports.
pub(crate) fn evaluate<'a>(builder: &mut Builder, bytes: &'a Bytes, offset: usize) -> Result<Pickle<'a>> {
    evaluate_with(builder, bytes, offset, None)
}

/// As [`evaluate`], for a stream in which raw data may lie between the opcodes.
pub(crate) fn evaluate_with<'a>(
    builder: &mut Builder,
    bytes: &'a Bytes,
    offset: usize,
    inline_data: Option<InlineData>,
) -> Result<Pickle<'a>> {
    if let Some(Ok(mut pickles)) = builder.pickles.as_deref().map(Mutex::lock) {
        pickles.push(bytes.after(offset)?);
    }
    let (pickle, result) = salvage(&builder.context, bytes.get(offset..).unwrap_or_default(), inline_data);
    result
        .map_err(|error| if offset == 0 { error } else { error.at(format_args!("from offset {offset}")) })?;
    for global in pickle.globals() {
        builder.add_global(spelled(&builder.context, global)?)?;
    }
    Ok(pickle)
}
