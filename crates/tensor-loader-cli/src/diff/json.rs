//! The comparison for programs.

use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use tensor_loader::{Change, Diff};

use crate::output::json::{Array, Description, Float};

#[derive(Serialize)]
struct ChangeEntry<'c> {
    name: &'c str,
    a: Description<'c>,
    b: Description<'c>,
    differing: Option<u64>,
    max_absolute: Option<Float>,
    max_relative: Option<Float>,
    relative_error: Option<Float>,
    cosine: Option<Float>,
}

#[derive(Serialize)]
struct SkippedEntry<'c> {
    name: &'c str,
    side: &'static str,
    reason: &'c str,
}

pub(super) struct Report<'d>(pub(super) &'d Diff);

impl Serialize for Report<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(diff) = self;
        let changed = diff.changed.iter().map(|Change { a, b, difference, .. }| ChangeEntry {
            name: a.name(),
            a: Description::of(a),
            b: Description::of(b),
            differing: difference.map(|difference| difference.differing),
            max_absolute: difference.map(|difference| Float(difference.max_absolute)),
            max_relative: difference.map(|difference| Float(difference.max_relative)),
            relative_error: difference.map(|difference| Float(difference.relative_error())),
            cosine: difference.and_then(|difference| difference.cosine()).map(Float),
        });
        let skipped = super::skipped(diff).map(|(side, entry)| SkippedEntry {
            name: entry.name(),
            side,
            reason: entry.reason(),
        });

        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("equal", &diff.is_equal())?;
        object.serialize_entry("equal_tensors", &diff.equal_tensors)?;
        object.serialize_entry("max_absolute", &Float(diff.overall.max_absolute))?;
        object.serialize_entry("max_relative", &Float(diff.overall.max_relative))?;
        object.serialize_entry("relative_error", &Float(diff.overall.relative_error()))?;
        object.serialize_entry("cosine", &diff.overall.cosine().map(Float))?;
        object.serialize_entry("only_in_a", &Array(diff.only_in_a.iter().map(|tensor| tensor.name())))?;
        object.serialize_entry("only_in_b", &Array(diff.only_in_b.iter().map(|tensor| tensor.name())))?;
        object.serialize_entry("changed", &Array(changed))?;
        object.serialize_entry("skipped", &Array(skipped))?;
        object.end()
    }
}
