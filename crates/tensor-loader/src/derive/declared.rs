//! The type that a model's settings give it.

use crate::catalog::{Catalog, Config};
use crate::hub::{CONFIG, keys};
use crate::{DType, Result};

pub(crate) fn declared_dtype(catalog: &Catalog) -> Result<Option<DType>> {
    let Some(file) = catalog.notes.files.get(CONFIG) else { return Ok(None) };
    let config = Config::read(CONFIG, file)?;
    let settings = config.require()?;
    // Where both are there, transformers takes the newer key.
    let name = keys::DTYPES.iter().rev().find_map(|key| settings[key].as_str());
    Ok(name.and_then(DType::named).filter(|dtype| dtype.is_float()))
}
