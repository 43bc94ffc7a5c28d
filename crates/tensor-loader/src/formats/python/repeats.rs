//! Keeps the cost of a listing in proportion to the pickle, however many paths lead to its values.
//!
//! A value that was met before is a *repeat*. Listing each repeat in full gives every path its names, but
//! the number of paths can grow exponentially. So a repeat may be listed as a *reference* to the name under
//! which it was first met.

use foldhash::HashMap;
use pickle_vm::Id;

use crate::catalog::Builder;
use crate::context::Context;
use crate::{Limit, Result};

/// Which repeats are listed in full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InFull {
    All,
    /// Those that hold arrays, and small ones.
    WithArrays,
    /// Only small ones that hold no other container or object: single arrays, and short lists.
    Leaves,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    steps: u64,
    name_bytes: u64,
}

impl Cost {
    /// A value that costs no more is not worth a reference.
    const SMALL: Self = Self { steps: 32, name_bytes: 4 << 10 };
    /// Repeats that together cost no more are always listed in full.
    pub(super) const FEW: Self = Self { steps: 100_000, name_bytes: 4 << 20 };
    pub(super) const ANY: Self = Self { steps: u64::MAX, name_bytes: u64::MAX };

    #[inline]
    pub(super) fn spent(builder: &Builder) -> Self {
        let [steps, name_bytes] = builder.spent().map(|spent| spent as u64);
        Self { steps, name_bytes }
    }

    /// What the repeats in a pickle of `len` bytes may cost. Tensor data beside it does not raise this.
    pub(super) fn allowed(context: &Context, len: usize) -> Self {
        let allowed = |limit| context.allowed_for(limit, len as u64);
        Self { steps: allowed(Limit::Steps), name_bytes: allowed(Limit::NameBytes) }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            steps: self.steps.saturating_add(other.steps),
            name_bytes: self.name_bytes.saturating_add(other.name_bytes),
        }
    }

    fn minus(self, other: Self) -> Self {
        Self {
            steps: self.steps.saturating_sub(other.steps),
            name_bytes: self.name_bytes.saturating_sub(other.name_bytes),
        }
    }

    fn is_within(self, other: Self) -> bool {
        self.steps <= other.steps && self.name_bytes <= other.name_bytes
    }
}

/// The state of things when a value was first met.
pub(super) struct Start {
    id: Id,
    cost: Cost,
    arrays: usize,
    met: u64,
}

/// A value whose repeats become references.
struct Original {
    name: String,
    /// What it would cost in full, with all the repeats within it.
    cost: Cost,
    has_arrays: bool,
}

/// The accounts of one attempt to list a pickle.
pub(super) struct Repeats {
    in_full: InFull,
    allowed: Cost,
    /// What the repeats that were listed in full have cost.
    spent: Cost,
    /// What those that became references would have cost. Cycles can make the truth far more.
    avoided: Cost,
    originals: HashMap<Id, Original>,
    /// How often a container or an object was met.
    met: u64,
}

impl Repeats {
    pub(super) fn new(in_full: InFull, allowed: Cost) -> Self {
        Self {
            in_full,
            allowed,
            spent: Cost::default(),
            avoided: Cost::default(),
            originals: HashMap::default(),
            met: 0,
        }
    }

    /// Counts all that was spent since `before` as the cost of a repeat.
    pub(super) fn charge_since(&mut self, builder: &Builder, before: Cost) -> Result<()> {
        self.spent = self.spent.plus(Cost::spent(builder).minus(before));
        if self.spent.is_within(self.allowed) { Ok(()) } else { Err(builder.context.exceeded(Limit::Steps)) }
    }

    /// Whether repeats may be why a limit was met.
    pub(super) fn are_many(&self) -> bool {
        !self.spent.is_within(Cost::FEW)
    }

    /// Whether there are references, and listing them in full may cost no more than `allowed`.
    pub(super) fn might_fit_in_full(&self, allowed: Cost) -> bool {
        self.avoided.steps > 0 && self.spent.plus(self.avoided).is_within(allowed)
    }

    #[inline]
    pub(super) fn count_meeting(&mut self) {
        self.met += 1;
    }

    /// `None` if this attempt makes no references, and so need not measure anything.
    #[inline]
    pub(super) fn start(&self, builder: &Builder, id: Id) -> Option<Start> {
        (self.in_full != InFull::All).then(|| Start {
            id,
            cost: Cost::spent(builder).plus(self.avoided),
            arrays: builder.array_count(),
            met: self.met,
        })
    }

    /// Decides how the repeats of a value are listed, once all of it is. The builder is at its name.
    pub(super) fn finish(&mut self, builder: &Builder, start: Start) -> Result<()> {
        let cost = Cost::spent(builder).plus(self.avoided).minus(start.cost);
        let (has_arrays, is_small) = (builder.array_count() > start.arrays, cost.is_within(Cost::SMALL));
        let stays_in_full = match self.in_full {
            InFull::All => true,
            InFull::WithArrays => has_arrays || is_small,
            InFull::Leaves => is_small && self.met == start.met,
        };
        if !stays_in_full {
            let name = builder.path.text();
            builder.charge(0, name.len())?;
            self.originals.insert(start.id, Original { name: name.to_owned(), cost, has_arrays });
        }
        Ok(())
    }

    /// Lists a repeat as a reference if it is to be one, and says whether it was.
    pub(super) fn refer(&mut self, builder: &mut Builder, id: Id) -> Result<bool> {
        let Some(Original { name, cost, has_arrays }) = self.originals.get(&id) else { return Ok(false) };
        self.avoided = self.avoided.plus(*cost);
        builder.add_reference(name.clone())?;
        if *has_arrays {
            builder.skip(format_args!(
                "it is the same object as {name:?}, and has too many paths to list its arrays under each"
            ))?;
        }
        Ok(true)
    }
}
