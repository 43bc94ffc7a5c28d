//! The listing for people.

use std::io::{self, Write};

use anstyle::Style;
use tensor_loader::{Fold, Weights};

use super::listing::Listing;
use crate::output::style;
use crate::output::table::{self, Cell};
use crate::output::text::{counted, grouped, range_and_mean, shortened, size};

/// A trainer's checkpoint has hundreds of values, which would push the tensors off the screen.
const FIRST_ENTRIES: usize = 12;

pub(super) fn write_tensors(out: &mut dyn Write, listing: &Listing) -> io::Result<()> {
    let tensors = listing.tensors();
    let digest = Cell::new(if listing.has_digests() { "sha256" } else { "" });
    let [min, max, mean, nan, infinite] = ["min", "max", "mean", "NaN", "infinite"]
        .map(|label| Cell::number(if listing.statistics.is_some() { label } else { "" }));
    let heading = [
        Cell::new("name"),
        Cell::new("dtype"),
        Cell::new("shape"),
        Cell::number("size"),
        min,
        max,
        mean,
        nan,
        infinite,
        digest,
        Cell::default(),
    ];
    let rows = tensors.iter().enumerate().map(|(position, tensor)| {
        let statistics = listing.statistics_at(position);
        let [min, max, mean] = statistics.and_then(range_and_mean).unwrap_or_default().map(Cell::number);
        let [nan, infinite] =
            statistics.map(|found| [found.nans(), found.infinities()].map(fault_count)).unwrap_or_default();
        [
            Cell::name(tensor.name()),
            Cell::new(tensor.dtype().name()),
            Cell::new(format!("{:?}", tensor.shape())),
            Cell::number(size(tensor.byte_len() as u64)),
            min,
            max,
            mean,
            nan,
            infinite,
            Cell::new(listing.digest(position).unwrap_or_default()).styled(style::FAINT),
            Cell::new(listing.remarks(position)).styled(style::ACCENT),
        ]
    });
    write_table(out, heading, rows)
}

pub(super) fn write_folds(out: &mut dyn Write, listing: &Listing, folds: &[Fold]) -> io::Result<()> {
    let [name, dtype, shape] = ["name", "dtype", "shape"].map(Cell::new);
    let heading = [name, dtype, shape, Cell::number("count"), Cell::number("size"), Cell::default()];
    let rows = folds.iter().map(|fold| {
        let first = &listing.tensors()[fold.positions[0]];
        [
            Cell::name(&fold.name),
            Cell::new(first.dtype().name()),
            Cell::new(format!("{:?}", first.shape())),
            Cell::number(grouped(fold.totals.count as u64)),
            Cell::number(size(fold.totals.bytes)),
            Cell::new(listing.shared_remarks(&fold.positions)).styled(style::ACCENT),
        ]
    });
    write_table(out, heading, rows)
}

fn fault_count<'t>(count: u64) -> Cell<'t> {
    Cell::number(grouped(count)).styled(if count > 0 { style::BAD } else { style::FAINT })
}

/// Writes nothing if there are no rows.
pub(super) fn write_table<'t, const COLUMNS: usize>(
    out: &mut dyn Write,
    heading: [Cell<'t>; COLUMNS],
    rows: impl ExactSizeIterator<Item = [Cell<'t>; COLUMNS]> + Clone,
) -> io::Result<()> {
    if rows.len() == 0 {
        return Ok(());
    }
    table::write(out, "", [heading.map(|cell| cell.styled(style::HEADING))].into_iter().chain(rows))?;
    writeln!(out)
}

/// Skipped entries and the totals come last, where they stay on the screen.
pub(super) fn write_rest(out: &mut dyn Write, listing: &Listing, wants_all: bool) -> io::Result<()> {
    let most = if wants_all { usize::MAX } else { FIRST_ENTRIES };
    let metadata =
        listing.section(Weights::metadata).map(|(name, value)| (name, Cell::new(shortened(value))));
    write_section(out, ("metadata", style::HEADING), metadata, most)?;
    let classes = listing.section(Weights::classes).map(|(name, class)| (name, Cell::new(class)));
    write_section(out, ("classes", style::HEADING), classes, most)?;
    let references = listing.section(Weights::references).map(|(path, name)| (path, Cell::name(name)));
    write_section(out, ("references", style::HEADING), references, most)?;
    let files = listing.section(Weights::files).map(|(name, file)| (name, Cell::number(size(file.size()))));
    write_section(out, ("files", style::HEADING), files, most)?;
    let schemes = listing.inventory.schemes().into_iter().map(|(scheme, totals)| {
        let (layers, parameters) = (counted(totals.count, "layer"), grouped(totals.parameters));
        let bits = totals.bits_per_weight();
        (scheme, Cell::new(format!("{layers}, {parameters} parameters, {bits:.2} bits per weight")))
    });
    write_section(out, ("quantization", style::HEADING), schemes, usize::MAX)?;
    let skipped = listing.skipped().map(|skipped| (skipped.name(), Cell::new(skipped.reason())));
    write_section(out, ("skipped", style::WARNING), skipped, usize::MAX)?;
    write_totals(out, listing)
}

fn write_section<'t>(
    out: &mut dyn Write,
    (title, colour): (&str, Style),
    entries: impl Iterator<Item = (&'t str, Cell<'t>)> + Clone,
    most: usize,
) -> io::Result<()> {
    let count = entries.clone().count();
    if count == 0 {
        return Ok(());
    }
    writeln!(out, "{colour}{title}{colour:#}")?;
    table::write(out, "  ", entries.take(most).map(|(name, cell)| [Cell::name(name), cell]))?;
    if count > most {
        writeln!(
            out,
            "  {0}and {1} more, which --all lists{0:#}",
            style::FAINT,
            grouped((count - most) as u64)
        )?;
    }
    writeln!(out)
}

fn write_totals(out: &mut dyn Write, listing: &Listing) -> io::Result<()> {
    let format = listing.weights.format();
    write!(out, "{0}{format}{0:#}: {1}", style::HEADING, counted(listing.tensors().len(), "tensor"))?;
    let totals = listing.inventory.totals();
    let tied = listing.tensors().len() - totals.count;
    if tied > 0 {
        write!(out, " ({} tied)", grouped(tied as u64))?;
    }
    let plural = if totals.parameters == 1 { "" } else { "s" };
    write!(out, ", {} parameter{plural}, {}", grouped(totals.parameters), size(totals.bytes))?;
    if !listing.inventory.schemes().is_empty() {
        write!(out, ", {:.2} bits per weight", totals.bits_per_weight())?;
    }
    if listing.statistics.is_some() {
        let statistics = listing.distinct().filter_map(|position| listing.statistics_at(position));
        match statistics.filter(|found| found.nans() + found.infinities() > 0).count() {
            0 => write!(out, ", all finite")?,
            count => write!(
                out,
                ", {0}{1} with NaN or infinite values{0:#}",
                style::BAD,
                counted(count, "tensor")
            )?,
        }
    }
    let skipped = listing.skipped().count();
    if skipped > 0 {
        write!(out, ", {0}{1} skipped{0:#}", style::WARNING, grouped(skipped as u64))?;
    }
    writeln!(out)
}
