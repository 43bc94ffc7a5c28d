//! Which layers a model holds as `[inputs, outputs]`, although their quantizer took them the other way round.

use std::cell::OnceCell;

use serde_json::json;

use super::settings::WITHOUT_SETTINGS;
use crate::Result;
use crate::catalog::Catalog;
use crate::derive::architecture::Architecture;
use crate::error::bail;
use crate::hub::keys::MODEL_TYPE;

/// The model's architecture, and whether that is only the likeliest one with such layers.
#[derive(Default)]
pub(super) struct Orientation(OnceCell<Result<(Architecture, bool)>>);

impl Orientation {
    pub(super) fn is_transposed(&self, catalog: &Catalog, weight: &str) -> Result<bool> {
        let find = || {
            Ok(match Architecture::of(catalog)? {
                stated if stated.is_known() || stated.model_type().is_some() => (stated, false),
                _ => (Architecture::with_settings(catalog, json!({ MODEL_TYPE: "gpt2" })), true),
            })
        };
        let (architecture, is_guess) = self.0.get_or_init(find).as_ref().map_err(Clone::clone)?;
        let is_transposed = architecture.is_transposed(weight);
        if is_transposed && *is_guess {
            bail!(
                Unsupported,
                "{WITHOUT_SETTINGS}: GPT-2 transposes {weight:?}, and models with its names do not"
            );
        }
        Ok(is_transposed)
    }
}
