//! Which attributes of a TorchScript module are parameters and buffers. Only its source says.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use crate::container::Folder;
use crate::{Limit, Result};

type Names = Rc<HashSet<String>>;

/// The modules that each source file declares, read when first needed.
#[derive(Default)]
pub(super) struct Classes(HashMap<String, HashMap<String, Names>>);

impl Classes {
    /// The class `__torch__.a.B` is declared in `code/__torch__/a.py`.
    pub(super) fn state(&mut self, folder: &mut Folder<'_>, class: &str) -> Result<Option<Names>> {
        let Some((module, name)) = class.rsplit_once('.').filter(|_| class.starts_with("__torch__")) else {
            return Ok(None);
        };
        if !self.0.contains_key(module) {
            let mut declared = HashMap::default();
            if let Some(source) = folder.peek(&format!("code/{}.py", module.replace('.', "/")))? {
                source.context().charge(Limit::NameBytes, source.len())?;
                declared = declarations(&String::from_utf8_lossy(&source));
            }
            self.0.insert(module.to_owned(), declared);
        }
        Ok(self.0[module].get(name).cloned())
    }
}

/// `class B(Module):` is followed by `__parameters__ = ["weight", ]` and `__buffers__ = […]`.
fn declarations(source: &str) -> HashMap<String, Names> {
    let mut modules = HashMap::default();
    let mut lines = source.lines();
    while let Some(line) = lines.next() {
        if let Some(class) = line.strip_prefix("class ").and_then(|rest| rest.strip_suffix("(Module):")) {
            let lists = lines
                .clone()
                .take(2)
                .filter(|line| line.starts_with("  __parameters__") || line.starts_with("  __buffers__"));
            let names = lists.flat_map(|list| list.split('"').skip(1).step_by(2)).map(str::to_owned);
            modules.insert(class.to_owned(), Rc::new(names.collect()));
        }
    }
    modules
}
