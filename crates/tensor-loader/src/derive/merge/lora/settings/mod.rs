//! What an adapter's settings say that its tensors do not. Every setting is read, known to be harmless, or refused.

mod pattern;
mod peft;

use serde_json::Value;

pub(super) use self::peft::{Settings, Version};
use crate::Result;
pub(super) use crate::derive::setting::is_set;
use crate::error::bail;

/// The settings that the user has declared harmless, on opening the adapter or the base.
#[derive(Clone, Copy)]
pub(crate) struct Vouched<'v>(pub(super) [&'v [String]; 2]);

impl Vouched<'_> {
    pub(super) fn contains(self, setting: &str) -> bool {
        self.0.into_iter().flatten().any(|vouched| vouched == setting)
    }

    /// Refuses the first of `settings` that is neither in one of the `known` lists nor vouched for.
    pub(super) fn account_for<'s>(
        self,
        settings: impl IntoIterator<Item = &'s str>,
        known: &[&[&str]],
    ) -> Result<()> {
        let is_known =
            |setting: &str| known.iter().any(|list| list.contains(&setting)) || self.contains(setting);
        if let Some(setting) = settings.into_iter().find(|setting| !is_known(setting)) {
            bail!(
                Unsupported,
                "its setting {setting:?} is not understood, and may change what the adapter means; \
                 if it does not, vouch for it by that name"
            );
        }
        Ok(())
    }
}

/// The keys of a JSON object that have a value.
pub(super) fn set_keys(settings: &Value) -> impl Iterator<Item = &str> {
    settings.as_object().into_iter().flatten().filter(|(_, value)| is_set(value)).map(|(key, _)| key.as_str())
}
