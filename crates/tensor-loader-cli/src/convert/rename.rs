//! `--rename`: new names by pattern.

use std::borrow::Cow;
use std::collections::HashMap;
use std::str::FromStr;

use anyhow::{Result, bail};
use regex::Regex;
use tensor_loader::Tensor;

use crate::output::text::shortened;

#[derive(Clone)]
pub(super) struct Rule {
    pattern: Regex,
    replacement: String,
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(rule: &str) -> Result<Self, String> {
        let (pattern, replacement) = rule.split_once('=').ok_or("expected PATTERN=REPLACEMENT")?;
        Ok(Self {
            pattern: Regex::new(pattern).map_err(|error| error.to_string())?,
            replacement: replacement.into(),
        })
    }
}

/// Applies each rule to the result of the one before. Returns the patterns that matched nothing.
pub(super) fn apply<'r>(rules: &'r [Rule], tensors: &mut [Tensor]) -> Result<Vec<&'r str>> {
    if rules.is_empty() {
        return Ok(Vec::new());
    }
    let originals = tensors.to_vec();
    let mut unused = Vec::new();
    for Rule { pattern, replacement } in rules {
        let mut has_matched = false;
        for tensor in &mut *tensors {
            if let Cow::Owned(name) = pattern.replace_all(tensor.name(), replacement) {
                (*tensor, has_matched) = (tensor.with_name(&name), true);
            }
        }
        unused.extend((!has_matched).then(|| pattern.as_str()));
    }

    let mut old_names = HashMap::with_capacity(tensors.len());
    for (renamed, original) in tensors.iter().zip(&originals) {
        if let Some(other) = old_names.insert(renamed.name(), original.name()) {
            let [first, second, both] = [other, original.name(), renamed.name()].map(shortened);
            bail!("--rename gives \"{first}\" and \"{second}\" the same name, \"{both}\"");
        }
    }
    Ok(unused)
}
