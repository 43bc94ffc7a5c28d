//! One tensor under several names.

use std::collections::HashMap;

use crate::pattern::{Numbers, Pattern, below, joined};
use crate::settings::Settings;
use crate::table::{ModelType, first_word};

const KEY: &str = "tie_word_embeddings";

/// Far more layers than any model ties, so that a setting cannot ask for any number of names.
const MOST_COUNTED: usize = 1024;

/// Names of the module that are one tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tie {
    /// The first is the one that `save_pretrained` keeps.
    pub names: Vec<String>,
    /// The path of the setting that unties them when it is false, if one does.
    pub setting: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct TieRule {
    left_out: Pattern,
    kept: Pattern,
    setting: Option<String>,
}

/// The answers of a `tying` row, and the part whose settings count beside those of the whole.
fn tying(model_type: ModelType, owner: &str) -> Option<(&'static [u8], &'static str)> {
    let mut rows = model_type.rows().filter(|row| row.0 == "tying").map(|row| first_word(row.1));
    let (answers, part) = first_word(rows.find(|(its, _)| *its == owner)?.1);
    Some((answers.as_bytes(), part))
}

fn is_tied(owner: &str, settings: &Settings<'_>) -> Option<bool> {
    let (answers, part) = tying(settings.model_type, owner)?;
    let index = |flag: Option<bool>| flag.map_or(0, |flag| if flag { 1 } else { 2 });
    let mut at = index(settings.flag(KEY));
    if !part.is_empty() {
        let by_default = || {
            let part_type = ModelType::named(&settings.text(&joined(part, "model_type"))?)?;
            Some(tying(part_type, "-")?.0.first() == Some(&b'y'))
        };
        at = 3 * at + index(settings.flag(&joined(part, KEY)).or_else(by_default));
    }
    Some(answers.get(at) == Some(&b'y'))
}

impl TieRule {
    /// Reads `LEFT_OUT KEPT OWNER [COUNT]`. Gives no rule if the settings do not tie.
    pub(crate) fn read(words: &[&str], base: &str, settings: &Settings<'_>) -> Option<Vec<Self>> {
        let [left_out, kept, owner, count @ ..] = words else { return None };
        if !is_tied(owner, settings)? {
            return Some(Vec::new());
        }
        let can_untie = tying(settings.model_type, owner)?.0.contains(&b'n');
        let setting = can_untie.then(|| settings.place_of(&joined(owner.trim_matches('-'), KEY)));
        let rule = |left_out: &str| Self {
            left_out: Pattern::new(left_out, base),
            kept: Pattern::new(kept, base),
            setting: setting.clone(),
        };
        let Some(count) = count.first() else { return Some(vec![rule(left_out)]) };
        let (key, more) = count.strip_suffix("+1").map_or((*count, 0), |key| (key, 1));
        let numbers = 0..settings.number(key)?.min(MOST_COUNTED) + more;
        Some(numbers.map(|number| rule(&left_out.replace('@', &number.to_string()))).collect())
    }

    pub(crate) fn under(&self, parent: &str) -> Self {
        Self { left_out: self.left_out.under(parent), kept: self.kept.under(parent), ..self.clone() }
    }

    pub(crate) fn is_within(&self, layer: &str) -> bool {
        [&self.left_out, &self.kept].iter().all(|name| below(name.text(), layer).is_some())
    }

    fn numbers_of(&self, name: &str) -> Option<Numbers> {
        self.kept.numbers_of(name).or_else(|| self.left_out.numbers_of(name))
    }
}

pub(crate) fn among<'n>(rules: &[TieRule], names: impl Iterator<Item = &'n str> + Clone) -> Vec<Tie> {
    let (mut ties, mut tie_of) = (Vec::<Tie>::new(), HashMap::<String, usize>::new());
    // A second round finds the ties of names that only the first has brought in.
    for _ in 0..2 {
        for rule in rules {
            let mut found: Vec<_> = names.clone().filter_map(|name| rule.numbers_of(name)).collect();
            found.extend(ties.iter().flat_map(|tie| &tie.names).filter_map(|name| rule.numbers_of(name)));
            for numbers in found {
                let (kept, left_out) = (rule.kept.filled(&numbers), rule.left_out.filled(&numbers));
                match (tie_of.get(&kept).copied(), tie_of.get(&left_out).copied()) {
                    _ if kept == left_out => {}
                    (None, None) => {
                        tie_of.extend([(kept.clone(), ties.len()), (left_out.clone(), ties.len())]);
                        ties.push(Tie { names: vec![kept, left_out], setting: rule.setting.clone() });
                    }
                    (Some(at), None) => {
                        tie_of.insert(left_out.clone(), at);
                        ties[at].names.push(left_out);
                    }
                    (None, Some(at)) => {
                        tie_of.insert(kept.clone(), at);
                        let place = if ties[at].names[0] == left_out { 0 } else { ties[at].names.len() };
                        ties[at].names.insert(place, kept);
                    }
                    (Some(at), Some(other)) if at != other => {
                        let moved = std::mem::take(&mut ties[other].names);
                        tie_of.extend(moved.iter().map(|name| (name.clone(), at)));
                        ties[at].names.extend(moved);
                    }
                    _ => {}
                }
            }
        }
    }
    ties.retain(|tie| !tie.names.is_empty());
    ties
}
