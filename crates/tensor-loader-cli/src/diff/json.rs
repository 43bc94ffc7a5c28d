//! The comparison for programs.

use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};

use super::comparison::{Change, Comparison};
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

impl Serialize for Comparison<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let changed = self.changed.iter().map(|Change { a, b, difference }| ChangeEntry {
            name: a.name(),
            a: Description::of(a),
            b: Description::of(b),
            differing: difference.map(|difference| difference.differing),
            max_absolute: difference.map(|difference| Float(difference.max_absolute)),
            max_relative: difference.map(|difference| Float(difference.max_relative)),
            relative_error: difference.map(|difference| Float(difference.relative_error())),
            cosine: difference.and_then(|difference| difference.cosine()).map(Float),
        });
        let skipped = self.skipped.iter().map(|(side, entry)| SkippedEntry {
            name: entry.name(),
            side,
            reason: entry.reason(),
        });

        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("equal", &self.is_equal())?;
        object.serialize_entry("equal_tensors", &self.equal_tensors)?;
        object.serialize_entry("max_absolute", &Float(self.overall.max_absolute))?;
        object.serialize_entry("max_relative", &Float(self.overall.max_relative))?;
        object.serialize_entry("relative_error", &Float(self.overall.relative_error()))?;
        object.serialize_entry("cosine", &self.overall.cosine().map(Float))?;
        object.serialize_entry("only_in_a", &Array(self.only_in_a.iter().map(|tensor| tensor.name())))?;
        object.serialize_entry("only_in_b", &Array(self.only_in_b.iter().map(|tensor| tensor.name())))?;
        object.serialize_entry("changed", &Array(changed))?;
        object.serialize_entry("skipped", &Array(skipped))?;
        object.end()
    }
}
