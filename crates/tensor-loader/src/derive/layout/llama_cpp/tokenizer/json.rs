//! Reads `tokenizer.json`. A tree of its vocabulary and merges would cost several times the time and the memory.

use std::borrow::Cow;
use std::fmt;

use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde_json::Value;

use crate::catalog::without_bom;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct TokenizerFile {
    /// All but the two lists.
    pub(super) settings: Value,
    /// Empty unless the file has it as an object, as BPE does.
    pub(super) vocabulary: Vec<(String, u32)>,
    /// The two sides of each, with a space between them.
    pub(super) merges: Vec<String>,
}

impl TokenizerFile {
    pub(super) fn parse(bytes: &[u8], needs_merges: bool) -> Result<Self> {
        let mut file = Self::default();
        let invalid = |cause: &dyn fmt::Display| Error::malformed(cause).at("invalid JSON");
        let text = str::from_utf8(without_bom(bytes)).map_err(|cause| invalid(&cause))?;
        let mut json = serde_json::Deserializer::from_str(text);
        let settings = Members { file: &mut file, needs_merges, is_model: false }.deserialize(&mut json);
        file.settings = settings.and_then(|all| json.end().map(|()| all)).map_err(|cause| invalid(&cause))?;
        Ok(file)
    }
}

/// The file's object, or that of its model.
struct Members<'f> {
    file: &'f mut TokenizerFile,
    needs_merges: bool,
    is_model: bool,
}

impl<'de> DeserializeSeed<'de> for Members<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Value, D::Error> {
        json.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Members<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let (Self { file, needs_merges, is_model }, mut rest) = (self, serde_json::Map::new());
        while let Some(key) = members.next_key::<String>()? {
            match (is_model, key.as_str()) {
                (true, "merges") if !needs_merges => drop(members.next_value::<IgnoredAny>()?),
                (true, "vocab") => file.vocabulary = members.next_value::<Vocabulary>()?.0,
                (true, "merges") => {
                    file.merges = members.next_value::<Vec<Merge>>()?.into_iter().map(|it| it.0).collect();
                }
                (false, "model") => {
                    let model = members.next_value_seed(Members { file, needs_merges, is_model: true })?;
                    rest.insert(key, model);
                }
                _ => drop(rest.insert(key, members.next_value()?)),
            }
        }
        Ok(rest.into())
    }
}

/// Implements `Deserialize` for a type with the given methods of a visitor.
macro_rules! visited {
    ($type:ty, $visitor:ident, $expected:literal, $($methods:tt)*) => {
        struct $visitor;

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
                json.deserialize_any($visitor)
            }
        }

        impl<'de> Visitor<'de> for $visitor {
            type Value = $type;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str($expected)
            }

            $($methods)*
        }
    };
}

struct Vocabulary(Vec<(String, u32)>);

visited! { Vocabulary, VocabularyVisitor, "a vocabulary",
    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Vocabulary, A::Error> {
        std::iter::from_fn(|| members.next_entry().transpose()).collect::<Result<_, _>>().map(Vocabulary)
    }

    // Another kind of model, which is refused by its name later.
    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vocabulary, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| Vocabulary(Vec::new()))
    }
}

struct Merge(String);

visited! { Merge, MergeVisitor, "a pair of tokens",
    fn visit_str<E>(self, joined: &str) -> Result<Merge, E> {
        Ok(Merge(joined.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sides: A) -> Result<Merge, A::Error> {
        match (sides.next_element()?, sides.next_element()?) {
            (Some(Side(left)), Some(Side(right))) => Ok(Merge([&*left, " ", &*right].concat())),
            _ => Err(A::Error::custom("a merge needs two tokens")),
        }
    }
}

struct Side<'de>(Cow<'de, str>);

visited! { Side<'de>, SideVisitor, "a token",
    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Side<'de>, E> {
        Ok(Side(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Side<'de>, E> {
        Ok(Side(text.to_owned().into()))
    }
}
