//! A tensor for people or for programs.

use std::io::{self, Write};
use std::mem;

use anyhow::Result;
use tensor_loader::{Histogram, Number, ReadOptions, Statistics, Tensor};

use super::notation::Notation;
use super::preview::Preview;
use crate::output::table::{self, Cell};
use crate::output::text::{counted, escaped, grouped, range_and_mean, size, special_kind};
use crate::output::{self, json, style};

const BAR_WIDTH: u64 = 40;
/// Fewer values are all on the screen already.
const FEWEST_FOR_HISTOGRAM: u64 = 33;
/// Elements that are spelled together.
const BLOCK_LEN: usize = 16 << 10;

/// The object is written by hand, since reading may fail in the middle of its array.
pub(super) fn print_json(tensor: &Tensor) -> Result<()> {
    output::data(|out| {
        // Nothing is written before the first block has been read, so most refusals leave stdout empty.
        let mut pending = b"{\"name\":".to_vec();
        json::write(&mut pending, tensor.name())?;
        write!(pending, ",\"dtype\":\"{}\",\"shape\":", tensor.dtype())?;
        json::write(&mut pending, tensor.shape())?;
        if !tensor.has_data() {
            pending.extend(b",\"values\":null}\n");
            return Ok(out.write_all(&pending)?);
        }
        pending.extend(b",\"values\":[");
        let (mut previous, mut spelled) = (Vec::new(), Vec::new());
        let mut write_block = |block: &[u8]| {
            // Broadcast and sparse tensors repeat one block, however small their files are.
            if previous != block {
                block.clone_into(&mut previous);
                spelled.clear();
                let numbers = Number::decode(tensor.dtype(), block);
                json::write(&mut spelled, &json::Array(numbers.iter().copied().map(json::Element)))?;
            }
            out.write_all(&mem::replace(&mut pending, b",".to_vec()))?;
            let without_brackets = &spelled[1..spelled.len() - 1];
            out.write_all(without_brackets)
        };
        // An error of stdout is kept apart from those of the file, since a closed pipe is no failure.
        let mut written = Ok(());
        let read = ReadOptions::new().stream([tensor], |chunk| {
            let mut blocks = chunk.bytes().chunks(BLOCK_LEN * tensor.dtype().size());
            written = blocks.try_for_each(&mut write_block).inspect_err(|_| chunk.stop());
            Ok(())
        });
        written?;
        read?;
        if tensor.is_empty() {
            out.write_all(&pending)?;
        }
        Ok(out.write_all(b"]}\n")?)
    })
}

pub(super) fn print_text(tensor: &Tensor) -> Result<()> {
    if !tensor.has_data() {
        return output::text(|out| write_heading(out, tensor));
    }
    let preview = Preview::of(tensor)?;
    let histogram = if tensor.len() > 1 { output::with_progress("reading").histogram(tensor)? } else { None };
    output::text(|out| {
        write_heading(out, tensor)?;
        writeln!(out)?;
        preview.write(out)?;
        let Some(histogram) = histogram else { return Ok(()) };
        writeln!(out)?;
        write_statistics(out, tensor, &histogram.statistics)?;
        write_histogram(out, &histogram)
    })
}

fn write_heading(out: &mut dyn Write, tensor: &Tensor) -> io::Result<()> {
    let (name, dtype, shape) = (escaped(tensor.name()), tensor.dtype(), tensor.shape());
    let (len, bytes) = (counted(tensor.len(), "element"), size(tensor.byte_len() as u64));
    write!(out, "{0}{name}{0:#}: {dtype} {shape:?}, {len}, {bytes}", style::HEADING)?;
    if let Some(time_type) = tensor.time_type() {
        write!(out, ", {0}{time_type}{0:#}", style::ACCENT)?;
    }
    if let Some(kind) = special_kind(tensor) {
        let advice = match tensor {
            _ if !tensor.has_data() => " (it has no data)",
            _ if tensor.is_quantized() => " (--dequantize gives the real values)",
            _ => "",
        };
        write!(out, ", {0}{kind}{0:#}{advice}", style::ACCENT)?;
    }
    writeln!(out)
}

fn write_statistics(out: &mut dyn Write, tensor: &Tensor, statistics: &Statistics) -> io::Result<()> {
    let dtype = tensor.dtype();
    let mut fields: Vec<_> =
        ["min", "max", "mean"].into_iter().zip(range_and_mean(statistics).into_iter().flatten()).collect();
    if dtype.is_float() || dtype.is_complex() {
        fields.extend([("NaN", grouped(statistics.nans())), ("infinite", grouped(statistics.infinities()))]);
    }
    let fields: Vec<_> =
        fields.iter().map(|(label, value)| format!("{0}{label}{0:#} {value}", style::HEADING)).collect();
    writeln!(out, "{}{}", if dtype.is_complex() { "magnitudes: " } else { "" }, fields.join("  "))
}

fn write_histogram(out: &mut dyn Write, histogram: &Histogram) -> io::Result<()> {
    let Histogram { statistics, step, counts, .. } = histogram;
    let fullest = counts.iter().max().filter(|_| statistics.finite() >= FEWEST_FOR_HISTOGRAM);
    let (Some(&fullest), Some(min), Some(max)) = (fullest, statistics.min(), statistics.max()) else {
        return Ok(());
    };
    let notation = match (min, max) {
        (Number::Real(min), Number::Real(max)) => Notation::resolving(*step, min.abs().max(max.abs())),
        _ => Notation::Fixed { decimals: 0 },
    };
    let rows = counts.iter().enumerate().map(|(bin, &count)| {
        // Rounded up, so that a lone outlier shows.
        let eighths =
            (u128::from(count) * u128::from(BAR_WIDTH * 8)).div_ceil(fullest.max(1).into()) as usize;
        let bar = "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
        let start = notation.spell(step.mul_add(bin as f64, min.parts()[0]));
        [Cell::number(start), Cell::number(grouped(count)), Cell::new(bar).styled(style::ACCENT)]
    });
    let heading = [Cell::number("from"), Cell::number("count"), Cell::default()]
        .map(|cell| cell.styled(style::HEADING));
    writeln!(out)?;
    table::write(out, "", [heading].into_iter().chain(rows))
}
