//! What PyTorch's calls mean in a pickle.

use std::cell::RefCell;

use pickle_vm::{Kind, Pickle, Value};

use super::rebuild::{Embedded, Rebuild};
use super::storage::Storages;
use super::{module, quantized_module, versions};
use crate::Result;
use crate::catalog::Builder;
use crate::catalog::tree::Slot;
use crate::error::bail;
use crate::formats::numpy::NumPy;
use crate::formats::python::{self, Call, Child, Growth, Hook, Node, Pair, Walker};
use crate::source::Bytes;
use crate::view::View;

/// Lists the pickle of a checkpoint, which may hold NumPy's arrays as well.
pub(super) fn list(
    builder: &mut Builder,
    bytes: &Bytes,
    storages: &mut dyn Storages,
    pickle: &Pickle<'_>,
) -> Result<()> {
    python::list(builder, bytes, &[&PyTorch::new(storages), &NumPy], pickle)
}

pub(in crate::formats) struct PyTorch<'s> {
    storages: RefCell<&'s mut dyn Storages>,
    embedded: RefCell<Embedded>,
}

impl<'s> PyTorch<'s> {
    pub(in crate::formats) fn new(storages: &'s mut dyn Storages) -> Self {
        Self { storages: RefCell::new(storages), embedded: RefCell::default() }
    }

    /// An ordinary tensor within a value that another hook reads.
    pub(super) fn plain<'p>(&self, walker: &mut Walker<'_, 'p>, value: Value<'p>) -> Result<View> {
        self.rebuild(walker, |rebuild| rebuild.plain(value, 0))
    }

    fn rebuild<'w, 'p, T>(
        &self,
        walker: &mut Walker<'w, 'p>,
        read: impl FnOnce(&mut Rebuild<'_, 'w, 'p>) -> T,
    ) -> T {
        let (mut storages, mut embedded) = (self.storages.borrow_mut(), self.embedded.borrow_mut());
        read(&mut Rebuild { walker, storages: &mut **storages, embedded: &mut embedded })
    }
}

impl Hook for PyTorch<'_> {
    fn visit_call<'p>(&self, walker: &mut Walker<'_, 'p>, call: Call<'p>) -> Result<bool> {
        let Call { object, module, name } = call;
        let mut arguments = object.arguments();
        match (module, name, arguments.next()) {
            ("collections", "OrderedDict", _) => return versions::note(walker, object).map(|()| false),
            ("torch", "Size", Some(_)) | ("torch.jit._pickle", _, Some(_)) => {
                walker.visit_first_argument(object)?;
            }
            ("torch", "device", Some(kind)) if kind.as_str().is_some() => {
                let index = arguments.next().and_then(Value::as_i64).map(|index| format!(":{index}"));
                let text = [kind.as_str(), index.as_deref()].into_iter().flatten().collect();
                walker.add_metadata(crate::Value::Str(text))?;
            }
            // `torch.compile` pickles its wrapper by arguments, of which it keeps the first as `_orig_mod`.
            ("torch._dynamo.eval_frame", "OptimizedModule", Some(inner)) if object.state().is_none() => {
                walker.builder.add_class(format!("{module}.{name}"))?;
                walker.defer_items("__args__", arguments)?;
                walker
                    .descend_named(object.value().id(), vec![("_orig_mod".to_owned(), Node::Value(inner))])?;
            }
            ("torch.nn.parameter", "UninitializedParameter" | "UninitializedBuffer", _) => {
                bail!(Unsupported, "it belongs to a lazy layer that never ran, and has no shape and no data")
            }
            _ => {
                if let Some(rebuilt) = self.rebuild(walker, |rebuild| rebuild.call(call))? {
                    return rebuilt.list(walker, object).map(|()| true);
                }
                return quantized_module::note_call(walker, call).map(|()| false);
            }
        }
        Ok(true)
    }

    fn visit_value<'p>(&self, walker: &mut Walker<'_, 'p>, value: Value<'p>) -> Result<bool> {
        match value.kind() {
            Kind::Dict(dict) => module::visit_loose_attributes(walker, value.id(), dict),
            Kind::Persistent(_) => match self.rebuild(walker, |rebuild| rebuild.bare_storage(value))? {
                Some(view) => walker.builder.add_tensor(view).map(|()| true),
                None => Ok(false),
            },
            _ => Ok(false),
        }
    }

    fn slot<'p>(
        &self,
        walker: &mut Walker<'_, 'p>,
        growth: &mut Growth<'p>,
        value: Value<'p>,
    ) -> Result<Option<Slot>> {
        self.rebuild(walker, |rebuild| rebuild.slot(growth, value))
    }

    fn name_attributes<'p>(
        &self,
        walker: &mut Walker<'_, 'p>,
        class: &str,
        attributes: &[Pair<'p>],
    ) -> Result<Option<Vec<Child<'p>>>> {
        let scripted = self.storages.borrow_mut().scripted_state(class)?;
        let children = module::children(walker, attributes, scripted.as_deref())?;
        quantized_module::note_attributes(walker, class, attributes)?;
        Ok(Some(children))
    }
}
