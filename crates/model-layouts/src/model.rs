//! One class with its settings: the rows of the table, ready to be asked.

use crate::marks::Mark;
use crate::pattern::{Pattern, below, joined};
use crate::settings::Settings;
use crate::spelling::Spelling;
use crate::ties::{self, TieRule};
use crate::{Class, Fusion, Half, Member, ModelType, Role, Setting, Side, SizedAxis, Swap, Tie};

/// No published model nests deeper, and settings must not be able to ask for any number of parts.
const MOST_NESTED_PARTS: usize = 3;

/// The layout of one class under given settings.
///
/// Unless a method says otherwise, it takes the name of a tensor or of a layer in any spelling: an old file's,
/// the Hub's or the module's, with the base prefix or without.
#[derive(Clone, Debug)]
pub struct Model {
    class: Class,
    spelling: Spelling,
    fusions: Vec<Fusion>,
    ties: Vec<TieRule>,
    marks: Vec<(Mark, Vec<Pattern>)>,
    /// Models within this one, by their names, where the settings choose another type than the default.
    parts: Vec<(String, Model)>,
}

impl Model {
    /// `settings` gives the value at a path of `config.json`, such as `text_config.model_type`.
    pub fn new(class: Class, settings: impl Fn(&str) -> Option<Setting>) -> Self {
        Self::nested(class, &settings, String::new(), 0)
    }

    fn nested(class: Class, get: &dyn Fn(&str) -> Option<Setting>, path: String, depth: usize) -> Self {
        let settings = Settings { get, model_type: class.model_type(), path };
        let prefix = class.rows().find(|row| row.0 == "prefix").map_or("", |row| row.1);
        let spelling = Spelling::new(prefix, class.has_head());
        let mut model = Self { class, spelling, fusions: vec![], ties: vec![], marks: vec![], parts: vec![] };
        for (kind, rest) in class.rows() {
            let is_read = model.read(kind, rest, &settings).is_some();
            debug_assert!(is_read, "{}: {kind} {rest}", class.name());
        }
        for fusion in &model.fusions {
            model.spelling.add_members(fusion.names(Side::File));
        }
        for (_, rest) in class.rows().filter(|row| row.0 == "part" && depth < MOST_NESTED_PARTS) {
            model.replace_part(rest, &settings, depth);
        }
        model
    }

    fn read(&mut self, kind: &str, rest: &'static str, settings: &Settings<'_>) -> Option<()> {
        let (base, words) = (self.spelling.base(), rest.split(' ').collect::<Vec<_>>());
        match kind {
            "prefix" | "part" | "tying" | "default" => {}
            "fuse" => self.fusions.push(Fusion::read(rest, base, settings)?),
            "tie" => self.ties.extend(TieRule::read(&words, base, settings)?),
            _ => match Mark::read(kind, &words, settings) {
                Some((mark, names)) => {
                    self.marks.push((mark, names.iter().map(|name| Pattern::new(name, base)).collect()));
                }
                None => self.spelling.read(kind, &words)?,
            },
        }
        Some(())
    }

    /// The rows of a class describe the parts that it has by default. Another type there brings its own rows.
    fn replace_part(&mut self, row: &'static str, settings: &Settings<'_>, depth: usize) -> Option<()> {
        let [name, path, default_type, task] = row.split(' ').collect::<Vec<_>>()[..] else { return None };
        let chosen = settings.text(&joined(path, "model_type")).filter(|chosen| chosen != default_type)?;
        let of_type = |name: &str| {
            let model_type = ModelType::named(name)?;
            let class =
                model_type.class_for(task).or_else(|| model_type.classes().find(|its| !its.has_head()))?;
            Some(Self::nested(class, settings.get, settings.path_of(path), depth + 1))
        };
        let name = Pattern::new(name, self.spelling.base()).text().to_owned();
        if let Some(default) = of_type(default_type) {
            if default.spelling.renames() {
                self.spelling.forget_within(&name);
            }
            if !default.fusions.is_empty() {
                self.fusions.retain(|fusion| !fusion.is_within(&name));
            }
        }
        let part = of_type(&chosen)?;
        self.fusions.extend(part.fusions.iter().map(|fusion| fusion.under(&name)));
        self.ties.retain(|tie| !tie.is_within(&name));
        self.ties.extend(part.ties.iter().map(|tie| tie.under(&name)));
        self.parts.push((name, part));
        Some(())
    }

    /// Settles, by all names of a checkpoint, what one name cannot tell: whether it was saved without its
    /// head, and which spelling it has where two give one name to different tensors.
    #[must_use]
    pub fn fitted_to<'n>(mut self, names: impl Iterator<Item = &'n str> + Clone) -> Self {
        self.spelling.fit(names.clone());
        if !self.parts.is_empty() {
            let names: Vec<_> = names.map(|name| self.spelling.in_module(name)).collect();
            for (parent, part) in &mut self.parts {
                part.spelling.fit(names.iter().filter_map(|name| below(name, parent)));
            }
        }
        self
    }

    /// Its class.
    pub fn class(&self) -> Class {
        self.class
    }

    /// Where the classes with a head hold this base model, such as `bert`.
    pub fn base_prefix(&self) -> &'static str {
        self.spelling.prefix
    }

    fn part_with<'n>(&self, name: &'n str) -> Option<(&str, &Self, &'n str)> {
        self.parts.iter().find_map(|(parent, part)| Some((&**parent, part, below(name, parent)?)))
    }

    fn within_part(&self, name: String, respell: fn(&Self, &str) -> String) -> String {
        self.part_with(&name).map(|(parent, part, rest)| joined(parent, &respell(part, rest))).unwrap_or(name)
    }

    /// The module's spelling. A file's [`Member`] of a fusion is not in the module, but gets one name here too.
    pub fn module_name(&self, name: &str) -> String {
        self.within_part(self.spelling.in_module(name), Self::module_name)
    }

    /// The spelling that `save_pretrained` writes for a new model.
    pub fn hub_name(&self, name: &str) -> String {
        self.saved_name(&self.module_name(name))
    }

    /// As [`hub_name`](Self::hub_name), for a name that is known to be in the module's spelling.
    pub fn saved_name(&self, name: &str) -> String {
        self.spelling.saved(&self.within_part(name.to_owned(), Self::saved_name))
    }

    /// As [`hub_name`](Self::hub_name), but a name that some file spells so stays as it is.
    pub fn file_name(&self, name: &str) -> String {
        self.spelling.in_file(name, |name| self.within_part(name, Self::file_name))
    }

    /// Whether the module has the layer that this name starts with.
    pub fn has_place_for(&self, name: &str) -> bool {
        self.spelling.has_root(&self.spelling.in_module(name))
    }

    /// Whether this class adds it to its base model.
    pub fn is_outside_base(&self, name: &str) -> bool {
        let name = self.spelling.in_module(name);
        let name = self.member(Side::File, &name).map_or(name, |member| member.sibling(Side::Module, 0, 0));
        self.class.has_head() && self.spelling.has_root(&name) && below(&name, self.base_prefix()).is_none()
    }

    /// The first keys of the layers that this class adds to its base model.
    pub fn head_layers(&self) -> impl Iterator<Item = &str> {
        self.spelling
            .roots()
            .filter(|root| self.class.has_head() && !root.contains('.') && *root != self.base_prefix())
    }

    /// The fusion that has this tensor on `side`. `module_name` must be in the module's spelling.
    pub fn member(&self, side: Side, module_name: &str) -> Option<Member<'_>> {
        self.fusions.iter().find_map(|fusion| fusion.member(side, module_name))
    }

    /// The ties that hold any of these names, which must be in the module's spelling.
    ///
    /// Where a file stores two names of a tie with different values, transformers leaves them apart.
    pub fn ties<'n>(&self, module_names: impl Iterator<Item = &'n str> + Clone) -> Vec<Tie> {
        ties::among(&self.ties, module_names)
    }

    fn find<T>(&self, name: &str, pick: &dyn Fn(&Mark) -> Option<T>) -> Option<T> {
        if self.parts.is_empty() && !self.marks.iter().any(|(mark, _)| pick(mark).is_some()) {
            return None;
        }
        let name = self.spelling.in_module(name);
        if let Some((_, part, rest)) = self.part_with(&name) {
            return part.find(rest, pick);
        }
        self.marks.iter().find_map(|(mark, patterns)| pick(mark).filter(|_| mark.is_on(patterns, &name)))
    }

    fn has(&self, name: &str, wanted: &Mark) -> bool {
        self.find(name, &|mark| (mark == wanted).then_some(())).is_some()
    }

    /// What the layer is for. `None` for plain linear layers, convolutions and the like.
    pub fn role(&self, name: &str) -> Option<Role> {
        self.find(name, &|mark| if let Mark::Role(role) = mark { Some(*role) } else { None })
    }

    /// Whether the layer's weight is `[inputs, outputs]`, as in GPT-2's `Conv1D`.
    pub fn is_transposed(&self, name: &str) -> bool {
        self.has(name, &Mark::Transposed)
    }

    /// Whether the tensor is `float32` in a model that is loaded as `half`.
    pub fn stays_in_float32(&self, tensor: &str, half: Half) -> bool {
        let fused = || Some(self.member(Side::File, &self.module_name(tensor))?.sibling(Side::Module, 0, 0));
        let mark = Mark::Float32(half);
        self.has(tensor, &mark)
            || !self.fusions.is_empty() && fused().is_some_and(|name| self.has(&name, &mark))
    }

    /// Whether files are known to hold this tensor although the model does not load it.
    pub fn is_ignored(&self, tensor: &str) -> bool {
        self.has(tensor, &Mark::Ignored)
    }

    /// The tensor's axis that is as long as a vocabulary.
    pub fn vocabulary_axis(&self, tensor: &str) -> Option<SizedAxis> {
        self.find(tensor, &|mark| if let Mark::Vocabulary(axis) = mark { Some(axis.clone()) } else { None })
    }

    /// The tensor's axis that has an index for each label.
    pub fn label_axis(&self, tensor: &str) -> Option<usize> {
        self.find(tensor, &|mark| if let Mark::Labels(axis) = mark { Some(*axis) } else { None })
    }

    /// How to tell whether a file has the last two axes of this tensor swapped, if some do.
    pub fn swap(&self, tensor: &str) -> Option<Swap> {
        self.find(tensor, &|mark| if let Mark::Swapped(swap) = mark { Some(*swap) } else { None })
    }
}
