//! Aligned columns.

use std::borrow::Cow;
use std::io::{self, Write};

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::text::escaped;

/// A wider cell overflows its own row. Widening all rows for it would take quadratic space.
const WIDEST_COLUMN: usize = 120;
const LONGEST_CELL: usize = 2000;
const GAP: usize = 2;
/// Measuring a row costs nearly as much as writing it, and nobody reads a longer table by eye.
const MEASURED_ROWS: usize = 20_000;

#[derive(Clone, Default)]
pub(crate) struct Cell<'t> {
    text: Cow<'t, str>,
    style: Style,
    is_right_aligned: bool,
}

impl<'t> Cell<'t> {
    pub(crate) fn new(text: impl Into<Cow<'t, str>>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// The name of an entry, which is empty for the root.
    pub(crate) fn name(name: &'t str) -> Self {
        Self::new(if name.is_empty() { "(root)" } else { name })
    }

    pub(crate) fn number(text: impl Into<Cow<'t, str>>) -> Self {
        Self { is_right_aligned: true, ..Self::new(text) }
    }

    pub(crate) fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }
}

/// Escaped, and cut if it would fill a screen.
fn printable(text: &str) -> Cow<'_, str> {
    if text.len() <= LONGEST_CELL {
        return escaped(text);
    }
    let end = (0..=LONGEST_CELL).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
    format!("{}…", escaped(&text[..end])).into()
}

/// Writes `rows` with their text escaped. They are made twice, to be measured first, and never kept.
pub(crate) fn write<'t, const COLUMNS: usize>(
    out: &mut dyn Write,
    indent: &str,
    rows: impl Iterator<Item = [Cell<'t>; COLUMNS]> + Clone,
) -> io::Result<()> {
    let mut widths = [0; COLUMNS];
    for row in rows.clone().take(MEASURED_ROWS) {
        for (width, cell) in widths.iter_mut().zip(row) {
            let needed = printable(&cell.text).width();
            if needed <= WIDEST_COLUMN {
                *width = needed.max(*width);
            }
        }
    }
    for row in rows {
        out.write_all(indent.as_bytes())?;
        // Spaces are owed until more text follows, so that no line ends in them.
        let mut owed = 0;
        for (Cell { text, style, is_right_aligned }, width) in row.into_iter().zip(widths) {
            let text = printable(&text);
            let padding = width.saturating_sub(text.width());
            let before = if is_right_aligned { padding } else { 0 };
            owed += before;
            if !text.is_empty() {
                write!(out, "{:owed$}{style}{text}{style:#}", "")?;
                owed = 0;
            }
            if width > 0 || !text.is_empty() {
                owed += padding - before + GAP;
            }
        }
        writeln!(out)?;
    }
    Ok(())
}
