//! Tensors of byte strings, which are listed as metadata.

use super::{Builder, Value};
use crate::Result;

impl Builder {
    /// Adds them as one flat list, unless they have no axes. A string that is not UTF-8 stays bytes.
    pub(crate) fn add_strings(&mut self, rank: usize, strings: &[Vec<u8>]) -> Result<()> {
        self.charge(strings.len(), strings.iter().map(Vec::len).sum())?;
        let value = |bytes: &Vec<u8>| {
            String::from_utf8(bytes.clone()).map_or_else(|error| Value::Bytes(error.into_bytes()), Value::Str)
        };
        self.add_metadata(match strings {
            [only] if rank == 0 => value(only),
            _ => Value::List(strings.iter().map(value).collect()),
        })
    }
}
