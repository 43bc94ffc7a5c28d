//! A rule about models has to name a file, a setting or a layer. So where those names stand shows where the rules are.

use std::collections::BTreeSet;

use super::tree::{Text, short};

/// The module of the facade that spells the names of Hugging Face's files and keys.
const HOME: &str = "hub";
/// The ends of tensors' names, of which only the library may know.
const LAYER_WORDS: &[&str] =
    &["bias", "embed_tokens", "g_idx", "lm_head", "qweight", "qzeros", "scales", "weight", "weight_scale"];

/// The names in [`HOME`], apart from single words, which have other meanings too.
pub(super) fn names(facade: &BTreeSet<Text>) -> BTreeSet<String> {
    let is_compound = |text: &&String| text.trim_matches(['.', '_']).contains(['.', '_']);
    facade
        .iter()
        .filter(|text| is_at_home(text))
        .map(|text| &text.value)
        .filter(is_compound)
        .cloned()
        .collect()
}

pub(super) fn faults_in_facade(texts: &BTreeSet<Text>, names: &BTreeSet<String>) -> Vec<String> {
    let strays = texts.iter().filter(|text| !is_at_home(text) && names.contains(&text.value));
    strays
        .map(|text| format!("{} spells {:?}, which belongs in {HOME}", short(&text.user), text.value))
        .collect()
}

pub(super) fn faults_in_front_end(texts: &BTreeSet<Text>, names: &BTreeSet<String>) -> Vec<String> {
    let is_layer = |text: &str| {
        let last = text.trim_end_matches('.').rsplit('.').next().unwrap_or(text);
        // Alone, the commonest two are also plain words.
        !text.contains(' ') && LAYER_WORDS.contains(&last) && !matches!(text, "weight" | "scales")
    };
    let rules = texts.iter().filter(|text| names.contains(&text.value) || is_layer(&text.value));
    let fault = |text: &Text| {
        format!("{} spells {:?}, but a front end holds no rule about models", short(&text.user), text.value)
    };
    rules.map(fault).collect()
}

/// What stands between double quotes in a module of Python, which is how its formatter writes strings.
pub(super) fn texts_in_python(module: &str, source: &str) -> BTreeSet<Text> {
    let strings = source.lines().flat_map(|line| line.split('"').skip(1).step_by(2));
    strings.map(|value| Text { user: vec![module.to_owned()], value: value.to_owned() }).collect()
}

fn is_at_home(text: &Text) -> bool {
    text.user.get(1).is_some_and(|top| top == HOME)
}
