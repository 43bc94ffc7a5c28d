//! Tensors that the module holds in other shapes than the file does.

use crate::pattern::{Numbers, Pattern, below};
use crate::settings::Settings;

/// One end of a [`Fusion`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// As `save_pretrained` writes it.
    File,
    /// As `state_dict()` gives it.
    Module,
}

/// One step from the file's tensors to the module's. Each can be undone, so the way back is the same steps
/// in reverse.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Gives each tensor a first axis of length 1.
    Lift,
    /// Concatenates the tensors that have the same number along this axis.
    Join(usize),
    /// Concatenates the tensors of all numbers along the first axis. There are so many, if the settings say.
    /// After `Lift`, the way back makes one for each index.
    Chain(Option<usize>),
    /// Swaps two axes.
    Transpose(usize, usize),
    /// Puts the even indices of this axis before the odd ones.
    Unweave(usize),
    /// Cuts the one tensor along this axis.
    Cut(usize, Vec<Length>),
    /// For each tensor that has a number of heads here, unweaves the rows within each head.
    Rotary(Vec<Option<usize>>),
    /// Keeps the first rows. The way back pads with zeros.
    Trim {
        /// The rows of the module's tensor.
        kept: usize,
        /// The rows of the file's.
        stored: usize,
    },
}

/// The length of one part of a [`Step::Cut`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// So many shares of the whole. If another part is the `Rest`, so many indices.
    Shares(usize),
    /// What the others leave.
    Rest,
}

/// Some tensors of a file that become some of the module, in each layer that has them.
#[derive(Clone, Debug)]
pub struct Fusion {
    file: Vec<Pattern>,
    module: Vec<Pattern>,
    steps: Option<Vec<Step>>,
}

/// The place of one tensor in a [`Fusion`].
#[derive(Clone, Debug)]
pub struct Member<'m> {
    fusion: &'m Fusion,
    position: usize,
    numbers: Numbers,
}

/// Older files swap the last two axes of some stacks, under the same name. Only the shape tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Swap {
    /// An axis of the module's tensor: 1 or 2.
    pub axis: usize,
    /// Its length there.
    pub length: usize,
}

fn step(text: &str, parts: usize, settings: &Settings<'_>) -> Option<Step> {
    let length = |word: &&str| match *word {
        "rest" => Some(Length::Rest),
        factors => settings.product(factors).map(Length::Shares),
    };
    let heads = |word: &&str| if *word == "-" { Some(None) } else { settings.number(word).map(Some) };
    Some(match text.split(' ').collect::<Vec<_>>()[..] {
        ["lift"] => Step::Lift,
        ["join", axis] => Step::Join(axis.parse().ok()?),
        ["chain"] => Step::Chain(None),
        ["chain?", count] => Step::Chain(settings.number(count)),
        ["chain", count] => Step::Chain(Some(settings.number(count)?)),
        ["transpose", first, second] => Step::Transpose(first.parse().ok()?, second.parse().ok()?),
        ["unweave", axis] => Step::Unweave(axis.parse().ok()?),
        ["trim", kept, stored] => {
            Step::Trim { kept: settings.number(kept)?, stored: settings.number(stored)? }
        }
        ["cut", axis] => Step::Cut(axis.parse().ok()?, vec![Length::Shares(1); parts]),
        ["cut", axis, ref lengths @ ..] => {
            Step::Cut(axis.parse().ok()?, lengths.iter().map(length).collect::<Option<_>>()?)
        }
        ["rotary", ref each @ ..] => Step::Rotary(each.iter().map(heads).collect::<Option<_>>()?),
        _ => return None,
    })
}

impl Fusion {
    /// Reads `PARENT: FILE... = MODULE... : STEP, STEP`.
    pub(crate) fn read(row: &str, base: &str, settings: &Settings<'_>) -> Option<Self> {
        let (parent, rest) = row.split_once(": ")?;
        let (names, steps) = rest.split_once(" : ")?;
        let (file, module) = names.split_once(" = ")?;
        let parent = Pattern::new(parent, base);
        let patterns = |names: &str| -> Vec<_> {
            names.split(' ').map(|name| Pattern::new(name, base).under(parent.text())).collect()
        };
        let (file, module) = (patterns(file), patterns(module));
        let steps = steps.split(", ").map(|text| step(text, module.len(), settings)).collect();
        Some(Self { file, module, steps })
    }

    pub(crate) fn under(&self, parent: &str) -> Self {
        let moved = |names: &[Pattern]| names.iter().map(|name| name.under(parent)).collect();
        Self { file: moved(&self.file), module: moved(&self.module), steps: self.steps.clone() }
    }

    pub(crate) fn is_within(&self, layer: &str) -> bool {
        self.module.iter().all(|name| below(name.text(), layer).is_some())
    }

    pub(crate) fn names(&self, side: Side) -> &[Pattern] {
        if side == Side::File { &self.file } else { &self.module }
    }

    pub(crate) fn member(&self, side: Side, name: &str) -> Option<Member<'_>> {
        self.names(side).iter().enumerate().find_map(|(position, pattern)| {
            Some(Member { fusion: self, position, numbers: pattern.numbers_of(name)? })
        })
    }

    /// How many tensors it has on one side. A file has so many for each number, if they are numbered.
    pub fn parts(&self, side: Side) -> usize {
        self.names(side).len()
    }

    /// `None` if transformers does something here that these steps cannot express.
    pub fn steps(&self) -> Option<&[Step]> {
        self.steps.as_deref()
    }
}

impl<'m> Member<'m> {
    /// The fusion that the tensor belongs to.
    pub fn fusion(&self) -> &'m Fusion {
        self.fusion
    }

    /// Which of the [`parts`](Fusion::parts) of its side it is.
    pub fn position(&self) -> usize {
        self.position
    }

    /// Its number, such as that of its expert. 0 where there is none.
    pub fn number(&self) -> usize {
        self.numbers.counted.unwrap_or(0) as usize
    }

    /// The name of another member in the same layer, in the module's spelling.
    ///
    /// # Panics
    ///
    /// If that side has no such position.
    pub fn sibling(&self, side: Side, position: usize, number: usize) -> String {
        let numbers = Numbers { layers: self.numbers.layers.clone(), counted: u32::try_from(number).ok() };
        self.fusion.names(side)[position].filled(&numbers)
    }
}
