//! A crate's modules, and where the names that they use are defined.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use fs_err as fs;
use quote::ToTokens;
use syn::Item;

use super::mentions::{Mentions, Segments};

const CRATE: &str = "crate";
/// Imports are followed this many times, since globs can lead in a circle.
const MOST_HOPS: usize = 8;

/// One module's use of one item. Paths within the crate start with `crate`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Use {
    pub(super) user: Segments,
    /// The module that defines the item, or the item's whole path if it is from another crate.
    pub(super) home: Segments,
    /// The item's name. Empty for a module itself, and for another crate's item.
    item: String,
}

impl Use {
    /// The path of the item where it is defined.
    pub(super) fn used(&self) -> String {
        format!("{}::{}", short(&self.home), self.item).trim_matches(':').to_owned()
    }
}

impl fmt::Display for Use {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} uses {}", short(&self.user), self.used())
    }
}

/// A string in a module's code.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Text {
    pub(super) user: Segments,
    pub(super) value: String,
}

/// A path without its `crate`.
pub(super) fn short(path: &[String]) -> String {
    path[usize::from(path[0] == CRATE)..].join("::")
}

#[derive(Default)]
struct Module {
    defined: BTreeSet<String>,
    mentions: Mentions,
}

#[derive(Default)]
pub(super) struct Tree {
    modules: BTreeMap<Segments, Module>,
}

impl Tree {
    pub(super) fn read(root: &Path) -> Result<Self> {
        let mut tree = Self::default();
        tree.add(vec![CRATE.to_owned()], parse(root)?, root.parent().context("a crate root has a folder")?)?;
        Ok(tree)
    }

    fn add(&mut self, path: Segments, items: Vec<Item>, folder: &Path) -> Result<()> {
        let mut module = Module::default();
        for mut item in items.into_iter().filter(|item| !is_for_tests(item)) {
            if let Item::Mod(child) = item {
                let name = child.ident.to_string();
                let folder = folder.join(&name);
                let items = match child.content {
                    Some((_, items)) => items,
                    None if folder.join("mod.rs").exists() => parse(&folder.join("mod.rs"))?,
                    None => parse(&folder.with_extension("rs"))?,
                };
                self.add([&path[..], &[name]].concat(), items, &folder)?;
                continue;
            }
            if let Item::Impl(block) = &mut item {
                block.items.retain(|item| !is_for_tests(item));
            }
            module.defined.extend(name_of(&item));
            module.mentions.add(item.to_token_stream());
        }
        self.modules.insert(path, module);
        Ok(())
    }

    pub(super) fn uses(&self) -> BTreeSet<Use> {
        let mut uses = BTreeSet::new();
        for (user, Module { mentions, .. }) in &self.modules {
            let imported = mentions.imports.iter().map(|(_, path)| path);
            for path in imported.chain(&mentions.globs).chain(&mentions.paths) {
                let (home, item) = self.resolve(user, path, MOST_HOPS);
                uses.insert(Use { user: user.clone(), home, item });
            }
        }
        uses
    }

    pub(super) fn texts(&self) -> BTreeSet<Text> {
        let all = self.modules.iter().flat_map(|(user, module)| {
            module.mentions.strings.iter().map(|value| Text { user: user.clone(), value: value.clone() })
        });
        all.collect()
    }

    /// The `home` and `item` of `path`, as it is written in the module `user`.
    fn resolve(&self, user: &[String], path: &[String], hops: usize) -> (Segments, String) {
        let mut module = user.to_vec();
        for (index, name) in path.iter().enumerate() {
            match name.as_str() {
                CRATE => module.truncate(1),
                "super" => module.truncate((module.len() - 1).max(1)),
                "self" => {}
                _ => match self.look_up(&module, name, index + 1 < path.len(), hops) {
                    Some((home, _)) if home[0] != CRATE => {
                        return ([&home, &path[index + 1..]].concat(), String::new());
                    }
                    Some((home, item)) if item.is_empty() => module = home,
                    Some(found) => return found,
                    None if index == 0 => return (path.to_vec(), String::new()),
                    // A macro has defined it.
                    None => return (module, name.clone()),
                },
            }
        }
        (module, String::new())
    }

    /// What `name` means in a module. A function may share a module's name, but no path continues after it.
    fn look_up(
        &self,
        path: &[String],
        name: &str,
        continues: bool,
        hops: usize,
    ) -> Option<(Segments, String)> {
        let (module, hops) = (self.modules.get(path)?, hops.checked_sub(1)?);
        let child = [path, &[name.to_owned()]].concat();
        let child = self.modules.contains_key(&child).then(|| (child, String::new()));
        if continues && child.is_some() {
            return child;
        }
        let imported = module.mentions.imports.iter().find(|(alias, _)| alias == name);
        match imported {
            _ if module.defined.contains(name) && (!continues || name.starts_with(char::is_uppercase)) => {
                Some((path.to_vec(), name.to_owned()))
            }
            // `use half;` names another crate, and `use zip::zip` does not go through itself.
            Some((_, target)) if target[0] != name || child.is_some() => {
                Some(self.resolve(path, target, hops))
            }
            _ => child.or_else(|| {
                let mut sources = module.mentions.globs.iter().map(|glob| self.resolve(path, glob, hops / 2));
                sources.find_map(|(source, _)| self.look_up(&source, name, continues, hops))
            }),
        }
    }
}

fn parse(file: &Path) -> Result<Vec<Item>> {
    let parsed = syn::parse_file(&fs::read_to_string(file)?);
    Ok(parsed.with_context(|| format!("cannot parse {}", file.display()))?.items)
}

fn name_of(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Macro(item) => item.ident.as_ref()?,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}

fn is_for_tests(item: &impl ToTokens) -> bool {
    let tokens: Vec<_> = item.to_token_stream().into_iter().collect();
    let mut attributes = tokens.chunks_exact(2).take_while(|pair| pair[0].to_string() == "#");
    attributes.any(|pair| {
        let text = pair[1].to_string().replace(' ', "");
        ["[cfg(test)", "[cfg(doctest)", "[cfg(all(test,"].iter().any(|start| text.starts_with(start))
    })
}
