//! A model file: the names and shapes of the parameters, and what the optimizer does not hold.

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::catalog::{Array, Builder, Catalog, Map, Value};
use crate::error::{bail, error};
use crate::formats::ranks::{in_rank, require_same, require_same_names};
use crate::view::{Dims, View};
use crate::{DType, Result};

pub(super) type Parameters = IndexMap<String, View, RandomState>;

#[derive(Clone)]
pub(super) struct Parameter {
    pub(super) name: String,
    pub(super) shape: Dims,
    pub(super) len: usize,
}

impl Parameter {
    fn new(name: &str, shape: &Value) -> Result<Self> {
        let parsed = || {
            let shape: Dims = sizes(shape)?;
            let len = shape.iter().try_fold(1, |len: usize, &size| len.checked_mul(size))?;
            Some(Self { name: name.to_owned(), shape, len })
        };
        parsed().ok_or_else(|| error!(Malformed, "the shape of parameter {name:?} is not a shape"))
    }
}

pub(super) fn sizes(list: &Value) -> Option<Dims> {
    list.as_list()?.iter().map(|size| usize::try_from(size.as_i64()?).ok()).collect()
}

/// 0 for a run without ZeRO.
pub(super) fn stage(metadata: &Map<Value>) -> i64 {
    metadata.get("ds_config.zero_optimization.stage").and_then(Value::as_i64).unwrap_or(0)
}

pub(super) struct ModelFile {
    file: Catalog,
    /// What each of the optimizer's flat tensors holds, in the order of the data.
    pub(super) groups: Vec<Vec<Parameter>>,
    pub(super) frozen: Vec<Parameter>,
}

impl ModelFile {
    pub(super) fn new(file: Catalog) -> Result<Self> {
        let (mut groups, mut frozen) = (Vec::<Vec<_>>::new(), Vec::new());
        for (key, value) in &file.notes.metadata {
            if let Some(name) = key.strip_prefix("frozen_param_shapes.") {
                frozen.push(Parameter::new(name, value)?);
            } else if let Some(rest) = key.strip_prefix("param_shapes.") {
                let numbered = rest
                    .split_once('.')
                    .and_then(|(group, name)| Some((usize::from(group.parse::<u16>().ok()?), name)));
                let Some((group, name)) = numbered else {
                    bail!(Unsupported, "param_shapes is not a list of groups")
                };
                // An empty group leaves no entry.
                groups.resize_with(groups.len().max(group + 1), Vec::new);
                groups[group].push(Parameter::new(name, value)?);
            }
        }
        Ok(Self { file, groups, frozen })
    }

    /// Then `module` is the model.
    pub(super) fn is_without_zero(&self) -> bool {
        self.groups.is_empty() && stage(&self.file.notes.metadata) == 0
    }

    /// The piece of each frozen parameter that this file of `rank` holds at stage 3.
    pub(super) fn fragments(&self, rank: usize, first: &Self) -> Result<Vec<View>> {
        let [its, firsts] =
            [self, first].map(|model| model.file.notes.metadata.get("global_steps").and_then(Value::as_i64));
        require_same(rank, "global_steps", its, firsts)?;
        let [its, firsts] = [self, first].map(|model| model.frozen.iter().map(|parameter| &*parameter.name));
        require_same_names(rank, its, firsts)?;
        let fragment = |Parameter { name, .. }: &Parameter| {
            let view = self.file.view(&format!("frozen_param_fragments.{name}"));
            let view =
                view.ok_or_else(|| error!(Malformed, "its piece of the frozen {name:?} is missing"))?;
            view.reshape(&[view.len()])
        };
        first.frozen.iter().map(fragment).collect::<Result<_>>().map_err(in_rank(rank))
    }

    /// Lists the model in the order of its state dict. What is not among `parameters` comes from this file.
    pub(super) fn list(&self, builder: &mut Builder, parameters: Parameters) -> Result<()> {
        let metadata = &self.file.notes.metadata;
        let buffers = metadata.get("buffer_names").and_then(Value::as_list).unwrap_or_default();
        let buffers: HashSet<_> = buffers.iter().filter_map(Value::as_str).collect();
        let has_placeholders = stage(metadata) == 3;

        // `None` stands for a parameter of which only the name is known.
        let mut model = IndexMap::<&str, Option<Array>, RandomState>::default();
        for (name, array) in
            self.file.arrays().filter_map(|(name, array)| Some((name.strip_prefix("module.")?, array)))
        {
            let view = &array.view;
            let array = match buffers.contains(name) {
                true if view.dtype().is_float() && !self.is_without_zero() => {
                    Some(view.cast(DType::Float32)?.into())
                }
                false if has_placeholders && view.shape() == [0] => None,
                _ => Some(array.clone()),
            };
            model.insert(name, array);
        }
        for Parameter { name, shape, .. } in
            self.frozen.iter().filter(|frozen| !parameters.contains_key(&frozen.name))
        {
            let whole = self
                .file
                .view(&format!("frozen_param_fragments.{name}"))
                .filter(|view| view.shape() == &**shape);
            let whole = whole
                .ok_or_else(|| error!(Malformed, "the frozen {name:?} is not there in shape {shape:?}"))?;
            model.insert(name, Some(whole.clone().into()));
        }
        model.extend(parameters.iter().map(|(name, view)| (&**name, Some(view.clone().into()))));
        for (key, first) in metadata {
            if let (Some(second), Some(first)) = (key.strip_prefix("shared_params."), first.as_str())
                && let Some(array) = model.get(first).cloned()
            {
                model.insert(second, array);
            }
        }
        for (name, array) in model {
            builder.under(name, |builder| match array {
                Some(array) => builder.add_tensor(array),
                None => builder.skip("the checkpoint has only an empty placeholder for this parameter"),
            })?;
        }
        builder.add_notes(&self.file.notes, |name| name.strip_prefix("module."))
    }
}
