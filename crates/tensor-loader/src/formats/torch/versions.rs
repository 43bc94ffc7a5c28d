//! A state dict's attribute `_metadata`, which maps the path of each module to `{"version": n}`. A module
//! that is loaded without its entry takes the weights for old ones, and migrates them.

use pickle_vm::{Object, Value};

use crate::Result;
use crate::catalog::Setting;
use crate::formats::python::{Pass, Walker, attribute};

/// `spectral_norm` adds a dict within the entry.
const MAX_NESTING: usize = 4;

/// Notes the `_metadata` of an `OrderedDict`, if it has any.
pub(super) fn note<'p>(walker: &mut Walker<'_, 'p>, state_dict: Object<'p>) -> Result<()> {
    let Some(metadata) = attribute(state_dict.value(), "_metadata").filter(|_| walker.pass() == Pass::First)
    else {
        return Ok(());
    };
    let Some(modules) = walker.entries_of(metadata)? else { return Ok(()) };
    let mut is_all_noted = true;
    for (path, entry) in modules {
        match path.as_str().zip(setting(walker, entry, 0)?) {
            Some((path, entry)) => {
                walker.builder.under_name(path, |builder| builder.add_module_settings(entry))?
            }
            None => is_all_noted = false,
        }
    }
    if is_all_noted {
        walker.mark_seen(metadata);
    }
    Ok(())
}

/// `None` unless `value` is a scalar, or a dict of settings by name.
fn setting<'p>(walker: &Walker<'_, 'p>, value: Value<'p>, nesting: usize) -> Result<Option<Setting>> {
    if let Some(scalar) = walker.scalar(&value.kind())? {
        return walker.builder.charge(0, scalar.text_len()).map(|()| Some(Setting::Value(scalar)));
    }
    let Some(entries) = walker.entries_of(value)?.filter(|_| nesting < MAX_NESTING) else { return Ok(None) };
    let mut settings = Vec::with_capacity(entries.len());
    for (key, value) in entries {
        let Some((key, value)) = key.as_str().zip(setting(walker, value, nesting + 1)?) else {
            return Ok(None);
        };
        walker.builder.charge(0, key.len())?;
        settings.push((key.to_owned(), value));
    }
    Ok(Some(Setting::Dict(settings)))
}
