//! Models in several files, as `llama-gguf-split` writes them.

use std::fmt;

use crate::{Error, Header, Result, Value};

/// A file's place in a split model. Each part is a whole GGUF file, and only the first has other metadata.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Split {
    index: u16,
    count: u16,
    tensor_count: Option<i32>,
}

impl Split {
    /// The keys that say where a file belongs, and nothing about the model.
    pub const KEYS: [&str; 3] = ["split.no", "split.count", "split.tensors.count"];

    /// The part with this index, from 0, of a model with `tensor_count` tensors in `count` parts.
    ///
    /// # Errors
    ///
    /// If there is no such part, or a number is too large for the format.
    pub fn new(index: usize, count: usize, tensor_count: usize) -> Result<Self> {
        match (index.try_into(), count.try_into(), tensor_count.try_into()) {
            (Ok(index), Ok(count), Ok(tensors)) if index < count => {
                Ok(Self { index, count, tensor_count: Some(tensors) })
            }
            _ => Err(Error::invalid(format!(
                "there can be no part {index} of {count}, with {tensor_count} tensors in all"
            ))),
        }
    }

    /// Which part it is, from 0. File names count from 1.
    pub fn index(&self) -> usize {
        self.index.into()
    }

    /// The number of parts.
    pub fn count(&self) -> usize {
        self.count.into()
    }

    /// The number of tensors in all parts, if the file says.
    pub fn tensor_count(&self) -> Option<usize> {
        self.tensor_count.and_then(|count| count.try_into().ok())
    }

    /// The keys and values to write, in the types that llama.cpp demands.
    pub fn metadata(&self) -> impl Iterator<Item = (&'static str, Value<'static>)> + use<> {
        let values =
            [self.index.into(), self.count.into()].into_iter().chain(self.tensor_count.map(Value::I32));
        Self::KEYS.into_iter().zip(values)
    }
}

impl Header<'_> {
    /// The file's place in a split model, or `None` if it is a whole one.
    ///
    /// # Errors
    ///
    /// If its `split.*` keys make no sense.
    pub fn split(&self) -> Result<Option<Split>> {
        let [index_key, count_key, tensors_key] = Split::KEYS;
        // Merging leaves a count of 0 behind.
        let Some(count @ 2..) = self.count_at::<u16>(count_key)? else { return Ok(None) };
        match self.count_at(index_key)? {
            Some(index) if index < count => {
                Ok(Some(Split { index, count, tensor_count: self.count_at(tensors_key)? }))
            }
            _ => Err(Error::malformed(format!("{index_key} does not name one of the {count} parts"))),
        }
    }

    fn count_at<T: TryFrom<i128>>(&self, key: &str) -> Result<Option<T>> {
        let Some(value) = self.get(key) else { return Ok(None) };
        let count = value.as_integer().filter(|&count| count >= 0).and_then(|count| count.try_into().ok());
        count.map(Some).ok_or_else(|| Error::malformed(format!("{key} is not a valid count")))
    }
}

/// The file name of a part: `PREFIX-00001-of-00003.gguf`. It prints as that.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct PartName<'a> {
    prefix: &'a str,
    index: usize,
    count: usize,
}

impl<'a> PartName<'a> {
    /// The name of the part with this index, from 0.
    pub fn new(prefix: &'a str, index: usize, count: usize) -> Self {
        Self { prefix, index, count }
    }

    /// Takes a file name or a path apart, if it is that of a part.
    pub fn parse(name: &'a str) -> Option<Self> {
        let number = |digits: &str| {
            let is_valid = digits.len() == 5 && digits.bytes().all(|byte| byte.is_ascii_digit());
            digits.parse::<usize>().ok().filter(|_| is_valid)
        };
        let (rest, count) = name.strip_suffix(".gguf")?.rsplit_once("-of-")?;
        let (prefix, ordinal) = rest.rsplit_once('-')?;
        let (index, count) = (number(ordinal)?.checked_sub(1)?, number(count)?);
        (index < count).then_some(Self { prefix, index, count })
    }

    /// What the names of all parts start with.
    pub fn prefix(&self) -> &'a str {
        self.prefix
    }

    /// Which part it names, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The number of parts.
    pub fn count(&self) -> usize {
        self.count
    }
}

impl fmt::Display for PartName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:05}-of-{:05}.gguf", self.prefix, self.index.saturating_add(1), self.count)
    }
}
