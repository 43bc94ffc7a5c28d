//! What the tables say of the model, or of the pipeline, that a catalog holds.

use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use model_layouts::{Class, Half, Model, ModelType, Role, Setting, SizedAxis, Tie};
use serde_json::Value;

use crate::catalog::{Catalog, Config, Table};
use crate::context::Context;
use crate::hub::{CONFIG, keys};
use crate::{DType, Result};

/// A model of a type that the tables lack most likely ties as this one does.
const COMMONEST: (&str, &str) = ("llama", "LlamaForCausalLM");

/// So many names from each end of a model are enough to tell its class.
const TELLING_NAMES: usize = 200;

/// Answers for the name of a tensor or of a layer in any spelling. Where the tables lack the model's type, or
/// there are no settings, names stay and nothing is special.
#[derive(Clone)]
pub(crate) struct Architecture {
    table: Arc<Table>,
    settings: Arc<Value>,
    whole: Option<Arc<Model>>,
    /// Of a pipeline, by the first key of their tensors' names.
    components: Arc<HashMap<String, Model>>,
}

fn model(class: Class, settings: &Value) -> Model {
    Model::new(class, |path| match path.split('.').fold(settings, |value, key| &value[key]) {
        Value::Bool(flag) => Some(Setting::Flag(*flag)),
        Value::Number(number) => number.as_u64()?.try_into().ok().map(Setting::Number),
        Value::String(text) => Some(Setting::Text(text.clone())),
        Value::Object(_) => Some(Setting::Group),
        Value::Null | Value::Array(_) => None,
    })
}

fn described_by<'n>(
    settings: &Value,
    names: impl DoubleEndedIterator<Item = &'n str> + Clone,
) -> Option<Model> {
    let model_type = ModelType::named(settings[keys::MODEL_TYPE].as_str()?)?;
    let named = settings[keys::ARCHITECTURES][0].as_str().and_then(|name| model_type.class(name));
    let misfits = |class: &Class| {
        let model = model(*class, settings);
        let some = names.clone().take(TELLING_NAMES).chain(names.clone().rev().take(TELLING_NAMES));
        let is_prefixed = |name: &str| name.split('.').next() == Some(model.base_prefix());
        let moves = some.clone().filter(|name| is_prefixed(name) != is_prefixed(&model.module_name(name)));
        (some.clone().filter(|name| !model.has_place_for(name)).count(), moves.count())
    };
    let class = named.or_else(|| model_type.classes().min_by_key(misfits))?;
    Some(model(class, settings).fitted_to(names))
}

fn names(table: &Table) -> impl DoubleEndedIterator<Item = &str> + Clone {
    (0..table.entries.len() as u32).map(|position| table.name(position))
}

impl Architecture {
    /// Fails only if the bytes of the settings cannot be had.
    pub(crate) fn of(catalog: &Catalog) -> Result<Self> {
        let read = |name: &str| -> Result<Value> {
            let config = catalog.notes.files.get(name).map(|file| Config::read(name, file)).transpose()?;
            Ok(config.and_then(|config| config.require().ok().cloned()).unwrap_or_default())
        };
        let whole = Self::with_settings(catalog, read(CONFIG)?);
        let component_of = |(name, _)| str::strip_suffix(name, CONFIG)?.strip_suffix('.');
        let mut within: HashMap<_, _> =
            catalog.notes.files.iter().filter_map(component_of).map(|name| (name, Vec::new())).collect();
        if whole.is_known() || within.is_empty() {
            return Ok(whole);
        }
        for (component, rest) in names(&catalog.table).filter_map(|name| name.split_once('.')) {
            within.get_mut(component).into_iter().for_each(|names| names.push(rest));
        }
        let mut components = HashMap::default();
        for (component, names) in within.into_iter().filter(|(_, names)| !names.is_empty()) {
            let model = described_by(&read(&format!("{component}.{CONFIG}"))?, names.into_iter());
            components.extend(model.map(|model| (component.to_owned(), model)));
        }
        Ok(Self { components: Arc::new(components), ..whole })
    }

    pub(crate) fn with_settings(catalog: &Catalog, settings: Value) -> Self {
        let whole = described_by(&settings, names(&catalog.table)).map(Arc::new);
        Self { table: catalog.table.clone(), settings: Arc::new(settings), whole, components: Arc::default() }
    }

    /// The same model under another head. `None` if its type has no such class.
    pub(crate) fn with_class(&self, class: &str) -> Option<Self> {
        let class = self.whole.as_ref()?.class().model_type().class(class)?;
        let whole = model(class, &self.settings).fitted_to(names(&self.table));
        Some(Self { whole: Some(Arc::new(whole)), ..self.clone() })
    }

    pub(super) fn context(&self) -> &Arc<Context> {
        &self.table.context
    }

    pub(crate) fn is_known(&self) -> bool {
        self.whole.is_some() || !self.components.is_empty()
    }

    pub(crate) fn model_type(&self) -> Option<&str> {
        self.settings[keys::MODEL_TYPE].as_str()
    }

    pub(crate) fn class(&self) -> Option<&'static str> {
        Some(self.whole.as_ref()?.class().name())
    }

    /// Each class of its type with each of its tasks, or with an empty one.
    pub(crate) fn classes(&self) -> Vec<(&'static str, &'static str)> {
        let classes = self.whole.iter().flat_map(|model| model.class().model_type().classes());
        let with_tasks = |class: Class| {
            let none = class.tasks().next().is_none().then_some("");
            class.tasks().chain(none).map(move |task| (class.name(), task))
        };
        classes.flat_map(with_tasks).collect()
    }

    /// `task` is the name of an auto class, such as `sequence-classification`.
    pub(crate) fn class_for(&self, task: &str) -> Option<&'static str> {
        Some(self.whole.as_ref()?.class().model_type().class_for(task)?.name())
    }

    pub(crate) fn head_layers(&self) -> impl Iterator<Item = &str> {
        self.whole.iter().flat_map(|model| model.head_layers())
    }

    pub(crate) fn base_prefix(&self) -> Option<&'static str> {
        Some(self.whole.as_ref()?.base_prefix()).filter(|prefix| !prefix.is_empty())
    }

    /// The model that holds `name`, what stands before its own names, and the rest of `name`.
    pub(super) fn holder<'n>(&self, name: &'n str) -> Option<(&Model, &'n str, &'n str)> {
        if let Some(whole) = &self.whole {
            return Some((whole, "", name));
        }
        let (component, rest) = name.split_once('.')?;
        Some((self.components.get(component)?, &name[..=component.len()], rest))
    }

    fn ask<T>(&self, name: &str, question: impl FnOnce(&Model, &str) -> Option<T>) -> Option<T> {
        self.holder(name).and_then(|(model, _, rest)| question(model, rest))
    }

    fn holds(&self, name: &str, question: impl FnOnce(&Model, &str) -> bool) -> bool {
        self.holder(name).is_some_and(|(model, _, rest)| question(model, rest))
    }

    pub(super) fn respelled(&self, name: &str, respell: fn(&Model, &str) -> String) -> String {
        match self.holder(name) {
            Some((model, "", rest)) => respell(model, rest),
            Some((model, front, rest)) => [front, &respell(model, rest)].concat(),
            None => name.to_owned(),
        }
    }

    /// A single expert or a fused layer of a file is not in the module, but has one name in all spellings too.
    pub(crate) fn module_name(&self, name: &str) -> String {
        self.respelled(name, Model::module_name)
    }

    pub(crate) fn hub_name(&self, name: &str) -> String {
        self.respelled(name, Model::hub_name)
    }

    /// Whether the weight is `[inputs, outputs]`, or a stack of such.
    pub(crate) fn is_transposed(&self, name: &str) -> bool {
        self.holds(name, Model::is_transposed)
    }

    /// transformers knows only the types of 16 bits. What either would harm, a narrower one would too.
    pub(crate) fn stays_in_float32(&self, tensor: &str, narrower: DType) -> bool {
        let halves: &[Half] = match narrower {
            DType::Float16 => &[Half::Float16],
            DType::BFloat16 => &[Half::BFloat16],
            _ if narrower.size() < 2 => &[Half::Float16, Half::BFloat16],
            _ => &[],
        };
        self.holds(tensor, |model, name| halves.iter().any(|&half| model.stays_in_float32(name, half)))
    }

    pub(crate) fn role(&self, name: &str) -> Option<Role> {
        self.ask(name, Model::role)
    }

    pub(crate) fn is_ignored(&self, tensor: &str) -> bool {
        self.holds(tensor, Model::is_ignored)
    }

    pub(crate) fn vocabulary_axis(&self, tensor: &str) -> Option<SizedAxis> {
        self.ask(tensor, Model::vocabulary_axis)
    }

    pub(crate) fn label_axis(&self, tensor: &str) -> Option<usize> {
        self.ask(tensor, Model::label_axis)
    }

    pub(crate) fn is_outside_base(&self, name: &str) -> bool {
        self.holds(name, Model::is_outside_base)
    }

    /// The ties that the settings ask for and that hold any of these names, in the module's spelling.
    pub(crate) fn ties<'n>(&self, module_names: impl Iterator<Item = &'n str> + Clone) -> Vec<Tie> {
        if let Some(whole) = &self.whole {
            return whole.ties(module_names);
        }
        if self.components.is_empty() {
            let class = ModelType::named(COMMONEST.0).and_then(|its| its.class(COMMONEST.1));
            let tying = |class| Model::new(class, |path| (path == keys::TIES).then_some(Setting::Flag(true)));
            let mut ties = class.map_or_else(Vec::new, |class| tying(class).ties(module_names.clone()));
            // transformers 4 ties by default and then leaves the setting out, so only a missing head shows the tie.
            let is_stored = |name: &String| module_names.clone().any(|stored| stored == name);
            let is_implied = |tie: &Tie| self.model_type().is_some() && !tie.names.iter().all(is_stored);
            ties.retain(|tie| self.settings[keys::TIES].as_bool().unwrap_or_else(|| is_implied(tie)));
            return ties;
        }
        let mut within = IndexMap::<_, (&Model, Vec<_>), RandomState>::default();
        for (model, front, rest) in module_names.filter_map(|name| self.holder(name)) {
            within.entry(front).or_insert((model, Vec::new())).1.push(rest);
        }
        let mut ties = Vec::new();
        for (front, (model, names)) in within {
            for mut tie in model.ties(names.into_iter()) {
                tie.names.iter_mut().for_each(|name| name.insert_str(0, front));
                ties.push(tie);
            }
        }
        ties
    }

    /// The groups among these names that the settings tie. The first of each is the one that transformers saves.
    pub(crate) fn stored_ties<'n>(&self, names: impl Iterator<Item = &'n str>) -> Vec<Vec<String>> {
        let stored: IndexMap<_, _, RandomState> = names.map(|name| (self.module_name(name), name)).collect();
        let as_stored = |tie: Tie| -> Vec<_> {
            tie.names.iter().filter_map(|name| stored.get(name)).map(|&name| name.to_owned()).collect()
        };
        let ties = self.ties(stored.keys().map(String::as_str));
        ties.into_iter().map(as_stored).filter(|names| names.len() > 1).collect()
    }
}
