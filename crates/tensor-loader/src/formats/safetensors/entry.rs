//! What the header of a safetensors file says of one tensor.

use std::fmt;

use safetensors::Dtype;
use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// The crate's own type counts offsets in a `usize`.
pub(super) struct TensorInfo {
    pub(super) dtype: Dtype,
    pub(super) shape: Vec<u64>,
    pub(super) data_offsets: (u64, u64),
}

/// A key within a tensor's entry. As a `String`, each would cost an allocation.
enum Field {
    Dtype,
    Shape,
    Offsets,
    Other,
}

struct FieldName;

impl Visitor<'_> for FieldName {
    type Value = Field;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<Field, E> {
        Ok(match key {
            "dtype" => Field::Dtype,
            "shape" => Field::Shape,
            "data_offsets" => Field::Offsets,
            _ => Field::Other,
        })
    }
}

impl<'de> Deserialize<'de> for Field {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(FieldName)
    }
}

struct InfoFields;

impl<'de> Visitor<'de> for InfoFields {
    type Value = TensorInfo;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the type, shape and offsets of a tensor")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<TensorInfo, A::Error> {
        let (mut dtype, mut shape, mut data_offsets) = (None, None, None);
        while let Some(key) = fields.next_key()? {
            let is_repeated = match key {
                Field::Dtype => dtype.replace(fields.next_value()?).is_some(),
                Field::Shape => shape.replace(fields.next_value()?).is_some(),
                Field::Offsets => data_offsets.replace(fields.next_value()?).is_some(),
                Field::Other => fields.next_value().map(|IgnoredAny| false)?,
            };
            if is_repeated {
                return Err(de::Error::custom("a field of a tensor is given twice"));
            }
        }
        let missing = de::Error::missing_field;
        Ok(TensorInfo {
            dtype: dtype.ok_or_else(|| missing("dtype"))?,
            shape: shape.ok_or_else(|| missing("shape"))?,
            data_offsets: data_offsets.ok_or_else(|| missing("data_offsets"))?,
        })
    }
}

impl<'de> Deserialize<'de> for TensorInfo {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(InfoFields)
    }
}
