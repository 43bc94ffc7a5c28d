//! From the module's layout to the one that `save_pretrained` writes.

use foldhash::HashSet;
use model_layouts::{Member, Model, Side};

use super::module::{about, quantized, unknown};
use super::rounding::arranged;
use super::{Architecture, Arrays, is_same, steps};
use crate::catalog::Array;
use crate::error::{bail, error};
use crate::{Limit, Result};

/// What a tensor costs that a stack is cut into, in [`Limit::Steps`].
const STEPS_PER_TENSOR: u64 = 16;

/// `sibling` with the base prefix or without, as `name` has it, which is `module_name` in the module.
fn prefixed_like(name: &str, module_name: &str, sibling: &str) -> String {
    match (module_name.strip_suffix(name), name.strip_suffix(module_name)) {
        (Some(added), _) => sibling.strip_prefix(added).unwrap_or(sibling).to_owned(),
        (_, Some(removed)) => [removed, sibling].concat(),
        _ => sibling.to_owned(),
    }
}

impl Architecture {
    /// Takes out the further names of each tied tensor, and gives them.
    pub(super) fn take_tied_copies(&self, arrays: &mut Arrays) -> Vec<String> {
        let mut copies = HashSet::default();
        for tie in self.stored_ties(arrays.keys().map(String::as_str)) {
            copies.extend(tie[1..].iter().filter(|name| is_same(&arrays[*name], &arrays[&tie[0]])).cloned());
        }
        arrays.extract_if(.., |name, _| copies.contains(name)).map(|(name, _)| name).collect()
    }

    /// What is already as some file has it stays.
    pub(super) fn to_file(&self, arrays: &Arrays) -> Result<Arrays> {
        let mut file = Arrays::default();
        let mut add = |name: &str, array: Array| {
            let name = self.respelled(name, Model::file_name);
            if file.contains_key(&name) {
                bail!(Ambiguous, "two tensors would be {name:?} in the file");
            }
            file.insert(name, array);
            self.context()
                .check(Limit::Steps, STEPS_PER_TENSOR * file.len().saturating_sub(arrays.len()) as u64)
        };
        for (name, array) in arrays {
            let module_name = self.module_name(name);
            match self.member(Side::Module, &module_name) {
                Some((front, member)) => {
                    let spell = |own: String| prefixed_like(name, &module_name, &[front, &own].concat());
                    for (name, array) in self.unfused_from(&member, name, arrays, spell)? {
                        add(&name, array)?;
                    }
                }
                None if self.is_beside_member(Side::Module, &module_name) => return Err(quantized(name)),
                None => add(name, array.clone())?,
            }
        }
        Ok(file)
    }

    /// The file's tensors of the fusion that `name` is a `member` of. Only the first member gives them.
    fn unfused_from(
        &self,
        member: &Member<'_>,
        name: &str,
        arrays: &Arrays,
        spell: impl Fn(String) -> String,
    ) -> Result<Vec<(String, Array)>> {
        let fusion = member.fusion();
        let steps = fusion.steps().ok_or_else(|| unknown(name))?;
        let array = |position| {
            let sibling = spell(member.sibling(Side::Module, position, 0));
            match arrays.get(&sibling) {
                Some(array) if steps::is_plain(array) => Ok(array),
                Some(_) => Err(quantized(&sibling)),
                None => {
                    Err(error!(NotFound, "{sibling:?} is missing, which a file has in one with {name:?}"))
                }
            }
        };
        let module = (0..fusion.parts(Side::Module)).map(array).collect::<Result<_>>()?;
        if member.position() > 0 {
            return Ok(Vec::new());
        }
        let undo = |grid| steps::undo(steps, grid, fusion.parts(Side::File), None, self.context());
        let grid = arranged(&[module], undo).map_err(about(name))?;
        let mut file = Vec::new();
        for (number, row) in grid.into_iter().enumerate() {
            for (position, array) in row.into_iter().enumerate() {
                file.push((spell(member.sibling(Side::File, position, number)), array));
            }
        }
        Ok(file)
    }
}
