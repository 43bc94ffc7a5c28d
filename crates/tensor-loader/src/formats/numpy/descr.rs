//! What the items of an array are, whether a header or a pickle describes them.

use std::sync::Arc;

use npy_format::{Kind, TypeStr};
use pickle_vm::Value;

use crate::catalog::{Array, Extra};
use crate::context::Context;
use crate::error::{bail, error};
use crate::formats::python::scalars::{size, sizes};
use crate::view::{Dims, View};
use crate::{DType, Limit, Result};

const MAX_NESTING: usize = 32;

pub(super) struct Descr {
    /// Bytes per item.
    pub(super) size: usize,
    pub(super) big_endian: bool,
    pub(super) item: Item,
    /// Such as `datetime64[ns]`, if the items are times.
    time_type: Option<Arc<str>>,
}

pub(super) enum Item {
    Number(DType),
    Utf32,
    Bytes,
    Object,
    /// Strings of any length, which are pickled like objects.
    PickledText,
    Record(Vec<Field>),
    /// Why it cannot be read.
    Opaque(String),
}

pub(super) struct Field {
    pub(super) name: String,
    pub(super) offset: usize,
    pub(super) shape: Dims,
    pub(super) descr: Descr,
}

impl Descr {
    pub(super) const OBJECT: Self = Self::plain(8, Item::Object);

    pub(super) const fn plain(size: usize, item: Item) -> Self {
        Self { size, big_endian: false, item, time_type: None }
    }

    /// A view of these items, with what its dtype cannot say of them.
    pub(super) fn array(&self, view: View) -> Array {
        Array { view, extra: self.time_type.clone().map(|name| Arc::new(Extra::Time(name))) }
    }

    fn of_type(text: &TypeStr) -> Self {
        let number = |family| DType::named(&format!("{family}{}", text.size() * 8)).map(Item::Number);
        let item = match text.kind() {
            Kind::Bool => Some(Item::Number(DType::Bool)),
            Kind::Int | Kind::Datetime | Kind::Timedelta => number("int"),
            Kind::UInt => number("uint"),
            Kind::Float => number("float"),
            Kind::Complex => number("complex"),
            Kind::Unicode => Some(Item::Utf32),
            Kind::Bytes => Some(Item::Bytes),
            Kind::Object => Some(Item::Object),
            _ => None,
        };
        let opaque = || match text.kind() {
            Kind::Float | Kind::Complex if text.size() > 8 => {
                format!("{text} is long double, whose format the file does not state")
            }
            _ => format!("{text} is raw bytes or an extension type, and the file does not say which"),
        };
        let time_family = match text.kind() {
            Kind::Datetime => Some("datetime64"),
            Kind::Timedelta => Some("timedelta64"),
            _ => None,
        };
        let with_unit =
            |family: &str| text.unit().map_or(family.into(), |unit| format!("{family}[{unit}]").into());
        Self {
            time_type: time_family.map(with_unit),
            size: text.size(),
            big_endian: text.is_big_endian(),
            item: item.unwrap_or_else(|| Item::Opaque(opaque())),
        }
    }

    /// The header's parser has bounded the nesting.
    #[cfg(feature = "numpy")]
    pub(super) fn of_header(dtype: &npy_format::DType) -> Self {
        let field = |field: &npy_format::Field| Field {
            name: field.name().to_owned(),
            offset: field.offset(),
            shape: field.shape().into(),
            descr: Self::of_header(field.dtype()),
        };
        let item = match dtype {
            npy_format::DType::Scalar(text) => return Self::of_type(text),
            npy_format::DType::Record(record) => Item::Record(record.fields().iter().map(field).collect()),
            _ => Item::Opaque("its type is not supported".to_owned()),
        };
        Self::plain(dtype.item_size(), item)
    }

    pub(super) fn of_pickled(context: &Context, dtype: Value<'_>) -> Result<Self> {
        Self::parse(context, dtype, 0).map(|(descr, _)| descr)
    }

    /// `dtype(code, …)` with the state `(version, order, subarray, names, fields, size, …)`. Also gives the
    /// shape of a subarray.
    fn parse(context: &Context, dtype: Value<'_>, depth: usize) -> Result<(Self, Dims)> {
        // Records that share their parts can unfold without end.
        let spend = |steps| context.charge(Limit::Steps, steps);
        let malformed = || error!(Malformed, "the dtype of an array is malformed");
        if depth > MAX_NESTING {
            bail!(Unsupported, "its records are nested more than {MAX_NESTING} deep");
        }
        let dtype = dtype.as_object().ok_or_else(malformed)?;
        if dtype.callable().as_global().is_some_and(|class| class.name().ends_with("stringdtype_kwargs")) {
            return Ok((Self::plain(0, Item::PickledText), Dims::new()));
        }
        let code = dtype.arguments().get(0).ok_or_else(malformed)?;
        let part = |index| dtype.state().and_then(|state| state.index(index)).filter(|part| !part.is_none());
        let is_big = part(1).and_then(Value::as_str) == Some(">");
        // ml_dtypes passes the class itself, whose name tells what the bytes of an npy file cannot. So does a
        // record array, whose fields are in the state as usual.
        if let Some(class) = code.as_global().filter(|_| part(3).is_none()) {
            let Some(known) = DType::named(class.name()) else {
                bail!(Unsupported, "its type {class} is not supported")
            };
            return Ok((
                Self { big_endian: is_big, ..Self::plain(known.size(), Item::Number(known)) },
                Dims::new(),
            ));
        }
        if let Some(subarray) = part(2) {
            let [base, shape] =
                subarray.as_sequence().and_then(|pair| pair.first_chunk()).ok_or_else(malformed)?;
            let (base, inner) = Self::parse(context, base, depth + 1)?;
            let mut shape = if shape.as_i64().is_some() {
                Dims::from_elem(size(shape, "a dimension")?, 1)
            } else {
                sizes(shape, "a dimension")?
            };
            shape.extend(inner);
            return spend(shape.len()).map(|()| (base, shape));
        }
        if let (Some(names), Some(places)) =
            (part(3).and_then(Value::as_sequence), part(4).and_then(Value::as_dict))
        {
            spend(names.len())?;
            places
                .assignments()
                .try_for_each(|(name, _)| spend(1 + name.as_str().map_or(0, str::len) / 16))?;
            let places: foldhash::HashMap<_, _> =
                places.assignments().filter_map(|(name, place)| Some((name.as_str()?, place))).collect();
            let mut fields = Vec::new();
            for name in names {
                let name = name.as_str().ok_or_else(malformed)?;
                spend(name.len() / 16)?;
                let [dtype, offset] = places
                    .get(name)
                    .and_then(|place| place.as_sequence()?.first_chunk())
                    .ok_or_else(malformed)?;
                let (descr, shape) = Self::parse(context, dtype, depth + 1)?;
                fields.push(Field {
                    name: name.to_owned(),
                    offset: size(offset, "a field's offset")?,
                    shape,
                    descr,
                });
            }
            let size = size(part(5).ok_or_else(malformed)?, "a record's size")?;
            return Ok((Self::plain(size, Item::Record(fields)), Dims::new()));
        }
        let code = code.as_str().filter(|code| code.len() < 64).ok_or_else(malformed)?;
        let code = [code, &part(8).and_then(time_unit).unwrap_or_default()].concat();
        let text = code.parse().map_err(|_| error!(Unsupported, "its type {code:?} is not supported"))?;
        Ok((Self { big_endian: is_big, ..Self::of_type(&text) }, Dims::new()))
    }

    pub(super) fn has_objects(&self) -> bool {
        match &self.item {
            Item::Record(fields) => fields.iter().any(|field| field.descr.has_objects()),
            item => matches!(item, Item::Object | Item::PickledText),
        }
    }

    /// The bytes that an array of `shape` takes.
    pub(super) fn byte_len(&self, shape: &[usize]) -> Result<u64> {
        let len = shape.iter().try_fold(self.size as u64, |bytes, &len| bytes.checked_mul(len as u64));
        len.ok_or_else(|| error!(Malformed, "the size of shape {shape:?} overflows"))
    }
}

/// `[25ms]` from the last part of a time's state: `(metadata, (unit, multiplier, …))`.
fn time_unit(part: Value<'_>) -> Option<String> {
    let [unit, multiplier] = part.index(1)?.as_sequence()?.first_chunk()?;
    let unit =
        unit.as_str().or_else(|| str::from_utf8(unit.as_bytes().filter(|unit| unit.len() < 8)?).ok())?;
    let multiplier = multiplier.as_i64()?;
    (unit.len() < 8 && unit != "generic").then(|| format!("[{multiplier}{unit}]"))
}
