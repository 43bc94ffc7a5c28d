//! A tensor for people or for programs.

use std::io::{self, Write};

use anyhow::Result;
use indicatif::ProgressBar;
use tensor_loader::Tensor;

use super::preview::Preview;
use super::statistics::{Bin, Statistics};
use crate::elements::{self, Summary};
use crate::output::table::{self, Cell};
use crate::output::text::{counted, escaped, grouped, size, special_kind};
use crate::output::{self, json, style};

const BAR_WIDTH: u64 = 40;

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
        elements::for_each_block(tensor, &ProgressBar::hidden(), |block| {
            // Broadcast and sparse tensors repeat one block, however small their files are.
            if previous != block.bytes {
                block.bytes.clone_into(&mut previous);
                spelled.clear();
                json::write(&mut spelled, &block.numbers()?)?;
            }
            let without_brackets = &spelled[1..spelled.len() - 1];
            out.write_all(&pending)?;
            out.write_all(without_brackets)?;
            pending = b",".to_vec();
            Ok(())
        })?;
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
    let (preview, statistics) = (Preview::of(tensor)?, Statistics::of(tensor)?);
    output::text(|out| {
        write_heading(out, tensor)?;
        writeln!(out)?;
        preview.write(out)?;
        let Some(statistics) = statistics else { return Ok(()) };
        writeln!(out)?;
        write_statistics(out, tensor, &statistics.summary)?;
        write_histogram(out, &statistics.histogram)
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

fn write_statistics(out: &mut dyn Write, tensor: &Tensor, summary: &Summary) -> io::Result<()> {
    let dtype = tensor.dtype();
    let mut fields: Vec<_> =
        ["min", "max", "mean"].into_iter().zip(summary.spelled(dtype).into_iter().flatten()).collect();
    if dtype.is_float() || dtype.is_complex() {
        fields.extend([("NaN", grouped(summary.nans)), ("infinite", grouped(summary.infinities))]);
    }
    let fields: Vec<_> =
        fields.iter().map(|(label, value)| format!("{0}{label}{0:#} {value}", style::HEADING)).collect();
    writeln!(out, "{}{}", if dtype.is_complex() { "magnitudes: " } else { "" }, fields.join("  "))
}

fn write_histogram(out: &mut dyn Write, bins: &[Bin]) -> io::Result<()> {
    let Some(fullest) = bins.iter().map(|bin| bin.count).max() else { return Ok(()) };
    let rows = bins.iter().map(|bin| {
        // Rounded up, so that a lone outlier shows.
        let eighths =
            (u128::from(bin.count) * u128::from(BAR_WIDTH * 8)).div_ceil(fullest.max(1).into()) as usize;
        let bar = "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
        [Cell::number(&bin.start), Cell::number(grouped(bin.count)), Cell::new(bar).styled(style::ACCENT)]
    });
    let heading = [Cell::number("from"), Cell::number("count"), Cell::default()]
        .map(|cell| cell.styled(style::HEADING));
    writeln!(out)?;
    table::write(out, "", [heading].into_iter().chain(rows))
}
