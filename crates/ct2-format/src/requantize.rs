//! Streaming a model into another mode, with the converter's arithmetic.

use std::io::{Read, Seek, Write};
use std::ops::Range;

use crate::dequantize::{BLOCK_LEN, Values};
use crate::encode::Encoder;
use crate::input::{InFile, InMemory, Input, PART_LEN};
use crate::plan::{Output, Plan, Step};
use crate::{DType, Mode, Model, Outline, Result, Variable, kernels};

/// A weight comes before its scales in the file. Up to this many are kept in between; more are computed again.
const MAX_KEPT_SCALES: usize = 1 << 19;

impl Model<'_> {
    /// Writes the model in another mode.
    ///
    /// From float weights, the result has the bytes that CTranslate2's converter writes for that mode. Quantized
    /// weights are dequantized first, unless they have the wanted type already. The data is streamed through a
    /// few megabytes of memory, and `out` needs no buffer.
    ///
    /// The spec, revision, aliases and binary version are kept, except that versions 2 and 3 become 4 when they
    /// must hold 16-bit floats. [`trailing_bytes`](Self::trailing_bytes) are left out.
    ///
    /// # Errors
    ///
    /// If `out` fails. Any other error comes before the first byte is written:
    ///
    /// - The model has AWQ weights, a repeated name, or a scale that does not fit its weight.
    /// - A variable would reach 4 GiB, or a version 1 file would have to hold 16-bit floats.
    /// - It is a Drama3 model, whose `config.json` would have to change too.
    pub fn requantize(&self, mode: Mode, mut out: impl Write) -> Result<()> {
        self.requantize_into(mode, &mut InMemory, &mut out)
    }

    /// Not generic, so that the loops are compiled once, with this crate's optimization level.
    fn requantize_into<'w>(
        &self,
        mode: Mode,
        input: &'w mut dyn Input,
        out: &'w mut dyn Write,
    ) -> Result<()> {
        let plan = Plan::new(self, mode)?;
        let mut stream = Stream {
            encoder: Encoder::start(out, plan.version, self, plan.outputs.len())?,
            window: Window { input, values: vec![0.0; BLOCK_LEN], loaded: 0..0 },
            bytes: vec![0; BLOCK_LEN * DType::Float32.size()],
            kept_scales: None,
        };
        plan.outputs.iter().try_for_each(|output| stream.write(output))?;
        stream.encoder.finish(&plan.aliases)
    }
}

impl Outline {
    /// As [`Model::requantize`], reading the data from the `file` that this was parsed from. It needs no buffer.
    ///
    /// # Errors
    ///
    /// Likewise, and if reading fails.
    pub fn requantize(&self, mode: Mode, file: impl Read + Seek, mut out: impl Write) -> Result<()> {
        self.model.requantize_into(mode, &mut InFile::new(file), &mut out)
    }
}

struct Stream<'m, 'w> {
    encoder: Encoder<&'w mut dyn Write>,
    window: Window<'w>,
    bytes: Vec<u8>,
    /// The name of the last quantized weight, and its scales as they are stored.
    kept_scales: Option<(&'m str, Vec<u8>)>,
}

impl<'m> Stream<'m, '_> {
    fn write(&mut self, output: &Output<'m>) -> Result<()> {
        self.encoder.header(&output.name, output.dtype, output.shape)?;
        self.window.loaded = 0..0;
        match output.step {
            Step::Copy => self.copy(output.source.variable),
            Step::Cast => self.cast(output.source, output.dtype),
            Step::Quantize => self.quantize(output.source, output.dtype),
            Step::Scales(dtype) => self.scales(output.source, dtype),
        }
    }

    fn copy(&mut self, variable: &Variable<'_>) -> Result<()> {
        let len = variable.byte_len();
        (0..len).step_by(PART_LEN).try_for_each(|start| {
            self.encoder.bytes(self.window.input.bytes(variable, start..len.min(start + PART_LEN))?)
        })
    }

    fn cast(&mut self, source: Values<'_>, dtype: DType) -> Result<()> {
        blocks(0..source.variable.len()).try_for_each(|block| {
            let bytes = &mut self.bytes[..block.len() * dtype.size()];
            kernels::narrow(dtype, self.window.load(source, block)?, bytes);
            self.encoder.bytes(bytes)
        })
    }

    fn quantize(&mut self, source: Values<'m>, dtype: DType) -> Result<()> {
        let groups = groups(source, dtype);
        let mut kept = (groups.len() <= MAX_KEPT_SCALES).then(|| Vec::with_capacity(4 * groups.len()));
        for group in groups {
            let scale = self.scale(source, group.clone(), dtype)?;
            if let Some(kept) = &mut kept {
                kept.extend(scale.to_le_bytes());
            }
            for block in blocks(group) {
                let bytes = &mut self.bytes[..block.len() * dtype.size()];
                kernels::quantize(dtype, self.window.load(source, block)?, scale, bytes);
                self.encoder.bytes(bytes)?;
            }
        }
        self.kept_scales = kept.map(|scales| (source.variable.name(), scales));
        Ok(())
    }

    fn scales(&mut self, source: Values<'_>, dtype: DType) -> Result<()> {
        if let Some((_, scales)) = self.kept_scales.take_if(|(name, _)| *name == source.variable.name()) {
            return self.encoder.bytes(&scales);
        }
        groups(source, dtype).try_for_each(|group| {
            let scale = self.scale(source, group, dtype)?;
            self.encoder.bytes(&scale.to_le_bytes())
        })
    }

    /// The converter's scale for a group of values. Each step is in `f32`, as there.
    fn scale(&mut self, source: Values<'_>, group: Range<usize>, dtype: DType) -> Result<f32> {
        let mut largest = 0.0;
        for block in blocks(group) {
            largest = kernels::largest_magnitude(self.window.load(source, block)?, largest);
        }
        Ok(match dtype {
            // Ten bits, which leaves the engine room to accumulate products.
            DType::Int16 => 1024.0 / largest,
            _ if largest == 0.0 => 1.0,
            // The lower bound keeps the scale finite. Unlike `max`, `clamp` keeps a NaN.
            _ => 127.0 / largest.clamp(127.0 / f32::MAX, f32::INFINITY),
        })
    }
}

/// One block of a variable as `f32`. A row that fits is converted once, for both its scale and its integers.
struct Window<'i> {
    input: &'i mut dyn Input,
    values: Vec<f32>,
    loaded: Range<usize>,
}

impl Window<'_> {
    fn load(&mut self, source: Values<'_>, block: Range<usize>) -> Result<&[f32]> {
        let values = &mut self.values[..block.len()];
        if self.loaded != block {
            source.read(self.input, block.start, values)?;
            self.loaded = block;
        }
        Ok(values)
    }
}

/// The runs of values that share a scale: each row for `int8`, the whole weight for `int16`.
fn groups(source: Values<'_>, dtype: DType) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
    let weight = source.variable;
    let (count, len) =
        if dtype == DType::Int8 { (weight.shape[0], weight.row_len()) } else { (1, weight.len()) };
    (0..count).map(move |index| index * len..(index + 1) * len)
}

fn blocks(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(BLOCK_LEN).map(move |start| start..end.min(start + BLOCK_LEN))
}
