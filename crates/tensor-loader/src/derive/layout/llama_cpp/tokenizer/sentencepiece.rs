//! Reads SentencePiece's model, a message of Protocol Buffers.

use super::{Kind, Token};
use crate::error::{bail, error};
use crate::{Error, Result};

const BPE: u64 = 2;

pub(super) struct SentencePiece {
    pub(super) tokens: Vec<Token>,
    pub(super) adds_space: bool,
    /// Whether it changes text before cutting it.
    pub(super) normalizes: bool,
}

enum Field<'m> {
    Number(u64),
    /// Also of a number with a fixed width.
    Bytes(&'m [u8]),
}

fn damaged() -> Error {
    error!(Malformed, "it is cut off, or no model of SentencePiece")
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let len = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    Some(bytes.split_off(..len)?.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

/// Each with its number.
fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<(u64, Field<'_>)>> {
    fn next<'m>(message: &mut &'m [u8]) -> Option<(u64, Field<'m>)> {
        let tag = varint(message)?;
        let len = match tag & 7 {
            0 => return Some((tag >> 3, Field::Number(varint(message)?))),
            1 => 8,
            2 => varint(message)?.try_into().ok()?,
            5 => 4,
            _ => return None,
        };
        Some((tag >> 3, Field::Bytes(message.split_off(..len)?)))
    }
    std::iter::from_fn(move || (!message.is_empty()).then(|| next(&mut message).ok_or_else(damaged)))
}

fn token(message: &[u8]) -> Result<Token> {
    let mut token = Token { text: String::new(), score: 0.0, kind: Kind::Normal };
    for field in fields(message) {
        match field? {
            (1, Field::Bytes(text)) => token.text = str::from_utf8(text).map_err(|_| damaged())?.to_owned(),
            (2, Field::Bytes(score)) => {
                token.score = f32::from_le_bytes(score.try_into().map_err(|_| damaged())?)
            }
            (3, Field::Number(kind)) => token.kind = Kind::numbered(kind).ok_or_else(damaged)?,
            _ => {}
        }
    }
    Ok(token)
}

impl SentencePiece {
    /// Llama 3 has a list for tiktoken under the same name. A model starts with its first token.
    pub(super) fn is_one(bytes: &[u8]) -> bool {
        bytes.first() == Some(&0x0a)
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let (mut tokens, mut kind) = (Vec::new(), None);
        let (mut adds_space, mut has_rules, mut joins_spaces) = (true, false, true);
        for field in fields(bytes) {
            match field? {
                (1, Field::Bytes(piece)) => tokens.push(token(piece)?),
                (part @ (2 | 3), Field::Bytes(settings)) => {
                    for setting in fields(settings) {
                        match (part, setting?) {
                            (2, (3, Field::Number(number))) => kind = Some(number),
                            (2, (24, Field::Number(1..))) => {
                                bail!(Unsupported, "llama.cpp lacks treat_whitespace_as_suffix")
                            }
                            (3, (2, Field::Bytes(rules))) => has_rules = !rules.is_empty(),
                            (3, (3, Field::Number(flag))) => adds_space = flag != 0,
                            (3, (4, Field::Number(flag))) => joins_spaces = flag != 0,
                            (3, (5, Field::Number(0))) => {
                                bail!(Unsupported, "llama.cpp needs escape_whitespaces")
                            }
                            _ => {}
                        }
                    }
                }
                _ => {}
            }
        }
        if kind != Some(BPE) {
            bail!(
                Unsupported,
                "it is a model of unigrams, words or characters, and llama.cpp would cut as BPE"
            );
        }
        Ok(Self { tokens, adds_space, normalizes: has_rules || joins_spaces })
    }
}
