//! PyTorch's storages: their classes, their persistent ids, and the views that tensors take of them.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashSet;
use pickle_vm::Value;

use crate::error::{bail, error};
use crate::formats::python::scalars::size_in_file;
use crate::source::Storage;
use crate::view::{Encoding, Stored, View, axis_len};
use crate::{DType, Result};

/// The twelve classic types, by the class of their storage.
pub(crate) const CLASSIC: &[(&str, DType)] = &[
    ("FloatStorage", DType::Float32),
    ("BFloat16Storage", DType::BFloat16),
    ("HalfStorage", DType::Float16),
    ("LongStorage", DType::Int64),
    ("DoubleStorage", DType::Float64),
    ("IntStorage", DType::Int32),
    ("ShortStorage", DType::Int16),
    ("CharStorage", DType::Int8),
    ("ByteStorage", DType::UInt8),
    ("BoolStorage", DType::Bool),
    ("ComplexFloatStorage", DType::Complex64),
    ("ComplexDoubleStorage", DType::Complex128),
];

/// The storages that go with a pickle. A checkpoint keeps tensor data outside its pickle, which refers to
/// it by persistent ids, and each kind of checkpoint keeps it in another way.
pub(crate) trait Storages {
    fn storage(&mut self, reference: &Reference<'_>) -> Result<TypedStorage> {
        bail!(
            Unsupported,
            "its storage {:?} is not part of the pickle; open the checkpoint that this came from",
            reference.key
        )
    }

    /// In the oldest format, persistent ids stand for whole tensors.
    fn tensor(&mut self, _key: &str) -> Option<View> {
        None
    }

    /// The names of the parameters and buffers of a TorchScript module, if `class` is one.
    fn scripted_state(&mut self, _class: &str) -> Result<Option<Rc<HashSet<String>>>> {
        Ok(None)
    }
}

/// A pickle that stands alone has none.
impl Storages for () {}

/// What the class of a storage says of its contents.
#[derive(Clone, Copy)]
pub(crate) struct Class {
    pub(super) dtype: DType,
    /// Bits per element, if several share a byte.
    pub(super) packed_bits: Option<usize>,
    /// PyTorch's name for its type, if it holds the codes of a quantized tensor.
    pub(super) quantized: Option<&'static str>,
}

impl Class {
    pub(super) fn of(dtype: DType) -> Self {
        Self { dtype, packed_bits: None, quantized: None }
    }

    /// `kind` is `Storage` or `Tensor`.
    pub(super) fn named(module: &str, name: &str, kind: &str) -> Option<Self> {
        if !matches!(module, "torch" | "torch.cuda" | "torch.storage") {
            return None;
        }
        let codes = |name, dtype, packed_bits| Self { dtype, packed_bits, quantized: Some(name) };
        Some(match name.strip_suffix(kind)? {
            "Untyped" | "_Untyped" => Self::of(DType::UInt8),
            "QUInt8" => codes("quint8", DType::UInt8, None),
            "QInt8" => codes("qint8", DType::Int8, None),
            "QInt32" => codes("qint32", DType::Int32, None),
            "QUInt4x2" => codes("quint4x2", DType::UInt8, Some(4)),
            "QUInt2x4" => codes("quint2x4", DType::UInt8, Some(2)),
            word => {
                Self::of(CLASSIC.iter().find(|(classic, _)| classic.strip_suffix("Storage") == Some(word))?.1)
            }
        })
    }

    pub(super) fn of_storage(class: Value<'_>) -> Result<Self> {
        let Some(class) = class.as_global() else {
            bail!(Malformed, "the class of a storage is not a class")
        };
        Self::named(class.module(), class.name(), "Storage")
            .ok_or_else(|| error!(Unsupported, "the storage class {class} is not supported"))
    }

    pub(super) fn byte_len(self, count: u64) -> Result<u64> {
        count
            .checked_mul(self.dtype.size() as u64)
            .ok_or_else(|| error!(Malformed, "the size of a storage of {count} elements overflows"))
    }
}

/// The type that a global such as `torch.bfloat16` names.
pub(super) fn dtype(value: Value<'_>) -> Result<DType> {
    let Some(global) = value.as_global() else {
        bail!(Malformed, "the argument for the dtype is not a dtype")
    };
    DType::named(global.name()).ok_or_else(|| error!(Unsupported, "the type {global} is not supported"))
}

/// Keys are strings, but integers in `torch.package` and in the oldest tars.
pub(super) fn key(value: Value<'_>) -> Result<Cow<'_, str>> {
    let key = value.as_str().map(Cow::Borrowed).or_else(|| Some(value.as_i64()?.to_string().into()));
    key.filter(|key| key.len() <= 255)
        .ok_or_else(|| error!(Malformed, "the key of a storage is neither a short string nor an integer"))
}

/// The persistent id `("storage", class, key, location, count[, view])`.
pub(crate) struct Reference<'p> {
    pub(super) class: Class,
    pub(super) key: Cow<'p, str>,
    pub(super) count: u64,
    /// Before PyTorch 0.4, a storage could be a window onto another: offset and count.
    window: Option<[u64; 2]>,
}

impl<'p> Reference<'p> {
    pub(super) fn parse(id: Value<'p>) -> Result<Option<Self>> {
        let Some(parts) = id.as_sequence() else { return Ok(None) };
        let Some([_, class, name, _, count]) = parts.first_chunk::<5>().filter(|[tag, ..]| *tag == "storage")
        else {
            return Ok(None);
        };
        let window = match parts.get(5).and_then(|view| view.as_sequence()?.first_chunk()) {
            Some([_, offset, count]) => {
                Some([size_in_file(offset, "a storage's offset")?, size_in_file(count, "a storage's size")?])
            }
            None => None,
        };
        Ok(Some(Self {
            class: Class::of_storage(class)?,
            key: key(name)?,
            count: size_in_file(count, "a storage's size")?,
            window,
        }))
    }

    pub(super) fn resolve(&self, storage: Arc<Storage>, big_endian: bool) -> Result<TypedStorage> {
        let declared = self.class.byte_len(self.count)?;
        if declared > storage.len() {
            bail!(
                Malformed,
                "storage {:?} is too short: it needs {declared} bytes and has {}",
                self.key,
                storage.len()
            );
        }
        let whole = TypedStorage { storage, class: self.class, start: 0, len: declared, big_endian };
        match self.window {
            Some([offset, count]) => whole.window(offset, count),
            None => Ok(whole),
        }
    }
}

#[derive(Clone)]
pub(crate) struct TypedStorage {
    pub(super) storage: Arc<Storage>,
    pub(super) class: Class,
    /// The part of `storage` that is meant, in bytes.
    pub(super) start: u64,
    pub(super) len: u64,
    pub(super) big_endian: bool,
}

impl TypedStorage {
    pub(super) fn window(&self, offset: u64, count: u64) -> Result<Self> {
        let (offset, len) = (self.class.byte_len(offset)?, self.class.byte_len(count)?);
        if offset.checked_add(len).is_none_or(|end| end > self.len) {
            bail!(Malformed, "a storage view reaches past the end of its storage of {} bytes", self.len);
        }
        Ok(Self { start: self.start + offset, len, ..self.clone() })
    }

    /// The offset and the strides count elements of `dtype`, whatever the storage's own class.
    pub(super) fn view(
        self,
        dtype: DType,
        offset: u64,
        shape: &[usize],
        strides: &[usize],
        encoding: Encoding,
    ) -> Result<View> {
        if let Some(bits) = self.class.packed_bits {
            return View::packed(self.storage, bits, axis_len(offset)?, shape, strides);
        }
        let encoding = Encoding { big_endian: self.big_endian, ..encoding };
        let offset = offset.saturating_mul(dtype.size() as u64).saturating_add(self.start);
        let is_whole = self.start + self.len == self.storage.len();
        let view =
            View::stored(dtype, shape, strides, Stored { encoding, ..Stored::new(self.storage, offset) })?;
        if !is_whole && view.stored_range().is_some_and(|(_, range)| range.end > self.start + self.len) {
            bail!(Malformed, "the view reaches past the end of its storage of {} bytes", self.len);
        }
        Ok(view)
    }

    /// All of it, as a vector.
    pub(super) fn flat(self) -> Result<View> {
        let (dtype, len) = (self.class.dtype, axis_len(self.len / self.class.dtype.size() as u64)?);
        Self { class: Class::of(dtype), ..self }.view(dtype, 0, &[len], &[1], Encoding::default())
    }
}
