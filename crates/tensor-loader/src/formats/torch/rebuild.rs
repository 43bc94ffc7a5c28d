//! The calls that stand for tensors in PyTorch's pickles.

use std::sync::Arc;

use foldhash::HashMap;
use pickle_vm::{Items, Kind, Object, Value};

use super::storage::{self, Class, Reference, Storages, TypedStorage};
use super::stream;
use crate::catalog::{Array, Role};
use crate::error::{bail, error};
use crate::formats::python::scalars::{size_in_file, sizes};
use crate::formats::python::{Call, Node, Pass, Walker, named_call};
use crate::source::Storage;
use crate::view::{Dims, Encoding, View};
use crate::{DType, ErrorKind, Result};

/// How deep the calls that rebuild one tensor may nest. They are read by recursion, so a bound protects the
/// stack. Real files reach four: a parameter holds a subclass, that a sparse tensor, and that its values.
pub(super) const MAX_NESTING: usize = 8;

/// The storages that `pickle.dump` wrote into a pickle as bytes, by the id of the storage of those bytes.
/// Each is kept with them, so that its id stays theirs.
pub(super) type Embedded = HashMap<u64, (Arc<Storage>, TypedStorage)>;

/// Reads the calls that make one tensor.
pub(super) struct Rebuild<'r, 'w, 'p> {
    pub(super) walker: &'r mut Walker<'w, 'p>,
    pub(super) storages: &'r mut dyn Storages,
    pub(super) embedded: &'r mut Embedded,
}

/// Where the elements of a tensor are said to lie.
pub(super) struct Placement {
    pub(super) storage: TypedStorage,
    pub(super) dtype: DType,
    pub(super) offset: u64,
    pub(super) shape: Dims,
    pub(super) strides: Dims,
    pub(super) encoding: Encoding,
}

impl Placement {
    /// Checks it against its storage.
    pub(super) fn view(self) -> Result<View> {
        self.storage.view(self.dtype, self.offset, &self.shape, &self.strides, self.encoding)
    }
}

pub(super) enum Rebuilt<'p> {
    Array(Array),
    /// A tensor subclass without data of its own, with the state that holds it.
    Wrapper(Option<Value<'p>>),
}

impl<'p> Rebuilt<'p> {
    /// Lists it in the place of the call `object`.
    pub(super) fn list(self, walker: &mut Walker<'_, 'p>, object: Object<'p>) -> Result<()> {
        match self {
            Self::Array(array) => walker.builder.add_tensor(array),
            Self::Wrapper(None) => bail!(Unsupported, "this tensor subclass was saved without its data"),
            Self::Wrapper(Some(state)) => {
                if matches!(walker.builder.role, Role::Free) {
                    walker.builder.role = Role::part_of(walker.builder.path.depth().saturating_sub(1));
                }
                walker.visit_state(object, "", state)
            }
        }
    }
}

pub(super) fn arguments<'p, const N: usize>(given: &Items<'p>) -> Result<[Value<'p>; N]> {
    given
        .first_chunk()
        .ok_or_else(|| error!(Malformed, "a tensor is rebuilt from {} arguments, and needs {N}", given.len()))
}

impl<'p> Rebuild<'_, '_, 'p> {
    /// `None` if the call is neither a tensor nor a storage.
    pub(super) fn call(&mut self, call: Call<'p>) -> Result<Option<Rebuilt<'p>>> {
        let Call { object, module, name } = call;
        if module.starts_with("torch") {
            if let Some(rebuilt) = self.rebuild(module, name, object.arguments(), object.state(), 0)? {
                return Ok(Some(rebuilt));
            }
            if let Some(view) = self.bare_storage(object.value())? {
                return Ok(Some(Rebuilt::Array(view.into())));
            }
        }
        match self.foreign(object) {
            // What only looked like a tensor is listed by the general rules.
            Err(error) if matches!(error.kind(), ErrorKind::Malformed | ErrorKind::Unsupported) => Ok(None),
            rebuilt => rebuilt,
        }
    }

    /// A tensor that another library rebuilds, as those for other devices do. Its function receives either
    /// PyTorch's function and the arguments for that, or those arguments themselves.
    fn foreign(&mut self, object: Object<'p>) -> Result<Option<Rebuilt<'p>>> {
        let mut arguments = object.arguments();
        let is_only_called =
            object.state().is_none() && object.items().is_empty() && object.entries().is_empty();
        let Some(first) =
            arguments.get(0).filter(|_| is_only_called && object.callable().as_global().is_some())
        else {
            return Ok(None);
        };
        let rebuilt = if let Some(function) =
            first.as_global().filter(|function| function.module() == "torch._utils")
        {
            let Some(given) = arguments.nth(1).and_then(Value::as_sequence) else { return Ok(None) };
            self.rebuild(function.module(), function.name(), given, None, 1)?
        } else if arguments.len() >= 4
            && arguments.get(1).and_then(Value::as_i64).is_some()
            && self.storage(first)?.is_some()
        {
            let given = arguments.clone();
            arguments.nth(3);
            let dtype =
                arguments.clone().take(8).find_map(|argument| DType::named(argument.as_global()?.name()));
            Some(Rebuilt::Array(self.strided(&given, dtype, None)?.into()))
        } else {
            None
        };
        if rebuilt.is_some() {
            self.walker.defer_items("__args__", arguments)?;
        }
        Ok(rebuilt)
    }

    /// A storage that is no tensor's, as a flat tensor. Or the tensor that a persistent id stands for.
    pub(super) fn bare_storage(&mut self, value: Value<'p>) -> Result<Option<View>> {
        match self.tensor_by_id(value) {
            Some(view) => Ok(Some(view)),
            None => self.storage(value)?.map(TypedStorage::flat).transpose(),
        }
    }

    pub(super) fn tensor_by_id(&mut self, value: Value<'p>) -> Option<View> {
        let Kind::Persistent(key) = value.kind() else { return None };
        self.storages.tensor(&storage::key(key).ok()?)
    }

    pub(super) fn storage(&mut self, value: Value<'p>) -> Result<Option<TypedStorage>> {
        let embedded = match value.kind() {
            Kind::Persistent(id) => {
                return Reference::parse(id)?.map(|reference| self.storages.storage(&reference)).transpose();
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
        let file = self.walker.storage_of(id, bytes);
        if let Some((_, storage)) = self.embedded.get(&file.id()) {
            return Ok(Some(storage.clone()));
        }
        let storage =
            self.walker.builder.nested(|builder| stream::read_storage(builder, &file.region()?.load()?))?;
        self.embedded.insert(file.id(), (file, storage.clone()));
        Ok(Some(storage))
    }

    /// A tensor among the arguments of another.
    fn inner(&mut self, value: Value<'p>, depth: usize) -> Result<Rebuilt<'p>> {
        if let Some(view) = self.tensor_by_id(value) {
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

    /// As [`plain`](Self::plain), or an array of another library.
    pub(super) fn plain_or_array(&mut self, value: Value<'p>, depth: usize) -> Result<View> {
        let hooks = self.walker.hooks;
        let foreign = hooks.iter().find_map(|hook| hook.array(self.walker, value).transpose());
        foreign.unwrap_or_else(|| self.plain(value, depth))
    }

    pub(super) fn rebuild(
        &mut self,
        module: &str,
        function: &str,
        given: Items<'p>,
        state: Option<Value<'p>>,
        depth: usize,
    ) -> Result<Option<Rebuilt<'p>>> {
        if depth > 0 {
            self.walker.builder.charge(1, 0)?;
            if depth > MAX_NESTING {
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
                given.get(3).map(|attributes| self.walker.defer_attributes(attributes)).transpose()?;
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
                self.plain_or_array(data, depth)?.cast(storage::dtype(dtype)?)?.into()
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
            // The state is `(data, gradient, …)`, or only flags if the data came as an argument.
            ("torch.nn.parameter", "Parameter", parts) | ("torch.autograd.variable", "Variable", parts) => {
                let is_tensor =
                    |value: &Value<'_>| matches!(value.kind(), Kind::Object(_) | Kind::Persistent(_));
                let in_state = parts.as_ref().and_then(|parts| parts.get(0)).filter(is_tensor);
                if let Some(gradient) = parts.and_then(|parts| parts.get(1)).filter(is_tensor) {
                    self.walker.defer("grad", Node::Value(gradient), Pass::LeftoverArrays)?;
                }
                let Some(data) = in_state.or(given.get(0)) else { return Ok(None) };
                state.into_iter().for_each(|state| self.walker.mark_seen(state));
                self.inner(data, depth).map(Some)
            }
            (_, _, Some(parts)) if Class::named(module, class, "Tensor").is_some() => {
                state.into_iter().for_each(|state| self.walker.mark_seen(state));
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
            Some(rebuilt) => self.walker.defer_attributes(state).map(|()| rebuilt),
            None => bail!(Unsupported, "its data is made by {function}, which is not supported"),
        }
    }

    fn defer_hooks(&mut self, hooks: Option<Value<'p>>) -> Result<()> {
        match hooks.filter(|hooks| hooks.as_dict().is_some_and(|entries| !entries.is_empty())) {
            Some(hooks) => self.walker.defer("_backward_hooks", Node::Value(hooks), Pass::LeftoverArrays),
            None => Ok(()),
        }
    }

    pub(super) fn strided(
        &mut self,
        given: &Items<'p>,
        dtype: Option<DType>,
        bits: Option<Value<'p>>,
    ) -> Result<View> {
        self.placement(given, dtype, bits)?.view()
    }

    /// The arguments start with `(storage, offset, shape, strides)`.
    #[inline]
    pub(super) fn placement(
        &mut self,
        given: &Items<'p>,
        dtype: Option<DType>,
        bits: Option<Value<'p>>,
    ) -> Result<Placement> {
        let [storage, offset, shape, strides] = arguments(given)?;
        let Some(storage) = self.storage(storage)? else {
            if let Some((_, maker)) = named_call(storage) {
                bail!(Unsupported, "its storage is made by {maker}, which is not supported");
            }
            bail!(Malformed, "the first argument of a tensor is not a storage");
        };
        let (shape, strides) = (sizes(shape, "a dimension")?, sizes(strides, "a stride")?);
        self.walker.builder.charge(shape.len() / 4, 0)?;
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
        Ok(Placement {
            storage,
            dtype,
            offset: size_in_file(offset, "the offset")?,
            shape,
            strides,
            encoding,
        })
    }
}
