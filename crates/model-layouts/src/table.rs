//! Finds a model type in the table, and reads only its block.

use std::cmp::Ordering;

/// Blocks in the order of their model types, with an empty line before each. The README explains the rows.
const TABLE: &str = include_str!("../tables/transformers.txt");
const BLOCK_START: &str = "\n\ntype ";

/// A `model_type` of `config.json`, such as `mixtral`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModelType {
    name: &'static str,
    rows: &'static str,
}

/// A class of one model type, as `architectures` names it in `config.json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class {
    model_type: ModelType,
    name: &'static str,
    tasks: &'static str,
    has_head: bool,
}

/// The first word of a row, and the rest.
pub(crate) type Row = (&'static str, &'static str);

pub(crate) fn first_word(text: &'static str) -> Row {
    text.split_once(' ').unwrap_or((text, ""))
}

impl ModelType {
    /// The one with this name, if the table has it.
    pub fn named(name: &str) -> Option<Self> {
        let (mut low, mut high) = (0, TABLE.len());
        while low < high {
            let middle = low.midpoint(high);
            let Some((_, next)) = TABLE[middle..].split_once(BLOCK_START) else {
                high = middle;
                continue;
            };
            match next.lines().next()?.cmp(name) {
                Ordering::Equal => return Some(Self::starting(next)),
                Ordering::Less => low = TABLE.len() - next.len(),
                Ordering::Greater => high = middle,
            }
        }
        None
    }

    /// All that the table has, by name.
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.split(BLOCK_START).skip(1).map(Self::starting)
    }

    fn starting(text: &'static str) -> Self {
        let block = text.split_once(BLOCK_START).map_or(text, |(block, _)| block);
        let (name, rows) = block.split_once('\n').unwrap_or((block, ""));
        Self { name, rows }
    }

    /// Its name.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// Its classes, with a head and without.
    pub fn classes(self) -> impl Iterator<Item = Class> {
        self.rows().filter(|(kind, _)| matches!(*kind, "class" | "bare")).map(move |(kind, rest)| {
            let (name, tasks) = first_word(rest);
            Class { model_type: self, name, tasks, has_head: kind == "class" }
        })
    }

    /// The class with this name.
    pub fn class(self, name: &str) -> Option<Class> {
        self.classes().find(|class| class.name == name)
    }

    /// The class for one of the [`tasks`](Class::tasks).
    pub fn class_for(self, task: &str) -> Option<Class> {
        self.classes().find(|class| class.tasks().any(|its| its == task))
    }

    pub(crate) fn rows(self) -> impl Iterator<Item = Row> {
        self.rows.lines().map(|line| first_word(line.trim_start()))
    }
}

impl Class {
    /// Its name, such as `MixtralForCausalLM`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The model type that it belongs to.
    pub fn model_type(self) -> ModelType {
        self.model_type
    }

    /// The auto classes that choose it: `base` for `AutoModel`, `causal-lm` for `AutoModelForCausalLM`, and so on.
    pub fn tasks(self) -> impl Iterator<Item = &'static str> {
        self.tasks.split_whitespace()
    }

    /// Whether it holds its base model under a prefix.
    pub fn has_head(self) -> bool {
        self.has_head
    }

    /// The rows that hold for this class.
    pub(crate) fn rows(self) -> impl Iterator<Item = Row> {
        let mut applies = true;
        self.model_type.rows().filter(move |&(kind, rest)| {
            if kind == "for" {
                applies = rest.split(' ').any(|name| name == self.name);
            }
            applies && !matches!(kind, "for" | "class" | "bare")
        })
    }
}
