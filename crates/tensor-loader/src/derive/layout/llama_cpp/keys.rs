//! The metadata of a GGUF model, as it is made and as it is read.

use gguf_format::{ByteOrder, Value as Typed, Writer};

use super::settings::{Object, Settings};
use crate::catalog::Map;
use crate::{Error, Notice, Result, Value};

pub(super) const ARCHITECTURE: &str = "general.architecture";
pub(super) const NAME: &str = "general.name";

/// What a model gets in place of its settings and side files.
pub(super) struct Keys {
    architecture: &'static str,
    pub(super) metadata: Map<Value>,
    /// Has the keys whose types the writer would not choose by itself.
    header: Writer,
    pub(super) notices: Vec<Notice>,
}

pub(super) fn count(count: usize) -> Value {
    Value::Int(count as i64)
}

/// Rounded, so that the writer chooses `float32`.
pub(super) fn real(number: f64) -> Value {
    Value::Float(f64::from(number as f32))
}

pub(super) fn text(text: &str) -> Value {
    Value::Str(text.to_owned())
}

impl Keys {
    pub(super) fn new(architecture: &'static str) -> Self {
        let header = Writer::new(ByteOrder::Little);
        let mut keys = Self { architecture, metadata: Map::default(), header, notices: Vec::new() };
        keys.set(ARCHITECTURE, text(architecture));
        keys
    }

    pub(super) fn set(&mut self, key: &str, value: Value) {
        self.metadata.0.insert(key.into(), value.into());
    }

    /// Sets a key of the architecture.
    pub(super) fn set_own(&mut self, key: &str, value: Value) {
        self.set(&format!("{}.{key}", self.architecture), value);
    }

    pub(super) fn remove_own(&mut self, key: &str) {
        self.metadata.0.shift_remove(&*format!("{}.{key}", self.architecture));
    }

    pub(super) fn set_signed(&mut self, key: &str, number: i32) -> Result<()> {
        self.set(key, Value::Int(number.into()));
        self.header.add_metadata(key, Typed::I32(number)).map_err(Error::malformed)
    }

    pub(super) fn typed_header(&self) -> Result<Vec<u8>> {
        Ok(self.header.clone().finish().map_err(Error::malformed)?.header().to_vec())
    }
}

/// A `float32` with the fewest digits that give it again: 1e-5, not 9.999999747e-6.
pub(super) fn shortest(number: f64) -> f64 {
    (number as f32).to_string().parse().unwrap_or(number)
}

pub(super) fn as_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (*number).into(),
        Value::Float(number) if number.is_finite() => shortest(*number).into(),
        Value::Str(text) => text.as_str().into(),
        Value::List(items) => items.iter().map(as_json).collect(),
        other => other.to_string().into(),
    }
}

/// The keys of an architecture, without its name.
pub(super) fn own(metadata: &Map<Value>, architecture: &str) -> Settings {
    let prefix = format!("{architecture}.");
    let own = metadata.0.iter().filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?, value)));
    let values: Object = own.map(|(key, value)| (key.to_owned(), as_json(value))).collect();
    Settings::new(values, prefix)
}
