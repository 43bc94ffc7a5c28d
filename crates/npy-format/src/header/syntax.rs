//! Parses the text of a Python literal. Nothing is evaluated.

use nom::branch::alt;
use nom::bytes::complete::{is_not, tag, take, take_till};
use nom::character::complete::{char, multispace1, one_of};
use nom::combinator::{cut, eof, opt, value};
use nom::multi::many0_count;
use nom::number::complete::recognize_float;
use nom::sequence::{preceded, terminated};
use nom::{Finish, IResult, Parser};

use crate::error::quoted;
use crate::literal::Literal;
use crate::{Error, Result};

/// Far more than real types need, and little enough for a small stack.
const MAX_DEPTH: usize = 64;

type Parsed<'t, T> = IResult<&'t str, T>;

pub(super) fn parse(text: &str) -> Result<Literal> {
    let whole = terminated(|input| literal(input, 0), (blank, eof)).parse(text).finish();
    whole.map(|(_, literal)| literal).map_err(|error| {
        let position = text[..text.len() - error.input.len()].chars().count();
        let fault = match (error.code, error.input.trim_end()) {
            (nom::error::ErrorKind::TooLarge, _) => format!("nesting deeper than {MAX_DEPTH}"),
            (_, "") => "unexpected end of the literal".to_owned(),
            (_, rest) => format!("unexpected {}", quoted(rest)),
        };
        Error::invalid_header(format_args!("{fault} at character {position}"))
    })
}

fn fail<T>(input: &str, code: nom::error::ErrorKind) -> Parsed<'_, T> {
    Err(nom::Err::Failure(nom::error::Error::new(input, code)))
}

/// Skips whitespace and comments.
fn blank(input: &str) -> Parsed<'_, usize> {
    many0_count(alt((multispace1, preceded(char('#'), take_till(|c| c == '\n'))))).parse(input)
}

fn symbol(input: &str, symbol: char) -> Parsed<'_, char> {
    preceded(blank, char(symbol)).parse(input)
}

fn literal(input: &str, depth: usize) -> Parsed<'_, Literal> {
    let (input, _) = blank(input)?;
    if depth > MAX_DEPTH {
        return fail(input, nom::error::ErrorKind::TooLarge);
    }
    let item = |input| literal(input, depth + 1);
    match input.split_at_checked(1) {
        Some(("(", rest)) => {
            let (rest, (mut items, has_comma)) = items(rest, ')', item)?;
            Ok((rest, if items.len() == 1 && !has_comma { items.remove(0) } else { Literal::Tuple(items) }))
        }
        Some(("[", rest)) => items(rest, ']', item).map(|(rest, (items, _))| (rest, Literal::List(items))),
        Some(("{", rest)) => items(rest, '}', |input| pair(input, depth + 1))
            .map(|(rest, (pairs, _))| (rest, Literal::Dict(pairs))),
        _ => atom(input),
    }
}

/// Items up to and including `close`, and whether a comma follows the last.
fn items<'t, T>(
    mut input: &'t str,
    close: char,
    item: impl Fn(&'t str) -> Parsed<'t, T>,
) -> Parsed<'t, (Vec<T>, bool)> {
    let mut items = Vec::new();
    loop {
        if let Ok((rest, _)) = symbol(input, close) {
            return Ok((rest, (items, true)));
        }
        let (rest, next) = item(input)?;
        items.push(next);
        match symbol(rest, ',') {
            Ok((rest, _)) => input = rest,
            Err(_) => return symbol(rest, close).map(|(rest, _)| (rest, (items, false))),
        }
    }
}

fn pair(input: &str, depth: usize) -> Parsed<'_, (Literal, Literal)> {
    let (input, key) = literal(input, depth)?;
    let (input, _) = symbol(input, ':')?;
    literal(input, depth).map(|(rest, value)| (rest, (key, value)))
}

fn atom(input: &str) -> Parsed<'_, Literal> {
    let verbatim = |text: &str| Literal::Verbatim(text.to_owned());
    alt((
        preceded(opt(one_of("uU")), string).map(Literal::Str),
        preceded(char('b'), string).map(bytes),
        value(Literal::Bool(true), tag("True")),
        value(Literal::Bool(false), tag("False")),
        tag("None").map(verbatim),
        // Python 2 ends a long integer with `L`.
        terminated(recognize_float, opt(char('L')))
            .map(|text: &str| text.parse().map_or_else(|_| verbatim(text), Literal::Int)),
    ))
    .parse(input)
}

fn bytes(content: String) -> Literal {
    let escaped: String = content.chars().flat_map(|c| (c as u8).escape_ascii()).map(char::from).collect();
    Literal::Verbatim(format!("b'{escaped}'"))
}

fn string(input: &str) -> Parsed<'_, String> {
    let (mut input, quote) = one_of("'\"")(input)?;
    let mut text = String::new();
    loop {
        let (rest, plain) = opt(is_not("'\"\\\n\r\0")).parse(input)?;
        text.push_str(plain.unwrap_or_default());
        let mut chars = rest.chars();
        input = match chars.next() {
            Some(c) if c == quote => return Ok((chars.as_str(), text)),
            Some(other_quote @ ('\'' | '"')) => {
                text.push(other_quote);
                chars.as_str()
            }
            Some('\\') => {
                let (rest, c) = cut(escape).parse(chars.as_str())?;
                text.push(c);
                rest
            }
            _ => return fail(rest, nom::error::ErrorKind::Char),
        };
    }
}

/// What follows a backslash. These are the escapes that `repr` writes.
fn escape(input: &str) -> Parsed<'_, char> {
    let hex = |digits: usize| {
        take(digits).map_opt(|hex: &str| u32::from_str_radix(hex, 16).ok().and_then(char::from_u32))
    };
    alt((
        one_of("\\'\""),
        value('\t', char('t')),
        value('\n', char('n')),
        value('\r', char('r')),
        preceded(char('x'), hex(2)),
        preceded(char('u'), hex(4)),
        preceded(char('U'), hex(8)),
    ))
    .parse(input)
}
