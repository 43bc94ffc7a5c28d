//! The types that the user gives to some weights by name.

use std::sync::Arc;

use crate::Result;
use crate::error::bail;

/// In place of a type: the weight stays as it is.
pub(crate) const KEEP: &str = "keep";

type Matches = Arc<dyn Fn(&str) -> bool + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Rules(Vec<(&'static str, Matches)>);

impl Rules {
    pub(crate) fn push(&mut self, type_name: &'static str, matches: Matches) {
        self.0.push((type_name, matches));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What the first rule that matches gives to each of `names`. A rule that gives nothing is a mistake.
    pub(super) fn types<'n>(
        &self,
        names: impl Iterator<Item = &'n str>,
    ) -> Result<Vec<Option<&'static str>>> {
        let firsts: Vec<_> = names.map(|name| self.0.iter().position(|(_, matches)| matches(name))).collect();
        if let Some(idle) = (0..self.0.len()).find(|&rule| !firsts.contains(&Some(rule))) {
            bail!(
                NotFound,
                "pattern {} (for {}) matches no weight that can be quantized, or only those of earlier patterns",
                idle + 1,
                self.0[idle].0
            );
        }
        Ok(firsts.into_iter().map(|first| first.map(|rule| self.0[rule].0)).collect())
    }
}
