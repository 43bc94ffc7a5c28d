/// Edit distance is quadratic, so it is taken of short names only, and of a bounded number.
const LONGEST: usize = 200;
const MOST_COMPARED: usize = 20_000;

/// The end of a message about a missing name: those that differ from it by a prefix, which is the usual
/// mistake, or else by a few letters.
pub(crate) fn suggestions<'n>(wanted: &str, names: impl Iterator<Item = &'n str> + Clone) -> String {
    let mut near: Vec<_> =
        names.clone().filter(|name| name.ends_with(wanted) || wanted.ends_with(name)).take(3).collect();
    if near.is_empty() && wanted.len() < LONGEST {
        let alike = names.filter(|name| name.len().abs_diff(wanted.len()) <= 4).take(MOST_COMPARED);
        let mut scored: Vec<_> = alike.map(|name| (strsim::levenshtein(name, wanted), name)).collect();
        scored.retain(|&(distance, _)| distance <= 1 + wanted.len() / 3);
        scored.sort_by_key(|&(distance, _)| distance);
        near = scored.into_iter().map(|(_, name)| name).take(3).collect();
    }
    let quoted: Vec<_> = near.iter().map(|name| format!("{name:?}")).collect();
    if quoted.is_empty() { String::new() } else { format!("; did you mean {}?", quoted.join(" or ")) }
}
