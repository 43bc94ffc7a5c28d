//! A crate's public items, less bodies, documentation and private parts, sorted by the name they belong to.

use std::collections::BTreeMap;

use quote::quote;
use syn::visit_mut::VisitMut;
use syn::{Fields, ImplItem, Item, ItemImpl, TraitItem, parse_quote};

use super::modules::{self, Module, is_pub};
use super::names::Names;
use super::normalize::Normalize;

pub(super) fn list(modules: &[Module]) -> String {
    let items = || modules.iter().flat_map(|module| &module.items);
    let names = Names::new(items());
    // The key is the subject, the kind and the text; the value holds the members of an `impl`.
    let mut declarations: BTreeMap<(String, Kind, String), BTreeMap<String, String>> = BTreeMap::new();
    for mut item in items().cloned() {
        Normalize.visit_item_mut(&mut item);
        match item {
            Item::Impl(block) => {
                let Some(subject) = names.subject(&block) else { continue };
                let members = members(&block, &names);
                if block.trait_.is_some() || !members.is_empty() {
                    let kind = if block.trait_.is_some() { Kind::TraitImpl } else { Kind::Methods };
                    let empty = format(Item::Impl(ItemImpl { items: Vec::new(), ..block }));
                    declarations.entry((subject, kind, empty)).or_default().extend(members);
                }
            }
            Item::Macro(item) => {
                let is_exported = item.attrs.iter().any(|it| it.path().is_ident("macro_export"));
                if is_exported || (item.ident.is_none() && names.generates_api(&item.mac)) {
                    let text = format(Item::Macro(item));
                    declarations.entry((String::new(), Kind::Macro, text)).or_default();
                }
            }
            Item::Mod(_) => {}
            _ => {
                let Some((name, true)) = modules::name(&item) else { continue };
                declarations
                    .entry((name.to_string(), Kind::Definition, format(signature(item))))
                    .or_default();
            }
        }
    }
    let render =
        |((_, _, text), members): ((_, _, String), BTreeMap<_, String>)| match text.strip_suffix("}\n") {
            Some(opening) if !members.is_empty() => {
                format!("{opening}\n{}}}\n", String::from_iter(members.into_values()))
            }
            _ => text,
        };
    declarations.into_iter().map(render).collect()
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Definition,
    Methods,
    TraitImpl,
    Macro,
}

/// What an `impl` adds to the API, as indented text by name. A trait's methods are the trait's business.
fn members(block: &ItemImpl, names: &Names) -> BTreeMap<String, String> {
    let member = |item: &ImplItem| {
        let (name, attributes, tokens) = match item {
            ImplItem::Fn(syn::ImplItemFn { attrs, vis, sig, .. }) if is_pub(vis) => {
                (sig.ident.to_string(), attrs, quote!(pub #sig;))
            }
            ImplItem::Const(syn::ImplItemConst { attrs, vis, ident, ty, .. }) if is_pub(vis) => {
                (ident.to_string(), attrs, quote!(pub const #ident: #ty;))
            }
            ImplItem::Type(syn::ImplItemType { attrs, ident, generics, ty, .. }) => {
                (ident.to_string(), attrs, quote!(type #ident #generics = #ty;))
            }
            ImplItem::Macro(syn::ImplItemMacro { attrs, mac, semi_token }) if names.generates_api(mac) => {
                (String::new(), attrs, quote!(#mac #semi_token))
            }
            _ => return None,
        };
        let text = format(parse_quote!(#(#attributes)* #tokens));
        let indented: String = text.lines().map(|line| format!("    {line}\n")).collect();
        (!modules::is_for_tests(attributes)).then(|| (format!("{name} {text}"), indented))
    };
    block.items.iter().filter_map(member).collect()
}

fn signature(mut item: Item) -> Item {
    match &mut item {
        Item::Const(syn::ItemConst { expr, .. }) | Item::Static(syn::ItemStatic { expr, .. }) => {
            **expr = parse_quote!(_);
        }
        Item::Fn(syn::ItemFn { attrs, sig, .. }) => return parse_quote!(#(#attrs)* pub #sig;),
        Item::Struct(item) => {
            let public = item.fields.iter().filter(|field| is_pub(&field.vis)).count();
            if public < item.fields.len() {
                item.attrs.push(parse_quote!(#[has_private_fields]));
                let fields =
                    item.fields.iter().zip(item.fields.members()).filter(|(field, _)| is_pub(&field.vis));
                let fields = fields.map(|(field, member)| {
                    let name = quote::format_ident!("{}", member_name(&member));
                    syn::Field { ident: Some(name), colon_token: Some(Default::default()), ..field.clone() }
                });
                item.fields = Fields::Named(parse_quote!({ #(#fields),* }));
            }
        }
        Item::Trait(item) => {
            for member in &mut item.items {
                if let TraitItem::Fn(syn::TraitItemFn { default: Some(body), .. }) = member {
                    body.stmts.clear();
                }
            }
        }
        _ => {}
    }
    item
}

fn member_name(member: &syn::Member) -> String {
    match member {
        syn::Member::Named(name) => name.to_string(),
        syn::Member::Unnamed(position) => format!("_{}", position.index),
    }
}

fn format(item: Item) -> String {
    prettyplease::unparse(&syn::File { shebang: None, attrs: Vec::new(), items: vec![item] })
}
