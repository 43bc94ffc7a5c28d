//! Walks the tree, a leaf at a time.

use std::mem::discriminant;

use super::array::{ARRAY, Array, CHUNKED};
use super::input::{Input, ReadAt, Token, parse_token};
use crate::error::bail;
use crate::{Result, Scalar};

const COMPLEX: i8 = 2;
const NUMPY_SCALAR: i8 = 3;
/// Python's `msgpack` writes no deeper tree.
const MAX_DEPTH: usize = 1024;
/// The items of a longer list are given one by one, since each takes 32 bytes for as few as one in the file.
const LONGEST_LIST: u32 = 1 << 20;

/// What the tree holds at one path.
#[derive(Clone, Debug, PartialEq)]
pub enum Leaf {
    /// An array, also one without axes.
    Array(Array),
    /// A value of Python or a scalar of NumPy.
    Scalar(Scalar),
    /// Bools, integers, floats or strings, all of one kind. The items of any other list are leaves of their own.
    List(Vec<Scalar>),
    /// An extension that Flax does not define, by its number.
    Extension(i8),
}

/// Whether a file that starts so may be Flax's, which has no signature: a map with a key, or a bare array.
pub fn may_start(mut head: &[u8]) -> bool {
    let mut next = || parse_token(&mut head).and_then(Result::ok);
    matches!(
        (next(), next()),
        (Some(Token::Map(1..)), Some(Token::Str(_) | Token::Scalar(Scalar::Int(_))))
            | (Some(Token::Extension(ARRAY, _)), Some(Token::List(3)))
            | (Some(Token::List(1..)), Some(Token::Map(_) | Token::Extension(ARRAY, _)))
    )
}

#[derive(Debug)]
struct Container {
    len: u32,
    done: u32,
    is_map: bool,
}

/// A file's leaves, in its order. Only headers are read.
#[derive(Debug)]
pub struct Tree<R> {
    input: Input<R>,
    /// The containers that are open, and the current key in each.
    containers: Vec<Container>,
    path: Vec<String>,
    has_met_array: bool,
}

impl<R: ReadAt> Tree<R> {
    /// Reads nothing yet.
    ///
    /// # Errors
    ///
    /// If the source does not know its size.
    pub fn new(source: R) -> Result<Self> {
        Ok(Self {
            input: Input::new(source)?,
            containers: Vec::new(),
            path: Vec::new(),
            has_met_array: false,
        })
    }

    /// The keys that lead to the last leaf, or to the error.
    pub fn path(&self) -> &[String] {
        &self.path
    }

    /// How many bytes have been passed. After the last leaf, that is the size of the tree.
    pub fn position(&self) -> u64 {
        self.input.position
    }

    /// Whether an array has begun, even a damaged one. That tells Flax's files from other MessagePack.
    pub fn has_met_array(&self) -> bool {
        self.has_met_array
    }

    /// The next leaf, or `None` after the last.
    ///
    /// # Errors
    ///
    /// If the file is cut or damaged, or the source fails. What follows an error has no meaning.
    pub fn next_leaf(&mut self) -> Result<Option<Leaf>> {
        loop {
            let start = self.position();
            if start > 0 && !self.advance().map_err(|error| error.at(start))? {
                return Ok(None);
            }
            let start = self.position();
            if let Some(leaf) = self.value().map_err(|error| error.at(start))? {
                return Ok(Some(leaf));
            }
        }
    }

    /// Reads the key of the next value, and says whether there is one.
    fn advance(&mut self) -> Result<bool> {
        while self.containers.pop_if(|container| container.done == container.len).is_some() {}
        self.path.truncate(self.containers.len().saturating_sub(1));
        let Some(container) = self.containers.last_mut() else { return Ok(false) };
        self.path.push(if container.is_map { self.input.key()? } else { container.done.to_string() });
        container.done += 1;
        Ok(true)
    }

    /// `None` if the value is a container, which is then open.
    fn value(&mut self) -> Result<Option<Leaf>> {
        let (len, is_map) = match self.input.token()? {
            Token::Map(len) => (len, true),
            Token::List(len) => (len, false),
            Token::Extension(code, len) => return self.extension(code, len).map(Some),
            token => return Ok(self.input.scalar(token)?.map(Leaf::Scalar)),
        };
        let start = self.position();
        if is_map && len == 3 && self.input.key()? == CHUNKED {
            self.has_met_array = true;
            return self.input.chunked_array().map(|array| Some(Leaf::Array(array)));
        }
        if !is_map && let Some(items) = self.uniform_list(len)? {
            return Ok(Some(Leaf::List(items)));
        }
        if self.containers.len() == MAX_DEPTH {
            bail!(Malformed, "the tree is nested more than {MAX_DEPTH} deep");
        }
        self.input.position = start;
        self.containers.push(Container { len, done: 0, is_map });
        Ok(None)
    }

    fn uniform_list(&mut self, len: u32) -> Result<Option<Vec<Scalar>>> {
        if len > LONGEST_LIST {
            return Ok(None);
        }
        let mut items: Vec<Scalar> = Vec::new();
        for _ in 0..len {
            match self.input.next_scalar()? {
                None | Some(Scalar::None | Scalar::Bytes(_)) => return Ok(None),
                Some(item)
                    if items.first().is_some_and(|first| discriminant(first) != discriminant(&item)) =>
                {
                    return Ok(None);
                }
                Some(item) => items.push(item),
            }
        }
        Ok(Some(items))
    }

    fn extension(&mut self, code: i8, len: u32) -> Result<Leaf> {
        let start = self.position();
        match code {
            ARRAY | NUMPY_SCALAR => {
                self.has_met_array |= matches!(self.input.token()?, Token::List(3));
                self.input.position = start;
                let array = self.input.array(len)?;
                let scalar = match (array.element_type(), array.shape(), array.pieces()) {
                    (Some(element), [], [only]) if code == NUMPY_SCALAR => {
                        element.scalar(&self.input.read(only)?)
                    }
                    _ => None,
                };
                Ok(scalar.map_or(Leaf::Array(array), Leaf::Scalar))
            }
            COMPLEX => match (self.input.token()?, self.input.next_scalar()?, self.input.next_scalar()?) {
                (Token::List(2), Some(Scalar::Float(real)), Some(Scalar::Float(imaginary)))
                    if self.position() - start == u64::from(len) =>
                {
                    Ok(Leaf::Scalar(Scalar::Complex(real, imaginary)))
                }
                _ => bail!(Malformed, "a complex number is not two floats"),
            },
            _ => self.input.skip(len).map(|_| Leaf::Extension(code)),
        }
    }
}
