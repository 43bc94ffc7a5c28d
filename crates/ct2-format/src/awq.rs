//! AWQ: 4-bit weights where `value = (nibble - zero) * scale`.
//!
//! For `O` outputs and `I` inputs in groups of `G`:
//!
//! | packing | weight | scale | zero points | packed along |
//! |---|---|---|---|---|
//! | GEMM | `[I, O/8]` | `[I/G, O]` | `[I/G, O/8]` | the outputs, interleaved |
//! | GEMV | `[O, I/8]` | `[O, 8Z]` | `[O, Z]` | the inputs (zero points: the groups) |
//!
//! `Z` is the number of words that hold `I/G` nibbles, rounded up to a multiple of `128/G`.

use std::ops::Range;

use half::f16;
use serde_json::Value;

use crate::kernels::elements;
use crate::{DType, Error, ErrorKind, Result, Variable};

const NIBBLES: usize = 8;
/// Which nibble of a GEMM word holds each of its eight outputs.
const GEMM_ORDER: [usize; NIBBLES] = [0, 4, 1, 5, 2, 6, 3, 7];
/// GEMM is stored transposed. A tile of this many rows and columns reads whole cache lines and stays in L1.
const TILE: usize = 128;
/// AutoAWQ's group size -1, which the converter copies. It differs from layer to layer.
const ALL_INPUTS: usize = usize::MAX;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Packing {
    Gemm,
    Gemv,
}

/// The AWQ settings of a model, which only its `config.json` holds.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Awq {
    packing: Packing,
    group_size: usize,
}

impl Awq {
    /// Reads the settings from the bytes of `config.json`. Gives `None` for a model that does not use AWQ.
    ///
    /// ```
    /// use ct2_format::Awq;
    ///
    /// let config = br#"{"quantization_type": 1, "quantization_bits": 4, "quantization_group_size": 128}"#;
    /// assert!(Awq::from_config(config)?.is_some());
    /// assert!(Awq::from_config(br#"{"bos_token": "<s>"}"#)?.is_none());
    /// # Ok::<(), ct2_format::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the bytes are not a JSON object, or name an unknown layout, a width other than 4 bits or no group size.
    pub fn from_config(json: &[u8]) -> Result<Option<Self>> {
        let invalid = |reason: String| Error::new(ErrorKind::Config, format!("config.json: {reason}"));
        let config: Value = serde_json::from_slice(json).map_err(|error| invalid(error.to_string()))?;
        if !config.is_object() {
            return Err(invalid("not a JSON object".into()));
        }
        let wrong = |key: &str, wanted: &str| match &config[key] {
            Value::Number(found) => invalid(format!("{key} must be {wanted}, not {found}")),
            _ => invalid(format!("{key} must be {wanted}")),
        };

        let kind = &config["quantization_type"];
        let packing = match kind.as_u64() {
            None if kind.is_null() => return Ok(None),
            Some(0) => return Ok(None),
            Some(1) => Packing::Gemm,
            Some(2) => Packing::Gemv,
            _ => return Err(wrong("quantization_type", "0, 1 (AWQ GEMM) or 2 (AWQ GEMV)")),
        };
        if config["quantization_bits"] != 4 {
            return Err(wrong("quantization_bits", "4"));
        }
        let group_size = &config["quantization_group_size"];
        match group_size.as_u64().map(usize::try_from) {
            None if *group_size == -1 => Ok(Some(Self { packing, group_size: ALL_INPUTS })),
            Some(Ok(group_size @ 1..)) => Ok(Some(Self { packing, group_size })),
            _ => Err(wrong("quantization_group_size", "a positive integer or -1")),
        }
    }
}

/// The three variables of an AWQ weight, whose types and shapes agree with the settings.
#[derive(Clone, Copy, Debug)]
pub struct AwqWeight<'m> {
    weight: &'m Variable<'m>,
    scale: &'m Variable<'m>,
    zero: &'m Variable<'m>,
    layout: AwqLayout,
}

impl<'m> AwqWeight<'m> {
    pub(crate) fn new(
        awq: Awq,
        weight: &'m Variable<'m>,
        scale: &'m Variable<'m>,
        zero: &'m Variable<'m>,
    ) -> Result<Self> {
        let mismatch = |message| Error::new(ErrorKind::Quantization, message);
        let layout = AwqLayout::new(awq, weight.shape()).ok_or_else(|| {
            mismatch(format!("shape {:?} does not hold AWQ groups of {}", weight.shape, awq.group_size))
        })?;
        let [rows, words] = layout.zero_shape;
        let expected = [
            ("scale", scale, DType::Float16, [rows, words * NIBBLES]),
            ("zero", zero, DType::Int32, [rows, words]),
        ];
        for (role, found, dtype, shape) in expected {
            if found.dtype != dtype || found.shape() != shape {
                return Err(mismatch(format!(
                    "its AWQ {role} is {} of shape {:?}, but config.json implies {dtype} of shape {shape:?}",
                    found.dtype, found.shape
                )));
            }
        }
        Ok(Self { weight, scale, zero, layout })
    }

    /// The packed 4-bit values, as `int32`.
    pub fn weight(&self) -> &'m Variable<'m> {
        self.weight
    }

    /// The multiplier of each group, as `float16`.
    pub fn scale(&self) -> &'m Variable<'m> {
        self.scale
    }

    /// The packed zero point of each group, as `int32`.
    pub fn zero(&self) -> &'m Variable<'m> {
        self.zero
    }

    /// What it takes to unpack the three.
    pub fn layout(&self) -> AwqLayout {
        self.layout
    }
}

/// How one AWQ weight is packed. It borrows nothing, so it can outlive its model.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct AwqLayout {
    awq: Awq,
    outputs: usize,
    inputs: usize,
    zero_shape: [usize; 2],
}

impl AwqLayout {
    fn new(mut awq: Awq, packed_shape: &[usize]) -> Option<Self> {
        let &[rows, words] = packed_shape else { return None };
        let unpacked = words.checked_mul(NIBBLES)?;
        if awq.group_size == ALL_INPUTS {
            awq.group_size = if awq.packing == Packing::Gemm { rows } else { unpacked }.max(1);
        }
        let (outputs, inputs, zero_shape) = match awq.packing {
            Packing::Gemm => (unpacked, rows, [rows / awq.group_size, words]),
            Packing::Gemv => {
                let zero_words = (unpacked / awq.group_size).div_ceil(NIBBLES);
                (rows, unpacked, [rows, zero_words.next_multiple_of((128 / awq.group_size).max(1))])
            }
        };
        // With these two in range, so is every index into the weight, its scale and its zero points.
        outputs.checked_mul(inputs)?;
        zero_shape[1].checked_mul(2 * NIBBLES)?.checked_mul(zero_shape[0])?;
        (inputs % awq.group_size == 0).then_some(Self { awq, outputs, inputs, zero_shape })
    }

    /// The shape of the dequantized weight. In both packings it is `[outputs, inputs]`, as for a float weight.
    pub fn shape(&self) -> [usize; 2] {
        [self.outputs, self.inputs]
    }

    /// How many inputs share a scale and a zero point.
    pub fn group_size(&self) -> usize {
        self.awq.group_size
    }

    /// Whether it is packed along the outputs, for the GEMM kernel, or else along the inputs, for GEMV.
    pub fn is_gemm(&self) -> bool {
        self.awq.packing == Packing::Gemm
    }

    /// Fills `out`, row-major, with a rectangle of the dequantized weight. The values are exact.
    ///
    /// `weight`, `scale` and `zero` are the whole data of the three variables of [`AwqWeight`], at any alignment.
    ///
    /// # Errors
    ///
    /// If a range lies outside [`shape`](Self::shape), or a slice has the wrong length.
    pub fn dequantize(
        &self,
        weight: &[u8],
        scale: &[u8],
        zero: &[u8],
        rows: Range<usize>,
        columns: Range<usize>,
        out: &mut [f32],
    ) -> Result<()> {
        let invalid = |message| Err(Error::new(ErrorKind::InvalidArgument, message));
        let fits = |range: &Range<usize>, len| range.start <= range.end && range.end <= len;
        if !fits(&rows, self.outputs) || !fits(&columns, self.inputs) {
            return invalid(format!("rows {rows:?} and columns {columns:?} lie outside {:?}", self.shape()));
        }
        let zero_words = self.zero_shape[0] * self.zero_shape[1];
        for (what, found, wanted) in [
            ("weight", weight.len(), self.outputs * self.inputs / 2),
            ("scale", scale.len(), zero_words * NIBBLES * 2),
            ("zero", zero.len(), zero_words * 4),
            ("output", out.len(), rows.len() * columns.len()),
        ] {
            if found != wanted {
                return invalid(format!("the AWQ {what} has a length of {found}, not {wanted}"));
            }
        }
        if out.is_empty() {
            return Ok(());
        }

        let data = Packed { weight: elements(weight), scale: elements(scale), zero: elements(zero) };
        let width = columns.len();
        for (band, first_row) in out.chunks_mut(width.saturating_mul(TILE)).zip(rows.step_by(TILE)) {
            let mut column = columns.start;
            while column < columns.end {
                let rest_of_group = self.awq.group_size - column % self.awq.group_size;
                let len = rest_of_group.min(TILE).min(columns.end - column);
                for (line, row) in band.chunks_mut(width).zip(first_row..) {
                    self.unpack_run(&data, row, column, &mut line[column - columns.start..][..len]);
                }
                column += len;
            }
        }
        Ok(())
    }

    /// Unpacks consecutive values of one row that lie in one group.
    fn unpack_run(&self, data: &Packed<'_>, row: usize, column: usize, out: &mut [f32]) {
        let group = column / self.awq.group_size;
        // Both packings come down to indices of nibbles, of which the weight's advance by `step` along a row.
        let (first, step, scale, zero) = match self.awq.packing {
            Packing::Gemm => {
                let stored_row = row / NIBBLES * NIBBLES + GEMM_ORDER[row % NIBBLES];
                let group_start = group * self.outputs;
                (
                    column * self.outputs + stored_row,
                    self.outputs,
                    group_start + row,
                    group_start + stored_row,
                )
            }
            Packing::Gemv => {
                let index = row * self.zero_shape[1] * NIBBLES + group;
                (row * self.inputs + column, 1, index, index)
            }
        };
        let (scale, zero) = (f16::from_le_bytes(data.scale[scale]).to_f32(), nibble(data.zero, zero));
        for (position, value) in out.iter_mut().enumerate() {
            *value = (nibble(data.weight, first + position * step) - zero) as f32 * scale;
        }
    }
}

struct Packed<'a> {
    weight: &'a [[u8; 4]],
    scale: &'a [[u8; 2]],
    zero: &'a [[u8; 4]],
}

fn nibble(words: &[[u8; 4]], index: usize) -> i32 {
    (i32::from_le_bytes(words[index / NIBBLES]) >> (index % NIBBLES * 4)) & 0xf
}
