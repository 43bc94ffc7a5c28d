//! The names that a crate defines, which tell whether an `impl` or a macro invocation is part of its API.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Item, ItemImpl, Macro};

use super::modules::{self, is_pub};

#[derive(Default)]
pub(super) struct Names {
    public: BTreeSet<String>,
    private: BTreeSet<String>,
    macros: BTreeMap<String, TokenStream>,
}

impl Names {
    pub(super) fn new<'a>(items: impl Iterator<Item = &'a Item>) -> Self {
        let mut names = Self::default();
        for item in items {
            match (item, modules::name(item)) {
                (Item::Fn(_) | Item::Mod(_), _) => {}
                (_, Some((name, true))) => names.public.extend([name.to_string()]),
                (_, Some((name, false))) => names.private.extend([name.to_string()]),
                (Item::Macro(item), _) => match &item.ident {
                    Some(name) => names.macros.extend([(name.to_string(), item.mac.tokens.clone())]),
                    None => names.public.extend(defined_types(&words(item.mac.tokens.clone()))),
                },
                // This finds the types that a macro defines.
                (Item::Use(item), _) if is_pub(&item.vis) => {
                    let words = words(item.tree.to_token_stream()).into_iter();
                    names.public.extend(words.filter(|word| word.starts_with(char::is_uppercase)));
                }
                _ => {}
            }
        }
        names.private = &names.private - &names.public;
        names
    }

    /// The public type or trait under which an `impl` is listed, unless users cannot name the `impl`.
    pub(super) fn subject(&self, block: &ItemImpl) -> Option<String> {
        let (implementor, implemented) = (&block.self_ty, block.trait_.as_ref().map(|(_, path, _)| path));
        let words = words(quote!(#implementor #implemented));
        let is_nameable = !words.iter().any(|word| self.private.contains(word));
        words.into_iter().find(|word| is_nameable && self.public.contains(word))
    }

    /// Whether a macro's arguments or definition hold a `pub`, or an `impl` with a public name.
    pub(super) fn generates_api(&self, invocation: &Macro) -> bool {
        let definition = invocation.path.get_ident().and_then(|name| self.macros.get(&name.to_string()));
        let words = words(quote!(#invocation #definition));
        let has = |keyword: &str| words.iter().any(|word| word == keyword);
        has("pub") || (has("impl") && words.iter().any(|word| self.public.contains(word)))
    }
}

/// The identifiers and keywords among the tokens, less the `pub` of `pub(crate)` and its kin.
fn words(tokens: TokenStream) -> Vec<String> {
    let mut found = Vec::new();
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        let is_restricted =
            matches!(tokens.peek(), Some(TokenTree::Group(it)) if it.delimiter() == Delimiter::Parenthesis);
        match token {
            TokenTree::Ident(word) if !(word == "pub" && is_restricted) => found.push(word.to_string()),
            TokenTree::Group(group) => found.extend(words(group.stream())),
            _ => {}
        }
    }
    found
}

fn defined_types(words: &[String]) -> impl Iterator<Item = String> {
    let defines = |it: &&[String]| it[0] == "pub" && ["enum", "struct", "trait"].contains(&it[1].as_str());
    words.windows(3).filter(defines).map(|it| it[2].clone())
}
