//! A part of a tensor, spelled as in Python: `0:4, -1`.

use std::str::FromStr;

use tensor_loader::Index;

#[derive(Clone)]
pub(super) struct Slice(pub(super) Vec<Index>);

impl FromStr for Slice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let inner = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
        let indices: Option<_> = inner.split(',').map(index).collect();
        indices
            .map(Self)
            .ok_or("expected INDEX, START:END, START:END:STEP or ... for each axis, as in 0:4,-1")
    }
}

fn index(text: &str) -> Option<Index> {
    let bound = |text: &str| if text.is_empty() { Some(None) } else { text.parse().ok().map(Some) };
    let range = |start, end, step| Some(Index::Slice { start: bound(start)?, end: bound(end)?, step });
    match text.split(':').map(str::trim).collect::<Vec<_>>()[..] {
        ["..."] => Some(Index::Ellipsis),
        [at] => at.parse().ok().map(Index::At),
        [start, end] | [start, end, ""] => range(start, end, 1),
        [start, end, step] => range(start, end, step.parse().ok()?),
        _ => None,
    }
}
