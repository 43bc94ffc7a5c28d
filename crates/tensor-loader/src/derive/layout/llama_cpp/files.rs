//! The side files of a model, as they are read and as they are made.

use serde_json::Value;

use crate::catalog::{Catalog, parse_json};
use crate::container::SideFile;
use crate::{Error, Result};

pub(super) fn bytes(catalog: &Catalog, name: &str) -> Result<Option<Vec<u8>>> {
    catalog.notes.files.get(name).map(SideFile::read).transpose()
}

pub(super) fn within(name: &str) -> impl Fn(Error) -> Error {
    move |error| error.at(format_args!("{name:?}"))
}

/// Null if there is no such file.
pub(super) fn json(catalog: &Catalog, name: &str) -> Result<Value> {
    bytes(catalog, name)?.map_or(Ok(Value::Null), |bytes| parse_json(&bytes).map_err(within(name)))
}

pub(super) fn add(catalog: &mut Catalog, name: &str, text: String) {
    let file = SideFile::of_bytes(&catalog.table.context, text.into_bytes());
    catalog.notes.files.0.insert(name.into(), file.into());
}

pub(super) fn add_json(catalog: &mut Catalog, name: &str, value: &Value) {
    add(catalog, name, format!("{value:#}\n"));
}
