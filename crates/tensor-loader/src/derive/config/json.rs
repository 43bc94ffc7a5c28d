//! Edits a JSON object and leaves the rest of it as it was written.
//!
//! A parser would change the order of keys and the spelling of numbers, and refuse Python's `NaN` and `Infinity`.

pub(crate) struct Object {
    /// Each key with its quotes, and its value, as text.
    members: Vec<(String, String)>,
}

impl Object {
    /// `None` if `text` is no object.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let body = text.trim_start_matches('\u{feff}').trim().strip_prefix('{')?.strip_suffix('}')?;
        let (mut members, mut start, mut colon) = (Vec::new(), 0, None);
        let (mut depth, mut in_string, mut is_escaped) = (0usize, false, false);
        for (at, byte) in body.bytes().chain([b',']).enumerate() {
            match byte {
                _ if is_escaped => is_escaped = false,
                b'\\' if in_string => is_escaped = true,
                b'"' => in_string = !in_string,
                _ if in_string => {}
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth = depth.checked_sub(1)?,
                b':' if depth == 0 => colon = colon.or(Some(at)),
                b',' if depth == 0 && !body.trim().is_empty() => {
                    let colon = colon.take()?;
                    members.push((body[start..colon].trim().into(), body[colon + 1..at].trim().into()));
                    start = at + 1;
                }
                _ => {}
            }
        }
        (depth == 0 && !in_string).then_some(Self { members })
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        // Python keeps the last of repeated keys.
        self.members.iter().rfind(|(quoted, _)| is_key(quoted, key)).map(|(_, value)| value.as_str())
    }

    /// Says whether that is a change, as `remove` does.
    pub(crate) fn set(&mut self, key: &str, value: &str) -> bool {
        match self.members.iter_mut().rfind(|(quoted, _)| is_key(quoted, key)) {
            Some((_, old)) => std::mem::replace(old, value.into()) != value,
            None => {
                self.members.push((format!("\"{key}\""), value.into()));
                true
            }
        }
    }

    pub(crate) fn remove(&mut self, key: &str) -> bool {
        self.members.extract_if(.., |(quoted, _)| is_key(quoted, key)).count() > 0
    }

    pub(crate) fn members_mut(&mut self) -> impl Iterator<Item = (&str, &mut String)> {
        self.members.iter_mut().map(|(quoted, value)| (quoted.trim_matches('"'), value))
    }

    /// Indented as `transformers` does it, for an object inside `depth` others.
    pub(crate) fn text(&self, depth: usize) -> String {
        let indent = "  ".repeat(depth);
        let lines: Vec<_> =
            self.members.iter().map(|(key, value)| format!("{indent}  {key}: {value}")).collect();
        format!("{{\n{}\n{indent}}}", lines.join(",\n"))
    }
}

fn is_key(quoted: &str, key: &str) -> bool {
    quoted.trim_matches('"') == key
}
