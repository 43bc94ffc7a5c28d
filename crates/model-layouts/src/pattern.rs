//! Patterns of dotted names.

/// A name in which `#` stands for a number, such as a layer's, and `@` for the number that a fusion counts
/// through. `^` is a `#` that is spelled one higher. One `*` at either end stands for any keys, or none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pattern(String);

/// The numbers that a name has in the places of `#` and `@`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Numbers {
    pub(crate) layers: Vec<u32>,
    pub(crate) counted: Option<u32>,
}

/// `parent.child`, or the one that is not empty.
pub(crate) fn joined(parent: &str, child: &str) -> String {
    let dot = if parent.is_empty() || child.is_empty() { "" } else { "." };
    [parent, dot, child].concat()
}

/// The keys of `name` that follow those of `parent`.
pub(crate) fn below<'n>(name: &'n str, parent: &str) -> Option<&'n str> {
    match name.strip_prefix(parent)? {
        rest if parent.is_empty() || rest.is_empty() => Some(rest),
        rest => rest.strip_prefix('.'),
    }
}

fn start_of<'n>(pattern: &str, name: &'n str) -> Option<(Numbers, &'n str)> {
    let (mut numbers, mut at) = (Numbers::default(), 0);
    for byte in pattern.bytes() {
        if matches!(byte, b'#' | b'^' | b'@') {
            let digits = name.as_bytes()[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            let text = name.get(at..at + digits).filter(|text| *text == "0" || !text.starts_with('0'))?;
            let number: u32 = text.parse().ok()?;
            match byte {
                b'#' => numbers.layers.push(number),
                b'^' => numbers.layers.push(number.checked_sub(1)?),
                _ => numbers.counted = Some(number),
            }
            at += digits;
        } else if name.as_bytes().get(at) == Some(&byte) {
            at += 1;
        } else {
            return None;
        }
    }
    Some((numbers, below(name, name.get(..at)?)?))
}

impl Pattern {
    /// In `text`, a leading `$` stands for `base`.
    pub(crate) fn new(text: &str, base: &str) -> Self {
        match text.strip_prefix('$') {
            Some(rest) => Self(joined(base, rest)),
            None => Self(if text == "-" { "" } else { text }.to_owned()),
        }
    }

    pub(crate) fn text(&self) -> &str {
        &self.0
    }

    pub(crate) fn under(&self, parent: &str) -> Self {
        Self(joined(parent, &self.0))
    }

    /// The layer, if this is a weight or a bias.
    pub(crate) fn layer(&self) -> Self {
        let layer = [".weight", ".bias"].iter().find_map(|end| self.0.strip_suffix(end));
        Self(layer.unwrap_or(&self.0).to_owned())
    }

    /// If `name` starts with the pattern: its numbers, and the keys that follow.
    pub(crate) fn start_of<'n>(&self, name: &'n str) -> Option<(Numbers, &'n str)> {
        start_of(&self.0, name)
    }

    pub(crate) fn numbers_of(&self, name: &str) -> Option<Numbers> {
        // Most names already differ in their last letter.
        if !self.0.ends_with(['#', '^', '@']) && self.0.bytes().last() != name.bytes().last() {
            return None;
        }
        self.start_of(name).filter(|(_, rest)| rest.is_empty()).map(|(numbers, _)| numbers)
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        if let Some(end) = self.0.strip_prefix("*.") {
            let keys = end.split('.').count();
            let start = name.rmatch_indices('.').nth(keys - 1).map_or(0, |(dot, _)| dot + 1);
            return start_of(end, &name[start..]).is_some_and(|(_, rest)| rest.is_empty());
        }
        match self.0.strip_suffix(".*") {
            Some(start) => start_of(start, name).is_some(),
            None => self.numbers_of(name).is_some(),
        }
    }

    pub(crate) fn filled(&self, numbers: &Numbers) -> String {
        let (mut name, mut layers) = (String::with_capacity(self.0.len() + 4), numbers.layers.iter());
        for letter in self.0.chars() {
            match letter {
                '#' => name.extend(layers.next().map(u32::to_string)),
                '^' => name.extend(layers.next().map(|number| (u64::from(*number) + 1).to_string())),
                '@' => name.extend(numbers.counted.map(|number| number.to_string())),
                _ => name.push(letter),
            }
        }
        name
    }

    /// Of two patterns that fit a name, the one with more keys decides, and then the one with fewer `#`.
    pub(crate) fn precision(&self) -> (usize, isize) {
        (self.0.split_terminator('.').count(), -(self.0.matches(['#', '^']).count() as isize))
    }
}
