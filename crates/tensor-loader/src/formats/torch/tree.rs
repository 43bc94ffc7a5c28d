//! PyTorch's calls as the slots of a tree, which keep what a listing drops: how each tensor was saved.

use pickle_vm::{Items, Kind, Value};

use super::rebuild::{MAX_NESTING, Placement, Rebuild, Rebuilt, arguments};
use super::storage::{self, Class, TypedStorage};
use crate::catalog::tree::{self, Composite, FormSlot, Label, ObjectSlot, Slot, Strided, TensorSlot};
use crate::error::{bail, error};
use crate::formats::python::{Call, Growth, named_call};
use crate::view::{Encoding, View, axis_len, check_rank};
use crate::{DType, ErrorKind, Limit, Result};

const HOST: &str = "cpu";

/// A function that may make a tensor, with what it is given.
#[derive(Clone)]
struct Maker<'p> {
    module: &'p str,
    name: &'p str,
    given: Items<'p>,
    state: Option<Value<'p>>,
    /// How many such calls it lies in.
    depth: usize,
}

fn is_true(flag: Option<Value<'_>>) -> bool {
    flag.is_some_and(|flag| flag.as_bool() == Some(true) || flag.as_i64() == Some(1))
}

fn is_number(value: Value<'_>) -> bool {
    value.as_i64().is_some() || matches!(value.kind(), Kind::Float(_))
}

fn tensor(slot: TensorSlot, requires_grad: Option<Value<'_>>) -> Slot {
    Slot::Tensor(Box::new(TensorSlot { requires_grad: is_true(requires_grad), ..slot }))
}

/// The device that a persistent id names for its storage.
fn device_of<'p>(storage: Value<'p>) -> &'p str {
    let Kind::Persistent(id) = storage.kind() else { return HOST };
    id.index(3).and_then(Value::as_str).unwrap_or(HOST)
}

/// The position of all that `typed` is a window of. Its bytes are swapped as those of `dtype`, if they need it.
fn position(growth: &mut Growth<'_>, typed: &TypedStorage, dtype: DType, device: &str) -> Result<usize> {
    growth.storage(typed.storage.id(), device, || {
        let len = typed.storage.len();
        let class = Class::of(if len.is_multiple_of(dtype.size() as u64) { dtype } else { DType::UInt8 });
        TypedStorage { class, start: 0, len, ..typed.clone() }.flat()
    })
}

fn strided(growth: &mut Growth<'_>, placement: Placement, device: &str) -> Result<TensorSlot> {
    let Placement { storage, dtype, offset, shape, strides, encoding } = &placement;
    if storage.class.packed_bits.is_some() {
        bail!(Malformed, "its storage holds packed codes, and it is not quantized");
    }
    let strided = Strided {
        storage: position(growth, storage, *dtype, device)?,
        dtype: *dtype,
        offset: axis_len(offset.saturating_add(storage.start / dtype.size() as u64))?,
        dims: [&shape[..], &strides[..]].concat().into(),
        is_conjugated: encoding.conjugated && dtype.is_complex(),
        is_negated: encoding.negated,
    };
    Ok(TensorSlot::new(Ok(placement.view()?.into()), FormSlot::Strided(strided)))
}

/// For a tensor of the oldest format, which its reader has already made.
fn of_view(growth: &mut Growth<'_>, view: &View) -> Result<Option<Slot>> {
    let Some(stored) = view.as_stored() else { return Ok(None) };
    let (dtype, storage) = (view.dtype(), stored.storage.clone());
    let placement = Placement {
        storage: TypedStorage {
            len: storage.len(),
            storage,
            class: Class::of(dtype),
            start: 0,
            big_endian: false,
        },
        dtype,
        offset: stored.offset / dtype.size() as u64,
        shape: view.shape().into(),
        strides: view.strides().into(),
        encoding: Encoding::default(),
    };
    Ok(Some(tensor(strided(growth, placement, HOST)?, None)))
}

/// `torch.Size`, `torch.device` and `torch.layout`.
fn constant<'p>(growth: &mut Growth<'p>, maker: &Maker<'p>) -> Result<Option<Slot>> {
    let Some(first) = maker.given.get(0) else { return Ok(None) };
    let word = first.as_str().filter(|word| word.len() < 256);
    Ok(match (maker.module, maker.name, first.as_sequence(), word) {
        ("torch", "Size", Some(lens), _)
            if check_rank(lens.len()).is_ok() && lens.clone().all(|len| len.as_i64().is_some()) =>
        {
            Some(Slot::Size(growth.links(lens)?))
        }
        ("torch", "device", _, Some(kind)) => {
            Some(Slot::Device(match maker.given.get(1).and_then(Value::as_i64) {
                Some(index) => format!("{kind}:{index}").into(),
                None => kind.into(),
            }))
        }
        ("torch.serialization", "_get_layout", _, Some(layout)) => Some(Slot::Name(layout.into())),
        _ => None,
    })
}

impl<'p> Rebuild<'_, '_, 'p> {
    /// `None` if the value is not one of PyTorch's own.
    pub(super) fn slot(&mut self, growth: &mut Growth<'p>, value: Value<'p>) -> Result<Option<Slot>> {
        self.slot_within(growth, value, 0)
    }

    fn slot_within(
        &mut self,
        growth: &mut Growth<'p>,
        value: Value<'p>,
        depth: usize,
    ) -> Result<Option<Slot>> {
        if let Some(object) = value.as_object() {
            let Call { module, name, .. } = Call::of(object);
            if !module.starts_with("torch") {
                return Ok(None);
            }
            let maker = Maker { module, name, given: object.arguments(), state: object.state(), depth };
            if let Some(slot) = self.made(growth, &maker)? {
                return Ok(Some(slot));
            }
        } else if let Some(view) = self.tensor_by_id(value) {
            return of_view(growth, &view);
        }
        let Some(typed) = self.storage(value)? else { return Ok(None) };
        Ok(Some(Slot::Storage(Box::new(tree::TypedStorage {
            storage: position(growth, &typed, typed.class.dtype, device_of(value))?,
            dtype: typed.class.quantized.unwrap_or(typed.class.dtype.name()),
            bytes: axis_len(typed.start)?..axis_len(typed.start + typed.len)?,
        }))))
    }

    fn made(&mut self, growth: &mut Growth<'p>, maker: &Maker<'p>) -> Result<Option<Slot>> {
        if maker.depth > MAX_NESTING {
            bail!(Malformed, "tensors are nested too deeply within each other");
        }
        let given = &maker.given;
        let parts = || maker.state.and_then(Value::as_sequence);
        match (maker.module, maker.name) {
            ("torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2") => {
                self.ordinary(growth, given, None, given.get(6))
            }
            ("torch._utils", "_rebuild_tensor_v3") => {
                let dtype = storage::dtype(arguments::<7>(given)?[6])?;
                self.ordinary(growth, given, Some(dtype), given.get(7))
            }
            ("torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state") => {
                let [data, requires_grad] = arguments(given)?;
                let made = self.variable(growth, data, is_true(Some(requires_grad)), true, maker.depth)?;
                with_attributes(growth, made, given.get(3))
            }
            // Until PyTorch 0.4 the state was `(data, gradient, hooks, requires_grad, …)`, or began with that flag.
            ("torch.nn.parameter", "Parameter") | ("torch.autograd.variable", "Variable") => {
                let (data, flag) = match parts().filter(|parts| parts.len() == 5) {
                    Some(parts) => (parts.get(0), parts.get(3)),
                    None => (given.get(0), parts().and_then(|parts| parts.get(0)).or(given.get(1))),
                };
                let (requires_grad, is_parameter) =
                    (flag.is_none() || is_true(flag), maker.name == "Parameter");
                data.map_or(Ok(None), |data| {
                    self.variable(growth, data, requires_grad, is_parameter, maker.depth)
                })
            }
            ("torch._tensor" | "torch.tensor", "_rebuild_from_type" | "_rebuild_from_type_v2") => {
                self.of_class(growth, maker)
            }
            (module, class) => match parts().filter(|_| Class::named(module, class, "Tensor").is_some()) {
                Some(parts) => self.ordinary(growth, &parts, None, None),
                None => constant(growth, maker)?
                    .map_or_else(|| self.composite(growth, maker), |slot| Ok(Some(slot))),
            },
        }
    }

    fn ordinary(
        &mut self,
        growth: &mut Growth<'p>,
        given: &Items<'p>,
        dtype: Option<DType>,
        bits: Option<Value<'p>>,
    ) -> Result<Option<Slot>> {
        let placement = self.placement(given, dtype, bits)?;
        let device = given.get(0).map_or(HOST, device_of);
        Ok(Some(tensor(strided(growth, placement, device)?, given.get(4))))
    }

    fn variable(
        &mut self,
        growth: &mut Growth<'p>,
        data: Value<'p>,
        requires_grad: bool,
        is_parameter: bool,
        depth: usize,
    ) -> Result<Option<Slot>> {
        let Some(Slot::Tensor(mut made)) = self.slot_within(growth, data, depth + 1)? else {
            return Ok(None);
        };
        (made.requires_grad, made.is_parameter) = (requires_grad, is_parameter);
        Ok(Some(Slot::Tensor(made)))
    }

    /// `(function, class, arguments, state)`: a tensor that has attributes, or one of a subclass, which is an object
    /// like any other.
    fn of_class(&mut self, growth: &mut Growth<'p>, outer: &Maker<'p>) -> Result<Option<Slot>> {
        let [function, class, inner, state] = arguments(&outer.given)?;
        let (Some(function), Some(given)) = (function.as_global(), inner.as_sequence()) else {
            return Ok(None);
        };
        let (module, name) = (function.module(), function.name());
        let maker = Maker { module, name, given, state: None, depth: outer.depth + 1 };
        let made = self.made(growth, &maker)?;
        match (made, class.as_global().map(|class| (class.module(), class.name()))) {
            (made @ Some(Slot::Tensor(_)), Some(("torch", "Tensor"))) => {
                with_attributes(growth, made, Some(state))
            }
            // Its state only repeats its arguments.
            (made @ Some(_), _) if name == "_rebuild_njt" => Ok(made),
            (made, _) => {
                let arguments = match made {
                    Some(data) => [growth.add(data)?].into(),
                    None => growth.links(maker.given)?,
                };
                let attributes = growth.attributes(state)?;
                let own = Some(state).filter(|state| attributes.is_none() && !state.is_none());
                Ok(Some(Slot::Object(Box::new(ObjectSlot {
                    class: growth.class(class)?,
                    arguments,
                    attributes: attributes.unwrap_or_default(),
                    state: own.map(|state| growth.link(state, Label::None)).transpose()?,
                    ..ObjectSlot::default()
                }))))
            }
        }
    }

    fn composite(&mut self, growth: &mut Growth<'p>, maker: &Maker<'p>) -> Result<Option<Slot>> {
        let Some((kind, parts, requires_grad)) = parts_of(maker)? else { return Ok(None) };
        if kind == Composite::Quantized {
            self.strided(&maker.given, None, None)?;
        }
        let mut links = Vec::new();
        for part in parts {
            // Whoever builds the tensor goes through all elements of its parts.
            match named_call(part).map(|_| self.plain_or_array(part, maker.depth)) {
                Some(Ok(view)) => self.walker.builder.context.charge_verifying(view.byte_len_u64())?,
                Some(Err(error)) if error.kind() != ErrorKind::Unsupported => return Err(error),
                _ => {}
            }
            links.push(match part.as_sequence() {
                // Nested ones could share their items, and unfold without end in whoever reads them.
                Some(items) if !items.clone().all(is_number) => {
                    bail!(Malformed, "a part of a tensor is a sequence of other things than numbers");
                }
                // A list could be filled after the tensor was made from it.
                Some(items) => growth.links(items).and_then(|items| growth.add(Slot::Tuple(items)))?,
                None => growth.link(part, Label::None)?,
            });
        }
        self.walker.builder.context.charge(Limit::Steps, links.len())?;
        let array = match self.rebuild(maker.module, maker.name, maker.given.clone(), None, maker.depth) {
            Err(error) if matches!(error.kind(), ErrorKind::Limit(_) | ErrorKind::Io) => return Err(error),
            Err(error) => Err(error),
            Ok(Some(Rebuilt::Array(array))) => Ok(array),
            Ok(_) => Err(error!(Unsupported, "it is not one array")),
        };
        Ok(Some(tensor(TensorSlot::new(array, FormSlot::Composite(kind, links.into())), requires_grad)))
    }
}

fn with_attributes<'p>(
    growth: &mut Growth<'p>,
    made: Option<Slot>,
    state: Option<Value<'p>>,
) -> Result<Option<Slot>> {
    let Some(Slot::Tensor(mut made)) = made else { return Ok(None) };
    if let Some(state) = state.filter(|state| !state.is_none()) {
        let Some(attributes) = growth.attributes(state)? else { return Ok(None) };
        made.attributes = attributes;
    }
    Ok(Some(Slot::Tensor(made)))
}

/// The kind of a composite tensor, its parts in the order that [`Composite`] states, and `requires_grad`.
type Parts<'p> = (Composite, Vec<Value<'p>>, Option<Value<'p>>);

fn parts_of<'p>(maker: &Maker<'p>) -> Result<Option<Parts<'p>>> {
    let given = &maker.given;
    let spread = |last: Value<'p>| {
        let items = last.as_sequence().filter(|items| (3..=4).contains(&items.len()));
        items.ok_or_else(|| error!(Malformed, "the parts of a tensor are not a tuple of three or four"))
    };
    Ok(Some(match (maker.module, maker.name) {
        ("torch._utils", "_rebuild_qtensor") => {
            let [first @ .., quantizer] = arguments::<5>(given)?;
            (Composite::Quantized, first.into_iter().chain(spread(quantizer)?).collect(), given.get(5))
        }
        ("torch._utils", "_rebuild_sparse_tensor" | "_rebuild_sparse_csr_tensor") => {
            let [layout, saved] = arguments(given)?;
            (Composite::Sparse, [layout].into_iter().chain(spread(saved)?).collect(), None)
        }
        ("torch._utils", "_rebuild_nested_tensor") => {
            (Composite::Nested, arguments::<4>(given)?.into(), None)
        }
        ("torch.nested._internal.nested_tensor", "_rebuild_njt") => {
            let settings = arguments::<1>(given)?[0].as_dict().filter(|all| all.assignments().len() <= 16);
            let setting = |name| settings.and_then(|all| all.get(name));
            let parts: Option<_> =
                ["values", "offsets", "lengths", "_ragged_idx"].into_iter().map(setting).collect();
            let Some(parts) = parts else { return Ok(None) };
            (Composite::Jagged, parts, setting("requires_grad"))
        }
        ("torch._utils", "_rebuild_meta_tensor_no_storage") => {
            (Composite::Meta, arguments::<3>(given)?.into(), given.get(3))
        }
        (
            "torch._utils",
            "_rebuild_device_tensor_from_cpu_tensor"
            | "_rebuild_device_tensor_from_numpy"
            | "_rebuild_xla_tensor",
        ) => (Composite::Moved, arguments::<3>(given)?.into(), given.get(3)),
        _ => return Ok(None),
    }))
}
