//! Lists a pickle, with as few references as its limits allow.

use pickle_vm::Pickle;

use super::repeats::{Cost, InFull, Repeats};
use super::walk::{Hook, Walker};
use crate::catalog::Builder;
use crate::catalog::tree::Reading;
use crate::source::Bytes;
use crate::{ErrorKind, Limit, Result};

/// Lists all that `pickle` holds, under the builder's path. `bytes` are what it borrows from. Each of the
/// `hooks` is asked in turn about each value. A builder that wants a tree gets that instead.
pub(crate) fn list(
    builder: &mut Builder,
    bytes: &Bytes,
    hooks: &[&dyn Hook],
    pickle: &Pickle<'_>,
) -> Result<()> {
    if matches!(builder.reading, Reading::Tree) {
        let mut repeats = Repeats::new(InFull::All, Cost::ANY);
        let tree = Walker::new(builder, bytes, hooks, &mut repeats).grow(pickle.root())?;
        builder.reading = Reading::Grown(Box::new(tree));
        return Ok(());
    }
    let (savepoint, allowed) = (builder.savepoint(), Cost::allowed(&builder.context, pickle.end()));
    // Gives `None`, and leaves nothing behind, if the repeats cost too much.
    let attempt = |builder: &mut Builder, in_full, allowed| {
        let mut repeats = Repeats::new(in_full, allowed);
        let Err(error) = Walker::run(builder, bytes, hooks, &mut repeats, pickle.root()) else {
            return Ok(Some(repeats));
        };
        let is_limit =
            matches!(error.kind(), ErrorKind::Limit(Limit::Steps | Limit::NameBytes | Limit::Depth));
        if !is_limit || !repeats.are_many() || in_full == InFull::Leaves {
            return Err(error);
        }
        builder.roll_back(&savepoint);
        Ok(None)
    };

    // Nearly every file ends here.
    if attempt(builder, InFull::All, Cost::FEW)?.is_some() {
        return Ok(());
    }
    // This attempt also measures what all repeats would cost, which saves finding out by listing them.
    let mut listed = attempt(builder, InFull::WithArrays, allowed)?;
    if listed.as_ref().is_some_and(|repeats| repeats.might_fit_in_full(allowed)) {
        builder.roll_back(&savepoint);
        listed = match attempt(builder, InFull::All, allowed)? {
            None => attempt(builder, InFull::WithArrays, allowed)?,
            listed => listed,
        };
    }
    if listed.is_none() {
        attempt(builder, InFull::Leaves, Cost::ANY)?;
    }
    Ok(())
}
