//! File names with numbers in them.

/// Orders `items` from the highest number down, if their names differ only in the number at their end, as
/// `checkpoint_9` and `checkpoint_10` do. Says whether they do.
pub(super) fn sort_versions<T>(items: &mut [T], name: impl Fn(&T) -> &str) -> bool {
    let word = |item| version(name(item)).map(|(word, _)| word);
    let are_versions = items.iter().all(|item| word(item).is_some() && word(item) == word(&items[0]));
    if are_versions {
        items.sort_by_key(|item| std::cmp::Reverse(version(name(item)).map(|(_, number)| number)));
    }
    are_versions
}

/// What stands before the number at the end of `name`, and that number. A dot in the word marks a save that is
/// under way, as in `7.orbax-checkpoint-tmp-0`.
pub(super) fn version(name: &str) -> Option<(&str, u64)> {
    let word = name.trim_end_matches(|last: char| last.is_ascii_digit());
    let is_plain = word.rsplit('/').next().is_some_and(|last| !last.contains('.'));
    Some((word, name[word.len()..].parse().ok().filter(|_| is_plain)?))
}

/// The version that `name` is to become, if Orbax is still writing it or was stopped.
pub(super) fn version_under_way(name: &str) -> Option<(&str, u64)> {
    let (future, _) = name.rsplit_once(".orbax-checkpoint-tmp").filter(|(_, rest)| !rest.contains('/'))?;
    version(future)
}

/// The numbers that stand in `name` where `pattern` has `#`, if the rest is alike.
pub(in crate::formats) fn numbers<const N: usize>(name: &str, pattern: &str) -> Option<[usize; N]> {
    let mut words = pattern.split('#');
    let (mut rest, mut numbers) = (name.strip_prefix(words.next()?)?, [0; N]);
    for (number, word) in numbers.iter_mut().zip(words) {
        let digits;
        (digits, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        (*number, rest) = (digits.parse().ok()?, rest.strip_prefix(word)?);
    }
    rest.is_empty().then_some(numbers)
}
