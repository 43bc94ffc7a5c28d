//! From a file's layout to the module's, and back to the very names of that file.

use std::collections::BTreeMap;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use model_layouts::{Member, Side, Step, Tie};

use super::rounding::{arranged, views};
use super::{Architecture, Arrays, is_same, steps};
use crate::catalog::Array;
use crate::error::{bail, error};
use crate::{Error, Result};

/// A model as its module holds it, and the way back.
pub(crate) struct ModuleLayout {
    /// Tied tensors are here under each of their names.
    pub(crate) arrays: Arrays,
    /// By the settings. Tensors that a file stores apart are tied only if their values are equal.
    pub(crate) ties: Vec<Tie>,
    architecture: Architecture,
    stored: Arrays,
    moves: Vec<Move>,
    /// Each name that the file leaves out, and the one that it took its tensor from.
    left_out: HashMap<String, String>,
    /// Why the first fusion that could not be made was left as it is stored.
    fault: Option<Error>,
}

/// Some stored tensors, and what they became.
struct Move {
    /// Positions among the stored tensors, as a [`steps::Grid`].
    stored: Vec<Vec<usize>>,
    module: Vec<(String, Array)>,
    steps: Vec<Step>,
}

/// The stored tensors of one fusion in one layer, by number and position.
struct Gathered<'a> {
    /// What stands before the model's own names.
    front: &'a str,
    member: Member<'a>,
    places: BTreeMap<(usize, usize), usize>,
}

pub(super) fn about(name: &str) -> impl Fn(Error) -> Error {
    move |error| error.at(format_args!("{name:?}"))
}

pub(super) fn quantized(name: &str) -> Error {
    error!(Unsupported, "{name:?} must be stacked, cut or reordered, but is quantized; dequantize it first")
}

pub(super) fn unknown(name: &str) -> Error {
    error!(Unsupported, "transformers converts {name:?} in a way that is not supported")
}

fn name_at(stored: &Arrays, position: usize) -> &str {
    stored.get_index(position).map_or("", |(name, _)| name)
}

fn renaming(position: usize, name: String, array: &Array) -> Move {
    Move { stored: vec![vec![position]], module: vec![(name, array.clone())], steps: Vec::new() }
}

fn arrays_at<'a>(places: &[Vec<usize>], stored: &'a Arrays) -> Vec<Vec<&'a Array>> {
    places.iter().map(|row| row.iter().map(|&at| &stored[at]).collect()).collect()
}

impl Gathered<'_> {
    /// What its names have before their number, such as `layers.0.experts.`.
    fn list(&self) -> String {
        let [first, second] = [0, 1].map(|number| self.member.sibling(Side::File, 0, number));
        let shared = first.chars().zip(second.chars()).take_while(|(a, b)| a == b).map(|(letter, _)| letter);
        self.front.chars().chain(shared).collect()
    }

    /// `last` is the highest number in its [`list`](Self::list).
    fn fused(&self, last: usize, stored: &Arrays, architecture: &Architecture) -> Result<Move> {
        let (fusion, name_of) = (self.member.fusion(), |at: usize| name_at(stored, at));
        let sibling =
            |side, position, number| [self.front, &self.member.sibling(side, position, number)].concat();
        let all: Vec<_> = self.places.values().copied().collect();
        let steps = fusion.steps().ok_or_else(|| unknown(name_of(all[0])))?;
        if let Some(&at) = all.iter().find(|&&at| !steps::is_plain(&stored[at])) {
            return Err(quantized(name_of(at)));
        }
        let (width, whole) = (fusion.parts(Side::File), sibling(Side::Module, 0, 0));
        let count = |step: &Step| if let Step::Chain(count) = step { *count } else { None };
        let stated = steps.iter().find_map(count).filter(|_| steps.contains(&Step::Lift));
        let last = last.max(stated.unwrap_or(0).saturating_sub(1));
        let mut wanted = (0..=last).flat_map(|number| (0..width).map(move |position| (number, position)));
        if let Some((number, position)) = wanted.find(|place| !self.places.contains_key(place)) {
            let missing = architecture.hub_name(&sibling(Side::File, position, number));
            bail!(NotFound, "{missing:?} is missing, which is a part of {whole:?}");
        }
        let places: Vec<_> = all.chunks(width).map(<[_]>::to_vec).collect();
        let made =
            arranged(&arrays_at(&places, stored), |grid| steps::apply(steps, grid)).map_err(about(&whole))?;
        let module =
            made.into_iter().flatten().enumerate().map(|(at, array)| (sibling(Side::Module, at, 0), array));
        Ok(Move { module: module.collect(), stored: places, steps: steps.to_vec() })
    }
}

impl Architecture {
    /// Drops nothing. Tensors that cannot be fused, such as quantized ones, only get the module's spelling.
    pub(crate) fn to_module(&self, stored: Arrays) -> Result<ModuleLayout> {
        let names: Vec<_> = stored.keys().map(|name| self.module_name(name)).collect();
        let (mut moves, mut fault) = (Vec::new(), None);
        let mut fusions = IndexMap::<String, Gathered<'_>, RandomState>::default();
        for (at, name) in names.iter().enumerate() {
            let Some((front, member)) = self.member(Side::File, name) else {
                moves.push(self.unfused(at, name, &stored).unwrap_or_else(|error| {
                    fault.get_or_insert(error);
                    renaming(at, name.clone(), &stored[at])
                }));
                continue;
            };
            let (place, whole) = ((member.number(), member.position()), member.sibling(Side::Module, 0, 0));
            let gathered = Gathered { front, member, places: BTreeMap::new() };
            if let Some(other) =
                fusions.entry([front, &whole].concat()).or_insert(gathered).places.insert(place, at)
            {
                return Err(twice(&stored, [other, at], name));
            }
        }
        let mut lasts = HashMap::<String, usize>::default();
        for gathered in fusions.values() {
            let last = lasts.entry(gathered.list()).or_default();
            *last = gathered.places.keys().next_back().map_or(0, |place| place.0).max(*last);
        }
        for gathered in fusions.values() {
            match gathered.fused(lasts[&gathered.list()], &stored, self) {
                Ok(fused) => moves.push(fused),
                Err(error) => {
                    fault.get_or_insert(error);
                    moves.extend(
                        gathered.places.values().map(|&at| renaming(at, names[at].clone(), &stored[at])),
                    );
                }
            }
        }
        moves.sort_by_key(|each| each.stored[0][0]);

        let (mut arrays, mut origins) = (Arrays::default(), Vec::new());
        for each in &moves {
            for (name, array) in &each.module {
                match arrays.get_full(name) {
                    // Some files repeat for each layer what the module has once.
                    Some((_, _, known)) if known.view.has_same_elements(&array.view, self.context())? => {}
                    Some((at, ..)) => return Err(twice(&stored, [origins[at], each.stored[0][0]], name)),
                    None => {
                        arrays.insert(name.clone(), array.clone());
                        origins.push(each.stored[0][0]);
                    }
                }
            }
        }
        let ties = self.ties(arrays.keys().map(String::as_str));
        let left_out = add_left_out(&mut arrays, &ties);
        Ok(ModuleLayout { arrays, ties, architecture: self.clone(), stored, moves, left_out, fault })
    }

    /// What stands before the model's own names, and the place of this tensor in a fusion.
    pub(super) fn member<'n>(&self, side: Side, module_name: &'n str) -> Option<(&'n str, Member<'_>)> {
        let (model, front, rest) = self.holder(module_name)?;
        Some((front, model.member(side, rest)?))
    }

    /// Whether this is a part of a quantized layer, such as `qweight`, whose weight would be in a fusion.
    pub(super) fn is_beside_member(&self, side: Side, module_name: &str) -> bool {
        module_name.rsplit_once('.').is_some_and(|(layer, key)| {
            !matches!(key, "weight" | "bias") && self.member(side, &format!("{layer}.weight")).is_some()
        })
    }

    fn unfused(&self, at: usize, name: &str, stored: &Arrays) -> Result<Move> {
        let array = &stored[at];
        if self.is_beside_member(Side::File, name) {
            return Err(quantized(name_at(stored, at)));
        }
        let swap = self.holder(name).and_then(|(model, _, rest)| model.swap(rest));
        let shape = array.view.shape();
        if swap.is_none_or(|swap| shape.len() != 3 || shape[swap.axis] == swap.length) {
            return Ok(renaming(at, name.to_owned(), array));
        }
        if !steps::is_plain(array) {
            return Err(quantized(name_at(stored, at)));
        }
        let steps = vec![Step::Transpose(1, 2)];
        let swapped = arranged(&[vec![array]], |grid| steps::apply(&steps, grid))?;
        Ok(Move { steps, ..renaming(at, name.to_owned(), &swapped[0][0]) })
    }
}

fn twice(stored: &Arrays, positions: [usize; 2], name: &str) -> Error {
    let [first, second] = positions.map(|at| name_at(stored, at));
    error!(Ambiguous, "both {first:?} and {second:?} would be {name:?} in the module")
}

/// Gives each name that it adds, with the one whose tensor that got.
fn add_left_out(arrays: &mut Arrays, ties: &[Tie]) -> HashMap<String, String> {
    let mut left_out = HashMap::default();
    for tie in ties {
        let source = tie.names.iter().find_map(|name| Some((name, arrays.get(name)?.clone())));
        let Some((source, array)) = source.filter(|(_, array)| steps::is_plain(array)) else { continue };
        for name in &tie.names {
            if !arrays.contains_key(name) {
                arrays.insert(name.clone(), array.clone());
                left_out.insert(name.clone(), source.clone());
            }
        }
    }
    left_out
}

impl ModuleLayout {
    /// Fails if some tensors are not as the module has them.
    pub(crate) fn require_whole(&self) -> Result<()> {
        self.fault.clone().map_or(Ok(()), Err)
    }

    /// `changed`, which goes by the module's names, as the file spells it and in its order. What has not changed
    /// is the stored tensor again, and what the file left out stays out while it is still tied.
    pub(crate) fn to_stored(&self, changed: Arrays) -> Result<Arrays> {
        let (mut placed, mut is_taken) = (vec![None; self.stored.len()], vec![false; changed.len()]);
        for each in &self.moves {
            let now: Vec<_> = each.module.iter().filter_map(|(name, _)| changed.get_full(name)).collect();
            now.iter().for_each(|&(at, ..)| is_taken[at] = true);
            let arrays: Vec<_> = now.into_iter().map(|(.., array)| array).collect();
            if !arrays.is_empty() {
                let back = self.undone(each, &arrays).map_err(about(&each.module[0].0))?;
                each.stored.iter().flatten().zip(back).for_each(|(&at, array)| placed[at] = Some(array));
            }
        }
        let is_renamed = self.stored.keys().any(|name| !self.arrays.contains_key(name));
        let mut stored: Arrays =
            self.stored.keys().zip(placed).filter_map(|(name, array)| Some((name.clone(), array?))).collect();
        for ((name, array), _) in changed.iter().zip(is_taken).filter(|(_, is_taken)| !is_taken) {
            let source = self.left_out.get(name).and_then(|source| changed.get(source));
            if source.is_none_or(|source| !is_same(source, array)) {
                let name = if is_renamed { self.architecture.hub_name(name) } else { name.clone() };
                stored.insert(name, array.clone());
            }
        }
        Ok(stored)
    }

    fn undone(&self, each: &Move, now: &[&Array]) -> Result<Vec<Array>> {
        if now.len() < each.module.len() {
            bail!(InvalidArgument, "it is stored in one tensor with others, which cannot be left out");
        }
        if each.steps.is_empty() {
            return Ok(vec![now[0].clone()]);
        }
        let places = each.stored.iter().flatten();
        if each.module.iter().zip(now).all(|((_, old), new)| is_same(old, new)) {
            return Ok(places.map(|&at| self.stored[at].clone()).collect());
        }
        let (old, context) = (views(&arrays_at(&each.stored, &self.stored)), self.architecture.context());
        let grid = arranged(&[now.to_vec()], |grid| {
            steps::undo(&each.steps, grid, old[0].len(), Some(&old), context)
        })?;
        if grid.len() != old.len() {
            bail!(InvalidArgument, "it now has {} parts, but {} are stored", grid.len(), old.len());
        }
        Ok(grid.into_iter().flatten().collect())
    }
}
