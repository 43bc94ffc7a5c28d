//! Metadata values, which borrow from the file.

use std::borrow::Cow;
use std::fmt;

use crate::cursor::Cursor;
use crate::{ByteOrder, Error, ErrorKind, Result};

/// Arrays within arrays, the outermost included. llama.cpp allows 1, and the `gguf` package any number.
const MAX_DEPTH: usize = 32;

/// A key, a name or a string. It should be UTF-8, but some vocabularies hold parts of characters.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct Text<'a>(&'a [u8]);

impl<'a> Text<'a> {
    /// The bytes as they are stored.
    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    /// The text, if it is UTF-8.
    pub fn to_str(self) -> Option<&'a str> {
        std::str::from_utf8(self.0).ok()
    }

    /// The text, with U+FFFD for whatever is not UTF-8.
    pub fn to_string_lossy(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.0)
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self(text.as_bytes())
    }
}

impl<'a> From<&'a [u8]> for Text<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }
}

impl PartialEq<&str> for Text<'_> {
    fn eq(&self, other: &&str) -> bool {
        self.0 == other.as_bytes()
    }
}

impl fmt::Debug for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_str() {
            Some(text) => text.fmt(f),
            None => write!(f, "b\"{}\"", self.0.escape_ascii()),
        }
    }
}

macro_rules! values {
    ($($id:literal $variant:ident($number:ty) $name:literal,)*) => {
        /// The type of a [`Value`]. It prints as `uint32`, `string` and so on.
        #[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
        #[non_exhaustive]
        pub enum ValueType {
            $(#[doc = concat!("`", stringify!($number), "`.")] $variant = $id,)*
            /// One byte.
            Bool = 7,
            /// A length, and that many bytes.
            String = 8,
            /// A type, a count, and that many items.
            Array = 9,
        }

        /// A piece of metadata, in the type that the file gives it.
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum Value<'a> {
            $(#[doc = concat!("A number of type `", stringify!($number), "`.")] $variant($number),)*
            /// A truth value.
            Bool(bool),
            /// A string.
            String(Text<'a>),
            /// Values of one type.
            Array(Array<'a>),
        }

        impl ValueType {
            fn read(cursor: &mut Cursor<'_>) -> Result<Self> {
                let start = cursor.position();
                Ok(match cursor.u32("a value type")? {
                    $($id => Self::$variant,)*
                    7 => Self::Bool,
                    8 => Self::String,
                    9 => Self::Array,
                    id => return Err(Error::malformed(format!("unknown value type {id}")).at(start)),
                })
            }

            /// The bytes that each value takes, if all take the same.
            fn width(self) -> Option<u64> {
                match self {
                    $(Self::$variant => Some(size_of::<$number>() as u64),)*
                    Self::Bool => Some(1),
                    Self::String | Self::Array => None,
                }
            }
        }

        impl fmt::Display for ValueType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $name,)*
                    Self::Bool => "bool",
                    Self::String => "string",
                    Self::Array => "array",
                })
            }
        }

        impl<'a> Value<'a> {
            /// Its type.
            pub fn value_type(&self) -> ValueType {
                match self {
                    $(Self::$variant(_) => ValueType::$variant,)*
                    Self::Bool(_) => ValueType::Bool,
                    Self::String(_) => ValueType::String,
                    Self::Array(_) => ValueType::Array,
                }
            }

            fn read_as(value_type: ValueType, cursor: &mut Cursor<'a>, depth: usize) -> Result<Self> {
                Ok(match value_type {
                    $(ValueType::$variant => Self::$variant(<$number>::from_le_bytes(cursor.number("a number")?)),)*
                    ValueType::Bool => Self::Bool(cursor.number("a bool")? != [0]),
                    ValueType::String => Self::String(Text(cursor.string("a string")?)),
                    ValueType::Array => Self::Array(Array::read(cursor, depth + 1)?),
                })
            }
        }

        $(impl From<$number> for Value<'_> {
            fn from(number: $number) -> Self {
                Self::$variant(number)
            }
        })*
    };
}

values! {
    0 U8(u8) "uint8",
    1 I8(i8) "int8",
    2 U16(u16) "uint16",
    3 I16(i16) "int16",
    4 U32(u32) "uint32",
    5 I32(i32) "int32",
    6 F32(f32) "float32",
    10 U64(u64) "uint64",
    11 I64(i64) "int64",
    12 F64(f64) "float64",
}

impl<'a> Value<'a> {
    /// Reads a type, and a value of it.
    pub(crate) fn read(cursor: &mut Cursor<'a>) -> Result<Self> {
        Self::read_as(ValueType::read(cursor)?, cursor, 0)
    }

    /// The value of an integer of any type.
    pub fn as_integer(&self) -> Option<i128> {
        Some(match *self {
            Self::U8(number) => number.into(),
            Self::I8(number) => number.into(),
            Self::U16(number) => number.into(),
            Self::I16(number) => number.into(),
            Self::U32(number) => number.into(),
            Self::I32(number) => number.into(),
            Self::U64(number) => number.into(),
            Self::I64(number) => number.into(),
            _ => return None,
        })
    }

    /// The value of a float of either type.
    pub fn as_float(&self) -> Option<f64> {
        match *self {
            Self::F32(number) => Some(number.into()),
            Self::F64(number) => Some(number),
            _ => None,
        }
    }

    /// The text of a string that is UTF-8.
    pub fn as_str(&self) -> Option<&'a str> {
        if let Self::String(text) = self { text.to_str() } else { None }
    }

    /// The items of an array.
    pub fn as_array(&self) -> Option<Array<'a>> {
        if let Self::Array(array) = self { Some(*array) } else { None }
    }
}

impl From<bool> for Value<'_> {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::String(text.into())
    }
}

impl<'a> From<Array<'a>> for Value<'a> {
    fn from(array: Array<'a>) -> Self {
        Self::Array(array)
    }
}

/// Values of one type. Those of a file stay in it, and are read one by one as you iterate.
#[derive(Clone, Copy)]
pub struct Array<'a> {
    item_type: ValueType,
    len: usize,
    /// The arrays on the longest way down, this one included.
    depth: usize,
    total_len: usize,
    items: Place<'a>,
}

#[derive(Clone, Copy)]
enum Place<'a> {
    /// At the first item. All were checked when the file was parsed.
    File(Cursor<'a>),
    Caller(&'a [Value<'a>]),
}

impl<'a> Array<'a> {
    /// An array to write.
    ///
    /// # Errors
    ///
    /// If an item has another type, or arrays lie more than 32 deep.
    pub fn new(item_type: ValueType, items: &'a [Value<'a>]) -> Result<Self> {
        let mut array = Self::of(item_type, items.len(), Place::Caller(items));
        for item in items {
            if item.value_type() != item_type {
                return Err(Error::invalid(format!("an array of {item_type} cannot hold {item:?}")));
            }
            array.count_inner(item);
        }
        check_depth(array.depth).map(|()| array)
    }

    fn of(item_type: ValueType, len: usize, items: Place<'a>) -> Self {
        Self { item_type, len, depth: 1, total_len: len, items }
    }

    fn count_inner(&mut self, item: &Value<'_>) {
        if let Value::Array(inner) = item {
            self.depth = self.depth.max(inner.depth + 1);
            self.total_len = self.total_len.saturating_add(inner.total_len);
        }
    }

    fn read(cursor: &mut Cursor<'a>, depth: usize) -> Result<Self> {
        check_depth(depth).map_err(|error| error.at(cursor.position()))?;
        let item_type = ValueType::read(cursor)?;
        let len = cursor.length("the length of an array")?;
        let least_item_len = item_type.width().unwrap_or(cursor.length_width());
        cursor.check_count(len, least_item_len, "the length of an array")?;
        // The length fits `usize` if the items turn out to be in memory.
        let mut array = Self::of(item_type, len as usize, Place::File(*cursor));
        match item_type {
            ValueType::String => cursor.skip_strings(len)?,
            ValueType::Array => {
                for _ in 0..len {
                    array.count_inner(&Value::read_as(item_type, cursor, depth)?);
                }
            }
            _ => drop(cursor.take(len * least_item_len, "an array")?),
        }
        Ok(array)
    }

    /// The type of its items. Arrays within an array may each have another.
    pub fn item_type(&self) -> ValueType {
        self.item_type
    }

    /// The number of its items.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no items.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The number of its items and of those in the arrays within it, which bounds the cost of a copy.
    pub fn total_len(&self) -> usize {
        self.total_len
    }

    /// Its items, in order.
    pub fn iter(&self) -> Items<'a> {
        Items(*self)
    }

    /// Its place in the file, which borrows nothing. `None` for one from [`new`](Self::new).
    pub fn bookmark(&self) -> Option<Bookmark> {
        let Place::File(cursor) = self.items else { return None };
        let offset = cursor.position() - 4 - cursor.length_width() as usize;
        Some(Bookmark { offset, order: cursor.order, has_short_lengths: cursor.has_short_lengths })
    }
}

/// Finds an [`Array`] again without parsing the whole header, for a caller that owns the bytes.
#[derive(Clone, Copy, Debug)]
pub struct Bookmark {
    offset: usize,
    order: ByteOrder,
    has_short_lengths: bool,
}

impl Bookmark {
    /// The array, given the bytes that it was parsed from.
    ///
    /// # Errors
    ///
    /// If there is no array at its place.
    pub fn array(self, file: &[u8]) -> Result<Array<'_>> {
        let mut cursor = Cursor::new(file, file.len() as u64);
        (cursor.order, cursor.has_short_lengths) = (self.order, self.has_short_lengths);
        cursor.take(self.offset as u64, "the header")?;
        Array::read(&mut cursor, 1)
    }
}

fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(Error::new(
            ErrorKind::Unsupported,
            format!("arrays are nested more than {MAX_DEPTH} deep"),
        ));
    }
    Ok(())
}

impl PartialEq for Array<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.item_type == other.item_type && self.iter().eq(other.iter())
    }
}

impl fmt::Debug for Array<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl<'a> IntoIterator for Array<'a> {
    type Item = Value<'a>;
    type IntoIter = Items<'a>;

    fn into_iter(self) -> Items<'a> {
        self.iter()
    }
}

/// The iterator of an [`Array`].
#[derive(Clone, Debug)]
pub struct Items<'a>(Array<'a>);

impl<'a> Iterator for Items<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        let rest = &mut self.0;
        rest.len = rest.len.checked_sub(1)?;
        match &mut rest.items {
            Place::File(cursor) => Value::read_as(rest.item_type, cursor, 0).ok(),
            Place::Caller(items) => {
                let (&first, others) = items.split_first()?;
                *items = others;
                Some(first)
            }
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.len, Some(self.0.len))
    }
}

impl ExactSizeIterator for Items<'_> {}
