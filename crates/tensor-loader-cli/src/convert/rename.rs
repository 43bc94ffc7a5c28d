//! `--rename`: new names by pattern.

use std::borrow::Cow;
use std::str::FromStr;

use anyhow::Result;
use regex::Regex;
use tensor_loader::Weights;

use crate::output::{self, text::a_few};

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

/// Applies each rule to the result of the one before.
pub(super) fn apply(rules: &[Rule], model: Weights) -> Result<Weights> {
    if rules.is_empty() {
        return Ok(model);
    }
    let mut has_matched = vec![false; rules.len()];
    let renamed = model.renamed(|name| {
        let mut name = name.to_owned();
        for (Rule { pattern, replacement }, has_matched) in rules.iter().zip(&mut has_matched) {
            if let Cow::Owned(new) = pattern.replace_all(&name, replacement) {
                (name, *has_matched) = (new, true);
            }
        }
        name
    })?;
    let unused = rules.iter().zip(has_matched).filter(|(_, has_matched)| !has_matched);
    let unused = a_few(unused.map(|(rule, _)| rule.pattern.as_str()));
    output::notes((!unused.is_empty()).then(|| format!("no name matches --rename: {unused}")));
    Ok(renamed)
}
