//! The comparison for people.

use std::io::{self, Write};

use anstyle::Style;
use tensor_loader::{Change, Diff, Difference, Pairing, Tensor};

use crate::output::style;
use crate::output::table::{self, Cell};
use crate::output::text::{counted, grouped, quoted, rounded, special_kind};

pub(super) fn write(out: &mut dyn Write, diff: &Diff) -> io::Result<()> {
    let Diff { only_in_a, only_in_b, changed, equal_tensors, overall, .. } = diff;
    let removed = only_in_a.iter().map(|tensor| lone_row("only in A", style::BAD, tensor));
    let added = only_in_b.iter().map(|tensor| lone_row("only in B", style::GOOD, tensor));
    let ranked = diff.ranked();
    let changes =
        ranked.iter().map(|change| row("changed", style::WARNING, change.a.name(), describe(change)));
    let unread = super::skipped(diff).map(|(side, entry)| {
        row(
            "skipped",
            style::WARNING,
            entry.name(),
            format!("in {}: {}", side.to_uppercase(), entry.reason()),
        )
    });
    table::write(out, "", removed.chain(added).chain(changes).chain(unread))?;

    if diff.is_equal() {
        write!(out, "{0}equal{0:#}: {1}", style::GOOD, counted(*equal_tensors, "tensor"))?;
    } else {
        write!(out, "\n{0}not equal{0:#}: {1} equal", style::BAD, counted(*equal_tensors, "tensor"))?;
        let counts = [changed.len(), only_in_a.len(), only_in_b.len(), super::skipped(diff).count()];
        for (count, label) in counts.into_iter().zip(["changed", "only in A", "only in B", "skipped"]) {
            if count > 0 {
                write!(out, ", {} {label}", grouped(count as u64))?;
            }
        }
    }
    if overall.max_absolute > 0.0 {
        write!(out, "; {}", measures(overall))?;
    }
    writeln!(out)
}

pub(super) fn flags_for(pairing: &Pairing) -> String {
    let flags = [
        pairing.subtree_a.as_ref().map(|prefix| format!("--subtree-a {}", quoted(prefix))),
        pairing.subtree_b.as_ref().map(|prefix| format!("--subtree-b {}", quoted(prefix))),
        pairing.state_dict.then(|| "--state-dict".into()),
        pairing.dequantize.then(|| "--dequantize".into()),
        pairing.layout.map(|layout| format!("--layout {layout}")),
    ];
    let flags: Vec<_> = flags.into_iter().flatten().collect();
    format!("{} would pair {}", flags.join(" "), counted(pairing.pairs, "tensor"))
}

fn row<'t>(label: &'static str, colour: Style, name: &'t str, detail: String) -> [Cell<'t>; 3] {
    [Cell::new(label).styled(colour), Cell::name(name), Cell::new(detail)]
}

fn lone_row<'t>(label: &'static str, colour: Style, tensor: &'t Tensor) -> [Cell<'t>; 3] {
    row(label, colour, tensor.name(), format!("{} {:?}", tensor.dtype(), tensor.shape()))
}

fn describe(Change { a, b, difference, .. }: &Change) -> String {
    let mut details = Vec::new();
    let [kind_a, kind_b] = [a, b].map(|tensor| special_kind(tensor).unwrap_or("dense"));
    if kind_a != kind_b {
        details.push(format!("{kind_a} -> {kind_b}"));
    }
    let [type_a, type_b] = [a, b].map(|tensor| tensor.time_type().unwrap_or(tensor.dtype().name()));
    if type_a != type_b {
        details.push(format!("{type_a} -> {type_b}"));
    }
    if a.shape() != b.shape() {
        details.push(format!("{:?} -> {:?}", a.shape(), b.shape()));
    }
    if let Some(difference) = difference {
        if difference.differing > 0 {
            details.push(format!(
                "{} of {} values",
                grouped(difference.differing),
                grouped(difference.compared)
            ));
        }
        details.push(if difference.max_absolute > 0.0 {
            measures(difference)
        } else {
            "same real values".into()
        });
    }
    details.join("; ")
}

fn measures(difference: &Difference) -> String {
    let [absolute, relative] = [difference.max_absolute, difference.max_relative].map(rounded);
    let mut text = format!("max difference {absolute}, relative {relative}");
    // Of a single value, that has said all.
    if difference.unequal > 1 {
        text += &format!("; relative error {}", rounded(difference.relative_error()));
        text.extend(difference.cosine().map(|cosine| format!(", cosine {cosine:.6}")));
    }
    text
}
