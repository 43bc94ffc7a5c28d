//! The paths by which users name a crate's items. An item reads the same whether a public module defines
//! it or re-exports it from a private one.

use std::collections::BTreeSet;

use quote::ToTokens;
use syn::{Item, UseTree};

use super::modules::{self, Module};

pub(super) fn list(modules: &[Module]) -> String {
    let mut lines = BTreeSet::new();
    for module in modules.iter().filter(|module| module.is_public) {
        let prefix: String = module.path.iter().map(|name| format!("{name}::")).collect();
        lines.extend(exports(modules, module).iter().map(|export| format!("{prefix}{export}\n")));
    }
    lines.into_iter().collect()
}

/// Lines of the form `NAME`, or `NAME = ORIGIN` for a renamed or foreign item, with any `cfg` behind.
fn exports(modules: &[Module], module: &Module) -> Vec<String> {
    let mut exports = Vec::new();
    for mut item in module.items.iter().cloned() {
        let names = match (&item, modules::name(&item)) {
            (Item::Use(item), _) if modules::is_pub(&item.vis) => reexports(modules, module, &[], &item.tree),
            (_, Some((name, true))) => vec![name.to_string()],
            _ => continue,
        };
        let attributes = modules::attributes_mut(&mut item).into_iter().flatten();
        let conditions = attributes.filter(|attribute| attribute.path().is_ident("cfg"));
        let conditions: BTreeSet<_> =
            conditions.map(|it| format!("  {}", it.to_token_stream().to_string().replace(' ', ""))).collect();
        let suffix: String = conditions.into_iter().collect();
        exports.extend(names.into_iter().map(|name| name + &suffix));
    }
    exports
}

fn reexports(modules: &[Module], module: &Module, prefix: &[String], tree: &UseTree) -> Vec<String> {
    let local = resolve(modules, module, prefix);
    let origin = |name: String| if local.is_some() { name } else { [prefix, &[name]].concat().join("::") };
    match tree {
        UseTree::Path(path) => {
            reexports(modules, module, &[prefix, &[path.ident.to_string()]].concat(), &path.tree)
        }
        UseTree::Group(group) => {
            group.items.iter().flat_map(|it| reexports(modules, module, prefix, it)).collect()
        }
        UseTree::Glob(_) => {
            local.map_or_else(|| vec![format!("* = {}", origin("*".into()))], |it| exports(modules, it))
        }
        UseTree::Name(name) if local.is_some() => vec![name.ident.to_string()],
        UseTree::Name(name) => vec![format!("{} = {}", name.ident, origin(name.ident.to_string()))],
        UseTree::Rename(name) => vec![format!("{} = {}", name.rename, origin(name.ident.to_string()))],
    }
}

/// The module of this crate that `path` names when it is written in `from`.
fn resolve<'a>(modules: &'a [Module], from: &Module, path: &[String]) -> Option<&'a Module> {
    let mut absolute = from.path.clone();
    for segment in path {
        match segment.as_str() {
            "crate" => absolute.clear(),
            "self" => {}
            "super" => drop(absolute.pop()),
            _ => absolute.push(segment.clone()),
        }
    }
    modules.iter().find(|module| !path.is_empty() && module.path == absolute)
}
