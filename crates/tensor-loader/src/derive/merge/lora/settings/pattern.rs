//! PEFT's `alpha_pattern`: regular expressions, each of which must match a layer's name, or all that follows one of
//! its dots. The first that matches wins.

use foldhash::HashMap;
use regex_lite::{Regex, RegexBuilder};

use crate::Result;
use crate::error::{bail, error};

/// Each expression, and each outline of names, is tried on each layer, which these two keep quick.
const MAX_TRIES: usize = 1024;
const MAX_EXPRESSION_BYTES: usize = 16 << 10;

/// A key's position among all keys, and its value.
type Ranked = (usize, f64);

/// Most keys are just names, in which only a dot is special. An adapter may have one for each layer, so these are
/// looked up, and not tried in turn.
#[derive(Default)]
pub(super) struct Patterns {
    /// By their length, and then by their outline.
    names: HashMap<usize, HashMap<Outline, HashMap<Vec<u8>, Ranked>>>,
    expressions: Vec<(Regex, Ranked)>,
}

#[derive(Default, PartialEq, Eq, Hash)]
struct Outline {
    /// It starts with `^`, and so must match the whole name.
    is_anchored: bool,
    /// Where it has a dot that matches any character.
    wildcards: Vec<usize>,
}

/// `None` if the key uses more of regular expressions than dots, escaped dots and anchors.
fn as_name(key: &str) -> Option<(Outline, Vec<u8>)> {
    let (mut outline, mut name) =
        (Outline { is_anchored: key.starts_with('^'), ..Outline::default() }, Vec::new());
    let key = &key[usize::from(outline.is_anchored)..];
    let mut bytes = key.strip_suffix('$').unwrap_or(key).bytes();
    while let Some(byte) = bytes.next() {
        outline.wildcards.extend((byte == b'.').then_some(name.len()));
        name.push(match byte {
            b'\\' => bytes.next().filter(|escaped| b"._-".contains(escaped))?,
            _ if byte.is_ascii_alphanumeric() || b"._-".contains(&byte) => byte,
            _ => return None,
        });
    }
    Some((outline, name))
}

impl Patterns {
    pub(super) fn new(keys: impl IntoIterator<Item = (String, f64)>) -> Result<Self> {
        let (mut patterns, mut outlines) = (Self::default(), 0);
        for (position, (key, value)) in keys.into_iter().enumerate() {
            if let Some((outline, name)) = as_name(&key) {
                let alike = patterns.names.entry(name.len()).or_default().entry(outline).or_default();
                outlines += usize::from(alike.is_empty());
                alike.entry(name).or_insert((position, value));
            } else {
                let whole = format!(r"^(?:.*\.)?(?:{key})$");
                let built = RegexBuilder::new(&whole).size_limit(MAX_EXPRESSION_BYTES).build();
                let expression = built.map_err(|cause| error!(Unsupported, "key {key:?}: {cause}"))?;
                patterns.expressions.push((expression, (position, value)));
            }
            if outlines.max(patterns.expressions.len()) > MAX_TRIES {
                bail!(Unsupported, "it has more than {MAX_TRIES} regular expressions");
            }
        }
        Ok(patterns)
    }

    pub(super) fn get(&self, layer: &str) -> Option<f64> {
        let starts = [0].into_iter().chain(layer.match_indices('.').map(|(dot, _)| dot + 1));
        let named = starts.flat_map(|start| {
            let rest = &layer.as_bytes()[start..];
            self.names.get(&rest.len()).into_iter().flatten().filter_map(move |(outline, names)| {
                let mut spelled = rest.to_vec();
                outline.wildcards.iter().for_each(|&position| spelled[position] = b'.');
                names.get(&spelled).filter(|_| start == 0 || !outline.is_anchored)
            })
        });
        let named = named.min_by_key(|(position, _)| position);
        let is_earlier =
            |(_, (position, _)): &&(Regex, Ranked)| named.is_none_or(|(name, _)| position < name);
        let mut earlier = self.expressions.iter().take_while(is_earlier);
        let matching = earlier.find(|(expression, _)| expression.is_match(layer)).map(|(_, ranked)| ranked);
        matching.or(named).map(|&(_, value)| value)
    }
}
