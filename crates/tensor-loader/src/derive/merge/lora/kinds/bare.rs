//! A file without settings, whose products are added as they are. Its names are PEFT's, or those that diffusers had
//! before it used PEFT.

use super::older_names::in_peft;
use super::peft::{MODEL, Reader};
use super::{Source, no_settings};
use crate::Result;
use crate::derive::merge::lora::adapter::Adapter;

pub(super) fn recognizes(source: &Source<'_>) -> bool {
    source.has_name(|name| in_peft(name).contains(".lora_"))
}

pub(super) fn read(source: &Source<'_>) -> Result<Adapter> {
    // Such a file comes from a model of PEFT, which had an alpha.
    if source.has_name(|name| name.contains(MODEL)) && !source.vouched.contains("lora_alpha") {
        return Err(no_settings());
    }
    let has_alpha = source.catalog.notes.metadata.get("__metadata__.lora_alpha").is_some();
    source.vouched.account_for(has_alpha.then_some("lora_alpha"), &[])?;
    let mut reader = Reader::default();
    source.for_each(|name, view| reader.add(&in_peft(name), view, None, ""))?;
    Ok(reader.adapter)
}
