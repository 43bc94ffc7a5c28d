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
        let pattern = Regex::new(pattern).map_err(|error| error.to_string())?;
        if let Some(group) = groups_in(replacement).find(|group| !has_group(&pattern, group)) {
            let number = &group[..group.find(|character: char| !character.is_ascii_digit()).unwrap_or(0)];
            let advice = match number {
                "" => "$$ is a dollar sign".to_owned(),
                _ => format!("write ${{{number}}}{}", &group[number.len()..]),
            };
            return Err(format!("the pattern has no group {group:?}; {advice}"));
        }
        Ok(Self { pattern, replacement: replacement.into() })
    }
}

/// The groups that a replacement refers to. `regex` expands one that does not exist to nothing.
fn groups_in(replacement: &str) -> impl Iterator<Item = &str> {
    let mut rest = replacement;
    std::iter::from_fn(move || {
        loop {
            rest = rest.split_once('$')?.1;
            if let Some(after) = rest.strip_prefix('$') {
                rest = after;
                continue;
            }
            let bare = rest
                .split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
                .next()?;
            let braced = rest.strip_prefix('{').and_then(|inner| inner.split_once('}'));
            if let Some(group) = braced.map(|(group, _)| group).or(Some(bare).filter(|bare| !bare.is_empty()))
            {
                return Some(group);
            }
        }
    })
}

fn has_group(pattern: &Regex, group: &str) -> bool {
    match group.parse::<usize>() {
        Ok(number) => number < pattern.captures_len(),
        Err(_) => pattern.capture_names().flatten().any(|name| name == group),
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
