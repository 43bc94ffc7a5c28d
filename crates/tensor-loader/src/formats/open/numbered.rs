//! File names with numbers in them.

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
