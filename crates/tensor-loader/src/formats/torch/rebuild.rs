//! The calls that stand for tensors in PyTorch's pickles.

use std::rc::Rc;

use foldhash::HashSet;
use pickle_vm::{Items, Kind, Object, Value};

use super::legacy;
use super::storage::{self, Class, Reference, TypedStorage};
use crate::catalog::Array;
use crate::error::{bail, error};
use crate::formats::python::scalars::{size, sizes};
use crate::formats::python::{Walker, named_call};
use crate::view::{Encoding, View};
use crate::{DType, Result};

/// A parameter around a subclass around a sparse tensor around its values is four.
const MAX_WRAPPERS: usize = 8;

/// What a pickle refers to but does not hold. Each container supplies its own.
pub(crate) trait Outside {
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

    /// The parameters and buffers of a TorchScript module, if `class` is one.
    fn scripted_state(&mut self, _class: &str) -> Result<Option<Rc<HashSet<String>>>> {
        Ok(None)
    }
}

pub(super) enum Rebuilt<'p> {
    Array(Array),
    /// A tensor subclass without data of its own, with the state that holds it.
    Wrapper(Option<Value<'p>>),
}

pub(super) fn arguments<'p, const N: usize>(given: &Items<'p>) -> Result<[Value<'p>; N]> {
    given
        .first_chunk()
        .ok_or_else(|| error!(Malformed, "a tensor is rebuilt from {} arguments, and needs {N}", given.len()))
}

impl<'p> Walker<'_, 'p> {
    /// Says whether the object was a tensor or a storage.
    pub(crate) fn visit_torch(&mut self, object: Object<'p>, module: &str, name: &str) -> Result<bool> {
        if !module.starts_with("torch") {
            return Ok(false);
        }
        match self.rebuild(module, name, object.arguments(), object.state(), 0)? {
            Some(Rebuilt::Array(array)) => self.builder.add_tensor(array)?,
            Some(Rebuilt::Wrapper(Some(state))) => self.visit_state(object, "", state)?,
            Some(Rebuilt::Wrapper(None)) => {
                bail!(Unsupported, "this tensor subclass was saved without its data")
            }
            None => return self.visit_storage(object.value()),
        }
        Ok(true)
    }

    /// Says whether the value was a storage, which is listed as a flat tensor, or stands for a tensor.
    pub(crate) fn visit_storage(&mut self, value: Value<'p>) -> Result<bool> {
        let view = match self.outside_tensor(value) {
            Some(view) => Some(view),
            None => self.storage(value)?.map(TypedStorage::flat).transpose()?,
        };
        view.map_or(Ok(false), |view| self.builder.add_tensor(view).map(|()| true))
    }

    fn outside_tensor(&mut self, value: Value<'p>) -> Option<View> {
        let Kind::Persistent(key) = value.kind() else { return None };
        self.outside.tensor(&storage::key(key).ok()?)
    }

    fn storage(&mut self, value: Value<'p>) -> Result<Option<TypedStorage>> {
        let embedded = match value.kind() {
            Kind::Persistent(id) => {
                return Reference::parse(id)?.map(|reference| self.outside.storage(&reference)).transpose();
            }
            Kind::Object(call)
                if call
                    .callable()
                    .as_global()
                    .is_some_and(|function| function.name() == "_load_from_bytes") =>
            {
                call.arguments().get(0)
            }
            _ => None,
        };
        // `pickle.dump` gives each storage as a whole checkpoint in the old format.
        let Some((id, bytes)) = embedded.and_then(|bytes| Some((bytes.id(), bytes.as_bytes()?))) else {
            return Ok(None);
        };
        if !self.embedded.contains_key(&id) {
            let file = self.bytes.share(bytes);
            self.embedded.insert(id, self.builder.nested(|builder| legacy::read_storage(builder, &file))?);
        }
        Ok(self.embedded.get(&id).cloned())
    }

    /// A tensor among the arguments of another.
    fn inner(&mut self, value: Value<'p>, depth: usize) -> Result<Rebuilt<'p>> {
        if let Some(view) = self.outside_tensor(value) {
            return Ok(Rebuilt::Array(view.into()));
        }
        let Some((object, function)) = named_call(value) else {
            bail!(Malformed, "an argument that should be a tensor is not one");
        };
        let rebuilt =
            self.rebuild(function.module(), function.name(), object.arguments(), object.state(), depth + 1)?;
        rebuilt.ok_or_else(|| error!(Unsupported, "its data is made by {function}, which is not supported"))
    }

    /// An ordinary strided tensor among the arguments of another.
    pub(super) fn plain(&mut self, value: Value<'p>, depth: usize) -> Result<View> {
        match self.inner(value, depth)? {
            Rebuilt::Array(Array { view, extra: None }) => Ok(view),
            _ => bail!(Unsupported, "a part of it is not an ordinary tensor"),
        }
    }

    fn rebuild(
        &mut self,
        module: &str,
        function: &str,
        given: Items<'p>,
        state: Option<Value<'p>>,
        depth: usize,
    ) -> Result<Option<Rebuilt<'p>>> {
        if depth > 0 {
            self.builder.charge(1, 0)?;
            if depth > MAX_WRAPPERS {
                bail!(Malformed, "tensors are nested too deeply within each other");
            }
        }
        let array = match (module, function) {
            ("torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2") => {
                self.defer_hooks(given.get(5))?;
                self.strided(&given, None, given.get(6))?.into()
            }
            ("torch._utils", "_rebuild_tensor_v3") => {
                let [.., hooks, dtype] = arguments::<7>(&given)?;
                self.defer_hooks(Some(hooks))?;
                self.strided(&given, Some(storage::dtype(dtype)?), given.get(7))?.into()
            }
            ("torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state") => {
                self.defer_hooks(given.get(2))?;
                given.get(3).map(|attributes| self.defer_attributes(attributes)).transpose()?;
                return self.inner(arguments::<1>(&given)?[0], depth).map(Some);
            }
            ("torch._tensor" | "torch.tensor", "_rebuild_from_type" | "_rebuild_from_type_v2") => {
                return self.subclass(&given, depth).map(Some);
            }
            ("torch._utils", "_rebuild_wrapper_subclass") => return Ok(Some(Rebuilt::Wrapper(state))),
            ("torch._utils", "_rebuild_qtensor") => self.quantized(&given, depth)?,
            ("torch._utils", "_rebuild_sparse_tensor" | "_rebuild_sparse_csr_tensor") => {
                self.sparse(&given, depth)?
            }
            ("torch._utils", "_rebuild_meta_tensor_no_storage") => {
                let [dtype, shape] = arguments(&given)?;
                View::absent(storage::dtype(dtype)?, &sizes(shape, "a dimension")?)?.into()
            }
            (
                "torch._utils",
                "_rebuild_device_tensor_from_cpu_tensor"
                | "_rebuild_device_tensor_from_numpy"
                | "_rebuild_xla_tensor",
            ) => {
                let [data, dtype] = arguments(&given)?;
                let view = self.numpy_view(data)?.map_or_else(|| self.plain(data, depth), Ok)?;
                view.cast(storage::dtype(dtype)?)?.into()
            }
            (_, "_rebuild_nested_tensor" | "_rebuild_njt") => {
                bail!(Unsupported, "a nested tensor has no single shape")
            }
            ("torch._utils", _) if function.starts_with("_rebuild") => {
                bail!(Unsupported, "{module}.{function} is not supported")
            }
            _ => return self.before_0_4(module, function, given, state, depth),
        };
        Ok(Some(Rebuilt::Array(array)))
    }

    /// Until PyTorch 0.4, tensors and parameters were objects that `BUILD` filled in.
    fn before_0_4(
        &mut self,
        module: &str,
        class: &str,
        given: Items<'p>,
        state: Option<Value<'p>>,
        depth: usize,
    ) -> Result<Option<Rebuilt<'p>>> {
        let parts = state.and_then(Value::as_sequence);
        match (module, class, parts) {
            ("torch.nn.parameter", "Parameter", parts) | ("torch.autograd.variable", "Variable", parts) => {
                let data = parts.and_then(|parts| parts.get(0)).or(given.get(0));
                data.map(|data| self.inner(data, depth)).transpose()
            }
            (_, _, Some(parts)) if Class::named(module, class, "Tensor").is_some() => {
                Ok(Some(Rebuilt::Array(self.strided(&parts, None, None)?.into())))
            }
            _ => Ok(None),
        }
    }

    /// `(function, class, arguments, state)`: a subclass, or any tensor that has attributes.
    fn subclass(&mut self, given: &Items<'p>, depth: usize) -> Result<Rebuilt<'p>> {
        let [function, _, inner, state] = arguments(given)?;
        let (Some(function), Some(inner)) = (function.as_global(), inner.as_sequence()) else {
            bail!(Malformed, "the arguments of a tensor subclass are malformed");
        };
        match self.rebuild(function.module(), function.name(), inner, None, depth + 1)? {
            Some(Rebuilt::Wrapper(None)) => Ok(Rebuilt::Wrapper(Some(state))),
            Some(rebuilt) => self.defer_attributes(state).map(|()| rebuilt),
            None => bail!(Unsupported, "its data is made by {function}, which is not supported"),
        }
    }

    fn defer_hooks(&mut self, hooks: Option<Value<'p>>) -> Result<()> {
        match hooks.filter(|hooks| hooks.as_dict().is_some_and(|entries| !entries.is_empty())) {
            Some(hooks) => self.defer_machinery("_backward_hooks", hooks),
            None => Ok(()),
        }
    }

    /// The arguments start with `(storage, offset, shape, strides)`.
    pub(super) fn strided(
        &mut self,
        given: &Items<'p>,
        dtype: Option<DType>,
        bits: Option<Value<'p>>,
    ) -> Result<View> {
        let [storage, offset, shape, strides] = arguments(given)?;
        let Some(storage) = self.storage(storage)? else {
            if let Some((_, maker)) = named_call(storage) {
                bail!(Unsupported, "its storage is made by {maker}, which is not supported");
            }
            bail!(Malformed, "the first argument of a tensor is not a storage");
        };
        let (shape, strides) = (sizes(shape, "a dimension")?, sizes(strides, "a stride")?);
        self.builder.charge(shape.len() / 4, 0)?;
        let bits = bits.and_then(Value::as_dict);
        let is_set = |name| {
            bits.is_some_and(|bits| {
                bits.assignments()
                    .take(8)
                    .any(|(key, value)| key.as_str() == Some(name) && value.as_bool() == Some(true))
            })
        };
        let encoding = Encoding { conjugated: is_set("conj"), negated: is_set("neg"), ..Encoding::default() };
        let dtype = dtype.unwrap_or(storage.class.dtype);
        if encoding.negated
            && !(dtype.is_integer() || dtype.is_complex() || (dtype.is_float() && dtype.size() > 1))
        {
            bail!(Unsupported, "it has the negative bit, which {dtype} cannot have");
        }
        storage.view(dtype, size(offset, "the offset")?, &shape, &strides, encoding)
    }
}
