//! Protocol 2 pickles, in only the opcodes that `torch.load(weights_only=True)` accepts.

use indexmap::IndexSet;

use crate::error::error;
use crate::{Result, Value};

#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Op {
    Mark = b'(',
    Tuple = b't',
    EmptyTuple = b')',
    EmptyList = b']',
    EmptyDict = b'}',
    Build = b'b',
    Appends = b'e',
    SetItems = b'u',
    Reduce = b'R',
    PersistentId = b'Q',
    None = b'N',
    True = 0x88,
    False = 0x89,
    Int1 = b'K',
    Int2 = b'M',
    Int4 = b'J',
    Long1 = 0x8a,
    Float = b'G',
    Unicode = b'X',
    Global = b'c',
    Put = b'q',
    Get = b'h',
    Protocol = 0x80,
    Stop = b'.',
}

pub(super) struct Pickler {
    bytes: Vec<u8>,
    /// The globals in the memo, by slot.
    globals: IndexSet<(&'static str, &'static str), foldhash::fast::RandomState>,
}

impl Pickler {
    pub(super) fn new() -> Self {
        Self { bytes: vec![Op::Protocol as u8, 2], globals: IndexSet::default() }
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.op(Op::Stop);
        self.bytes
    }

    pub(super) fn op(&mut self, op: Op) -> &mut Self {
        self.op_with(op, &[])
    }

    fn op_with(&mut self, op: Op, argument: &[u8]) -> &mut Self {
        self.bytes.push(op as u8);
        self.bytes.extend_from_slice(argument);
        self
    }

    pub(super) fn global(&mut self, module: &'static str, name: &'static str) -> &mut Self {
        // There are a few dozen globals at most, so a slot fits a byte.
        match self.globals.insert_full((module, name)) {
            (slot, false) => self.op_with(Op::Get, &[slot as u8]),
            (slot, true) => self
                .op_with(Op::Global, format!("{module}\n{name}\n").as_bytes())
                .op_with(Op::Put, &[slot as u8]),
        }
    }

    pub(super) fn int(&mut self, value: i64) -> &mut Self {
        let bytes = value.to_le_bytes();
        match value {
            0..=0xff => self.op_with(Op::Int1, &bytes[..1]),
            0x100..=0xffff => self.op_with(Op::Int2, &bytes[..2]),
            _ if i32::try_from(value).is_ok() => self.op_with(Op::Int4, &bytes[..4]),
            _ => self.long(&bytes),
        }
    }

    fn long(&mut self, bytes: &[u8]) -> &mut Self {
        self.op_with(Op::Long1, &[bytes.len() as u8]).bytes.extend_from_slice(bytes);
        self
    }

    pub(super) fn int_tuple(&mut self, values: impl IntoIterator<Item = i64>) -> &mut Self {
        values.into_iter().fold(self.op(Op::Mark), Self::int).op(Op::Tuple)
    }

    pub(super) fn text(&mut self, text: &str) -> Result<&mut Self> {
        let len = u32::try_from(text.len()).map_err(|_| error!(InvalidArgument, "a string reaches 4 GiB"))?;
        self.op_with(Op::Unicode, &len.to_le_bytes()).bytes.extend_from_slice(text.as_bytes());
        Ok(self)
    }

    /// `value` must pass [`holds`], which bounds the recursion.
    pub(super) fn value(&mut self, value: &Value) -> Result<&mut Self> {
        Ok(match value {
            Value::None => self.op(Op::None),
            Value::Bool(value) => self.op(if *value { Op::True } else { Op::False }),
            Value::Int(value) => self.int(*value),
            Value::BigInt(digits) => self.long(&twos_complement(digits).unwrap_or_default()),
            Value::Float(value) => self.op_with(Op::Float, &value.to_be_bytes()),
            Value::Str(text) => self.text(text)?,
            Value::Bytes(bytes) => {
                // Protocol 2 has no opcode for bytes.
                let latin1: String = bytes.iter().copied().map(char::from).collect();
                self.global("_codecs", "encode").op(Op::Mark).text(&latin1)?.text("latin1")?;
                self.op(Op::Tuple).op(Op::Reduce)
            }
            Value::List(items) => {
                items.iter().try_fold(self.op(Op::EmptyList).op(Op::Mark), Self::value)?.op(Op::Appends)
            }
        })
    }
}

pub(super) fn holds(value: &Value) -> bool {
    let is_scalar = |value: &Value| match value {
        Value::BigInt(digits) => twos_complement(digits).is_some(),
        Value::List(_) => false,
        _ => true,
    };
    value.as_list().map_or_else(|| is_scalar(value), |items| items.iter().all(is_scalar))
}

/// A decimal integer as little-endian bytes. `None` beyond the 255 of `LONG1`, as PyTorch refuses `LONG4`.
fn twos_complement(decimal: &str) -> Option<Vec<u8>> {
    let (sign, digits) = decimal.strip_prefix('-').map_or((1, decimal), |digits| (-1, digits));
    let mut bytes = vec![0u8];
    for digit in digits.chars() {
        // Each step extends the sign by a byte, and drops that byte again unless the product needs it.
        let extension = |bytes: &[u8]| if bytes.last() >= Some(&0x80) { 0xff } else { 0 };
        bytes.push(extension(&bytes));
        let mut carry = sign * digit.to_digit(10)? as i32;
        for byte in &mut bytes {
            carry += i32::from(*byte) * 10;
            *byte = carry as u8;
            carry >>= 8;
        }
        let unneeded = extension(&bytes[..bytes.len() - 1]);
        bytes.pop_if(|top| *top == unneeded);
        u8::try_from(bytes.len()).ok()?;
    }
    (!digits.is_empty()).then_some(bytes)
}
