//! Reads a crate's tree of modules, without its tests.

use std::path::Path;

use anyhow::{Context, Result};
use fs_err as fs;
use quote::ToTokens;
use syn::{Attribute, Ident, Item, Visibility};

pub(super) struct Module {
    /// Empty for the crate's root.
    pub(super) path: Vec<String>,
    /// Whether users can name this module.
    pub(super) is_public: bool,
    /// Each carries the `cfg` attributes of the modules around it.
    pub(super) items: Vec<Item>,
}

pub(super) fn read(crate_root: &Path) -> Result<Vec<Module>> {
    let mut modules = Vec::new();
    let root = Module { path: Vec::new(), is_public: true, items: parse(crate_root)? };
    add_tree(root, &[], crate_root.parent().context("a crate root has a folder")?, &mut modules)?;
    Ok(modules)
}

fn add_tree(
    mut module: Module,
    conditions: &[Attribute],
    folder: &Path,
    modules: &mut Vec<Module>,
) -> Result<()> {
    module.items.retain_mut(|item| {
        let Some(attributes) = attributes_mut(item) else { return false };
        attributes.splice(..0, conditions.iter().cloned());
        !is_for_tests(attributes)
    });
    for item in &module.items {
        let Item::Mod(child) = item else { continue };
        let name = child.ident.to_string();
        let child_folder = folder.join(&name);
        let items = match &child.content {
            Some((_, items)) => items.clone(),
            None if child_folder.join("mod.rs").exists() => parse(&child_folder.join("mod.rs"))?,
            None => parse(&child_folder.with_extension("rs"))?,
        };
        let path = [&module.path[..], &[name]].concat();
        let is_public = module.is_public && is_pub(&child.vis);
        let conditions: Vec<_> = child.attrs.iter().filter(|it| it.path().is_ident("cfg")).cloned().collect();
        add_tree(Module { path, is_public, items }, &conditions, &child_folder, modules)?;
    }
    modules.push(module);
    Ok(())
}

fn parse(file: &Path) -> Result<Vec<Item>> {
    let parsed = syn::parse_file(&fs::read_to_string(file)?);
    Ok(parsed.with_context(|| format!("cannot parse {}", file.display()))?.items)
}

pub(super) fn is_pub(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

pub(super) fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        let text = attribute.meta.to_token_stream().to_string().replace(' ', "");
        ["cfg(test)", "cfg(doctest)", "cfg(all(test,"].iter().any(|start| text.starts_with(start))
    })
}

/// The name of an item that has one, and whether the item is `pub`.
pub(super) fn name(item: &Item) -> Option<(&Ident, bool)> {
    let (ident, visibility) = match item {
        Item::Const(item) => (&item.ident, &item.vis),
        Item::Enum(item) => (&item.ident, &item.vis),
        Item::Fn(item) => (&item.sig.ident, &item.vis),
        Item::Mod(item) => (&item.ident, &item.vis),
        Item::Static(item) => (&item.ident, &item.vis),
        Item::Struct(item) => (&item.ident, &item.vis),
        Item::Trait(item) => (&item.ident, &item.vis),
        Item::Type(item) => (&item.ident, &item.vis),
        Item::Union(item) => (&item.ident, &item.vis),
        _ => return None,
    };
    Some((ident, is_pub(visibility)))
}

pub(super) fn attributes_mut(item: &mut Item) -> Option<&mut Vec<Attribute>> {
    Some(match item {
        Item::Const(item) => &mut item.attrs,
        Item::Enum(item) => &mut item.attrs,
        Item::Fn(item) => &mut item.attrs,
        Item::Impl(item) => &mut item.attrs,
        Item::Macro(item) => &mut item.attrs,
        Item::Mod(item) => &mut item.attrs,
        Item::Static(item) => &mut item.attrs,
        Item::Struct(item) => &mut item.attrs,
        Item::Trait(item) => &mut item.attrs,
        Item::Type(item) => &mut item.attrs,
        Item::Union(item) => &mut item.attrs,
        Item::Use(item) => &mut item.attrs,
        _ => return None,
    })
}
