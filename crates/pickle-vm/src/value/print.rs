//! Prints values as Python's `repr` does, within bounds that no pickle can break.

use std::fmt::{self, Write};

use crate::{Dict, Id, Items, Kind, Object, Value};

const MAX_DEPTH: usize = 24;
/// Values and characters, together.
const BUDGET: usize = 20_000;

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printer { out: f, ancestors: Vec::new(), budget: BUDGET }.value(*self)
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

struct Printer<'o> {
    out: &'o mut dyn Write,
    ancestors: Vec<Id>,
    budget: usize,
}

impl Printer<'_> {
    /// Spends `cost`, and says whether there was anything left.
    fn spend(&mut self, cost: usize) -> bool {
        let was_left = self.budget > 0;
        self.budget = self.budget.saturating_sub(cost);
        was_left
    }

    fn value(&mut self, value: Value<'_>) -> fmt::Result {
        if self.ancestors.contains(&value.id()) || self.ancestors.len() == MAX_DEPTH || !self.spend(1) {
            return self.out.write_str(match value.kind() {
                Kind::List(_) => "[...]",
                Kind::Tuple(_) => "(...)",
                Kind::Dict(_) => "{...}",
                _ => "...",
            });
        }
        self.ancestors.push(value.id());
        self.kind(value.kind())?;
        self.ancestors.pop();
        Ok(())
    }

    fn kind(&mut self, kind: Kind<'_>) -> fmt::Result {
        match kind {
            Kind::None => self.out.write_str("None"),
            Kind::Bool(value) => self.out.write_str(if value { "True" } else { "False" }),
            Kind::Int(value) => write!(self.out, "{value}"),
            Kind::BigInt(value) if value.as_le_bytes().len() > self.budget => self.out.write_str("..."),
            Kind::BigInt(value) => {
                self.spend(value.as_le_bytes().len());
                write!(self.out, "{value}")
            }
            Kind::Float(value) => self.float(value),
            Kind::Str(text) => self.quoted("", text.chars(), false),
            Kind::Python2Str(bytes) => self.bytes("", bytes),
            Kind::Bytes(bytes) => self.bytes("b", bytes),
            Kind::ByteArray(bytes) => {
                self.bytes("bytearray(b", bytes).and_then(|()| self.out.write_char(')'))
            }
            Kind::Tuple(items) if items.len() == 1 => self.items("(", items, ",)"),
            Kind::Tuple(items) => self.items("(", items, ")"),
            Kind::List(items) => self.items("[", items, "]"),
            Kind::Set(items) if items.is_empty() => self.out.write_str("set()"),
            Kind::Set(items) => self.items("{", items, "}"),
            Kind::FrozenSet(items) if items.is_empty() => self.out.write_str("frozenset()"),
            Kind::FrozenSet(items) => self.items("frozenset({", items, "})"),
            Kind::Dict(dict) => self.dict(dict),
            Kind::Global(global) => {
                self.escaped(global.module().chars().chain(['.']).chain(global.name().chars()), '\'', false)
            }
            Kind::Extension(code) => write!(self.out, "<extension {code}>"),
            Kind::Buffer(index) => write!(self.out, "<buffer {index}>"),
            Kind::Persistent(key) => {
                self.out.write_str("<persistent ")?;
                self.value(key)?;
                self.out.write_char('>')
            }
            Kind::Object(object) => self.object(object),
        }
    }

    fn float(&mut self, value: f64) -> fmt::Result {
        let text = format!("{value:?}").to_lowercase();
        match text.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
            Some((digits, Ok(exponent))) => write!(self.out, "{digits}e{exponent:+03}"),
            _ => self.out.write_str(&text),
        }
    }

    fn bytes(&mut self, prefix: &str, bytes: &[u8]) -> fmt::Result {
        self.quoted(prefix, bytes.iter().copied().map(char::from), true)
    }

    fn quoted(&mut self, prefix: &str, text: impl Iterator<Item = char> + Clone, ascii: bool) -> fmt::Result {
        let has = |wanted| text.clone().take(self.budget).any(|character| character == wanted);
        let quote = if has('\'') && !has('"') { '"' } else { '\'' };
        write!(self.out, "{prefix}{quote}")?;
        self.escaped(text, quote, ascii)?;
        self.out.write_char(quote)
    }

    fn escaped(&mut self, text: impl Iterator<Item = char>, quote: char, ascii: bool) -> fmt::Result {
        for character in text {
            if !self.spend(1) {
                return self.out.write_str("...");
            }
            let printable = matches!(character, ' '..='~') || (!ascii && character.escape_debug().len() == 1);
            match (character, u32::from(character)) {
                ('\\' | '\n' | '\r' | '\t', _) => write!(self.out, "{}", character.escape_debug())?,
                _ if character == quote => write!(self.out, "\\{quote}")?,
                _ if printable => self.out.write_char(character)?,
                (_, code @ ..=0xff) => write!(self.out, "\\x{code:02x}")?,
                (_, code @ ..=0xffff) => write!(self.out, "\\u{code:04x}")?,
                (_, code) => write!(self.out, "\\U{code:08x}")?,
            }
        }
        Ok(())
    }

    fn separated<T>(
        &mut self,
        [open, close]: [&str; 2],
        parts: impl Iterator<Item = T>,
        mut print: impl FnMut(&mut Self, T) -> fmt::Result,
    ) -> fmt::Result {
        self.out.write_str(open)?;
        for (index, part) in parts.enumerate() {
            self.out.write_str(if index == 0 { "" } else { ", " })?;
            if self.budget == 0 {
                self.out.write_str("...")?;
                break;
            }
            print(self, part)?;
        }
        self.out.write_str(close)
    }

    fn items(&mut self, open: &str, items: Items<'_>, close: &str) -> fmt::Result {
        self.separated([open, close], items, Self::value)
    }

    fn dict(&mut self, dict: Dict<'_>) -> fmt::Result {
        // Resolving repeated keys takes time too, so it is done only within the budget.
        let count = dict.assignments().len();
        let pairs = if count < self.budget { dict.iter() } else { dict.assignments() };
        self.spend(count - pairs.len());
        self.separated(["{", "}"], pairs, |printer, (key, value)| {
            printer.value(key)?;
            printer.out.write_str(": ")?;
            printer.value(value)
        })
    }

    /// Prints as `callable(arguments)`, followed by what the object received.
    fn object(&mut self, object: Object<'_>) -> fmt::Result {
        self.value(object.callable())?;
        self.items("(", object.arguments(), ")")?;
        if let Some(keywords) = object.keywords() {
            self.out.write_str(" keywords ")?;
            self.dict(keywords)?;
        }
        if !object.items().is_empty() {
            self.items(" items [", object.items(), "]")?;
        }
        if !object.entries().is_empty() {
            self.out.write_str(" entries ")?;
            self.dict(object.entries())?;
        }
        if !object.states().is_empty() {
            self.items(" state ", object.states(), "")?;
        }
        Ok(())
    }
}
