//! The breaks that the checker finds, and those that the changelog admits to.

use std::collections::BTreeSet;

/// The heading of the changelog's table of Rust items that were removed or changed.
const HEADING: &str = "### Rust items";

/// The items in the first column of that table, in the topmost section. Earlier sections are released.
pub(super) fn admitted(changelog: &str) -> BTreeSet<String> {
    let newest = changelog.split("\n## ").nth(1).unwrap_or_default();
    let table = newest.split_once(HEADING).map_or("", |(_, rest)| rest.split("\n#").next().unwrap_or(rest));
    let cells = table.lines().filter_map(|row| row.strip_prefix('|')?.split('|').next());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(str::to_owned).collect()
}

/// The indented lines under each `Failed in:` of the checker's report.
pub(super) fn found(report: &str) -> Vec<&str> {
    let lists = report.split("Failed in:\n").skip(1);
    lists.flat_map(|list| list.lines().take_while(|line| line.starts_with("  ")).map(str::trim)).collect()
}

/// Whether a line of the report is about `item`, such as `SaveOptions::source`.
pub(super) fn is_about(line: &str, item: &str) -> bool {
    let words: Vec<_> =
        line.split(|each: char| !(each.is_alphanumeric() || each == '_' || each == '/')).collect();
    item.split("::").all(|segment| words.contains(&segment))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_column_of_the_newest_table_is_admitted() {
        let changelog = "# Changelog\n\n## Next\n\n### Rust items\n\n| gone | use |\n|---|---|\n\
            | `A::a`, `A::b` | `A::c` |\n\n### Other\n\n| `D` | |\n\n## Old\n\n### Rust items\n\n| `E` | |\n";
        assert_eq!(Vec::from_iter(admitted(changelog)), ["A::a", "A::b"]);
        assert!(admitted("# Changelog\n\n## Next\n\n## Old\n\n### Rust items\n\n| `E` | |\n").is_empty());
    }

    #[test]
    fn a_break_is_matched_by_whole_words() {
        let report = "--- failure a ---\n\nDescription:\n  text\n\nFailed in:\n  \
            Options::source, previously in file /src/write/options.rs:9\n\n--- failure b ---\n\nFailed in:\n  \
            Format::EVERY, previously at /src/mod.rs:1\n";
        let [first, second] = found(report)[..] else { panic!("two breaks were reported") };
        assert!(is_about(first, "Options::source") && is_about(second, "Format::EVERY"));
        for other in ["Options::write", "Options::sour", "Format::source"] {
            assert!(!is_about(first, other), "{other}");
        }
    }
}
