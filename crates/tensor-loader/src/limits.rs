//! The limits: their names, defaults and complaints. The `Context` of an input counts what it has spent of them.

use std::fmt;
use std::str::FromStr;

/// A bound on what a file may cost. Set one with [`OpenOptions::limit`](crate::OpenOptions::limit).
///
/// Most defaults grow with the size of the input, so that a tiny file cannot cost much while a large one
/// is never refused for being large. A value that you set is absolute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// Containers and objects within each other. Default: 4,096.
    Depth,
    /// Opcodes in all pickles together. Each also allows a pickle 8 bytes of protocol 0's text. Default:
    /// 8 million, plus 4 per byte of input.
    Values,
    /// Values visited, entries made, and headers parsed at 4 bytes a step. Default: 1 million, plus 2 per
    /// byte of input.
    Steps,
    /// Bytes of names and metadata. Default: 32 MiB, plus 32 per byte of input.
    NameBytes,
    /// Archives, compressed streams and pickles within each other. Default: 8.
    Archives,
    /// Bytes of one npy or safetensors header, or of one JSON file. Default: 4 MiB, plus the input's size.
    HeaderBytes,
    /// Bytes that one read may produce, and that may be kept inflated. Zero strides, sparse shapes and
    /// deflate let a small file describe far more. Default for a read: 1 GiB, plus 1,100 per byte of input,
    /// which is more than deflate can pack. For what is kept: 256 MiB, plus 128 per byte of input.
    Expansion,
}

impl Limit {
    /// Every limit.
    pub const ALL: &[Self] = &[
        Self::Depth,
        Self::Values,
        Self::Steps,
        Self::NameBytes,
        Self::Archives,
        Self::HeaderBytes,
        Self::Expansion,
    ];

    pub(crate) const COUNT: usize = Self::ALL.len();

    /// The name in errors and on the command line, such as `"name-bytes"`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Depth => "depth",
            Self::Values => "values",
            Self::Steps => "steps",
            Self::NameBytes => "name-bytes",
            Self::Archives => "archives",
            Self::HeaderBytes => "header-bytes",
            Self::Expansion => "expansion",
        }
    }

    /// The names of all limits with commas between them, for a help text.
    pub fn names() -> String {
        Self::ALL.iter().map(|limit| limit.name()).collect::<Vec<_>>().join(", ")
    }

    pub(crate) fn default_for(self, input_bytes: u64) -> u64 {
        let (base, per_byte): (u64, u64) = match self {
            Self::Depth => (4096, 0),
            Self::Values => (8_000_000, 4),
            Self::Steps => (1_000_000, 2),
            Self::NameBytes => (32 << 20, 32),
            Self::Archives => (8, 0),
            Self::HeaderBytes => (4 << 20, 1),
            Self::Expansion => (1 << 30, 1100),
        };
        base.saturating_add(input_bytes.saturating_mul(per_byte))
    }

    /// The default for a sum of amounts. Reads pass through small buffers, while what is summed up stays in memory.
    pub(crate) fn default_for_sum(self, input_bytes: u64) -> u64 {
        match self {
            Self::Expansion => input_bytes.saturating_mul(128).saturating_add(256 << 20),
            _ => self.default_for(input_bytes),
        }
    }

    pub(crate) fn complaint(self) -> &'static str {
        match self {
            Self::Depth => "values are nested too deeply",
            Self::Values => "the pickles hold too many values",
            Self::Steps => "there are too many entries to name",
            Self::NameBytes => "names and metadata take too many bytes",
            Self::Archives => "archives are nested too deeply",
            Self::HeaderBytes => "a header is too large",
            Self::Expansion => "the data expands too far beyond the size of the file",
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Parses a [`name`](Self::name). The error is a message that lists them all.
///
/// ```
/// use tensor_loader::Limit;
///
/// assert_eq!("name-bytes".parse(), Ok(Limit::NameBytes));
/// assert!("size".parse::<Limit>().unwrap_err().contains("expansion"));
/// ```
impl FromStr for Limit {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let limit = Self::ALL.iter().copied().find(|limit| limit.name() == name);
        limit.ok_or_else(|| format!("no limit is called {name:?}; the limits are {}", Self::names()))
    }
}
