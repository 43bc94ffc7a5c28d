//! What a contestant's result is compared by.

use std::fmt::{self, Debug, Display};

/// The number of items and the sum of their CRC-32s, which does not depend on their order.
#[derive(Default)]
pub struct Digest {
    count: u64,
    sum: u64,
}

/// A scalar in a pickle. Containers and calls are left out, as every reader has its own forms for them.
pub enum Leaf<'a> {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(&'a str),
}

impl Digest {
    /// Adds a tensor's elements, in row-major order.
    pub fn add_bytes(&mut self, bytes: &[u8]) {
        self.count += 1;
        self.sum += u64::from(crc32fast::hash(bytes));
    }

    /// Adds a tensor's description. `dtype` prints as `BF16` or `BFloat16`, say, in any case.
    pub fn add_listing(&mut self, name: &str, dtype: impl Debug, shape: &[impl Debug]) {
        let dtype = format!("{dtype:?}").to_lowercase().replace("float", "f").replace("int", "i");
        self.add_bytes(format!("{name} {dtype} {shape:?}").as_bytes());
    }

    pub fn add_leaf(&mut self, leaf: Leaf) {
        match leaf {
            Leaf::None => self.add_bytes(b"n"),
            Leaf::Bool(value) => self.add_bytes(&[b'b', value.into()]),
            Leaf::Int(value) => self.add_bytes(&[b"i", &value.to_le_bytes()[..]].concat()),
            Leaf::Float(value) => self.add_bytes(&[b"f", &value.to_le_bytes()[..]].concat()),
            Leaf::Text(text) => self.add_bytes(&[b"s", text.as_bytes()].concat()),
        }
    }
}

impl Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{:x}", self.count, self.sum)
    }
}
