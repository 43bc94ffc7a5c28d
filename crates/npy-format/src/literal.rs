//! The Python literals that a header is made of, and their `repr`.

use std::fmt::{self, Write};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Literal {
    Str(String),
    Int(i64),
    Bool(bool),
    Tuple(Vec<Literal>),
    List(Vec<Literal>),
    Dict(Vec<(Literal, Literal)>),
    /// The text of a value that only a title may hold: `None`, a float, bytes or a huge integer.
    Verbatim(String),
}

/// Prints as Python's `repr` does.
impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Str(text) => write_str(f, text),
            Self::Int(value) => write!(f, "{value}"),
            Self::Bool(value) => f.write_str(if *value { "True" } else { "False" }),
            Self::Tuple(items) if items.len() == 1 => write!(f, "({},)", items[0]),
            Self::Tuple(items) => write_items(f, ['(', ')'], items, |f, item| item.fmt(f)),
            Self::List(items) => write_items(f, ['[', ']'], items, |f, item| item.fmt(f)),
            Self::Dict(pairs) => {
                write_items(f, ['{', '}'], pairs, |f, (key, value)| write!(f, "{key}: {value}"))
            }
            Self::Verbatim(text) => f.write_str(text),
        }
    }
}

fn write_items<T>(
    f: &mut fmt::Formatter<'_>,
    [open, close]: [char; 2],
    items: &[T],
    write_item: impl Fn(&mut fmt::Formatter<'_>, &T) -> fmt::Result,
) -> fmt::Result {
    f.write_char(open)?;
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            f.write_str(", ")?;
        }
        write_item(f, item)?;
    }
    f.write_char(close)
}

fn write_str(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    f.write_char(quote)?;
    for c in text.chars() {
        match c {
            _ if c == quote || c == '\\' => write!(f, "\\{c}"),
            '\t' | '\n' | '\r' => write!(f, "{}", c.escape_default()),
            _ if is_printable(c) => f.write_char(c),
            ..='\u{ff}' => write!(f, "\\x{:02x}", u32::from(c)),
            '\u{100}'..='\u{ffff}' => write!(f, "\\u{:04x}", u32::from(c)),
            _ => write!(f, "\\U{:08x}", u32::from(c)),
        }?;
    }
    f.write_char(quote)
}

/// Python's `str.isprintable`. Rust escapes the same characters, except at the start of a string.
fn is_printable(c: char) -> bool {
    if c.is_ascii() { !c.is_ascii_control() } else { format!(" {c}").escape_debug().count() == 2 }
}
