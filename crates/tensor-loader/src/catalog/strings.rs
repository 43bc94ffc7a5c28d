//! Tensors of byte strings, which are listed as metadata.

use super::{Builder, Value};
use crate::Result;

impl Builder {
    /// Adds them as one flat list, unless they have no axes. A string that is not UTF-8 stays bytes.
    pub(crate) fn add_strings(&mut self, rank: usize, strings: &[impl AsRef<[u8]>]) -> Result<()> {
        self.charge(
            strings.len(),
            strings.iter().map(|bytes| bytes.as_ref().len()).fold(0, usize::saturating_add),
        )?;
        let value = |bytes: &[u8]| {
            String::from_utf8(bytes.to_vec())
                .map_or_else(|error| Value::Bytes(error.into_bytes()), Value::Str)
        };
        self.add_metadata(match strings {
            [only] if rank == 0 => value(only.as_ref()),
            _ => Value::List(strings.iter().map(|bytes| value(bytes.as_ref())).collect()),
        })
    }
}
