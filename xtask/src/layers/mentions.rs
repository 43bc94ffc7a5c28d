//! The paths and strings that one module's code spells out.

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::UseTree;

/// The segments of a path, as in `["crate", "view", "View"]`.
pub(super) type Segments = Vec<String>;

#[derive(Default)]
pub(super) struct Mentions {
    /// What each `use` brings in, by the name that it gets.
    pub(super) imports: Vec<(String, Segments)>,
    /// The `path` of each `use path::*`.
    pub(super) globs: Vec<Segments>,
    /// Every other path. A lone name may have come through a glob, so it is one too.
    pub(super) paths: Vec<Segments>,
    pub(super) strings: Vec<String>,
}

impl Mentions {
    /// Goes by tokens, because the arguments and bodies of macros have no syntax tree.
    pub(super) fn add(&mut self, tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut rest = &tokens[..];
        while let [first, after @ ..] = rest {
            rest = match first {
                TokenTree::Ident(word) if word == "use" => self.add_declaration(after),
                TokenTree::Ident(word) => self.add_path(word.to_string(), after),
                TokenTree::Group(group) => {
                    self.add(group.stream());
                    after
                }
                TokenTree::Literal(literal) => {
                    if let syn::Lit::Str(string) = syn::Lit::new(literal.clone()) {
                        self.strings.push(string.value());
                    }
                    after
                }
                TokenTree::Punct(_) => after,
            };
        }
    }

    /// Takes the tokens after `use`, and returns those after its `;`.
    fn add_declaration<'a>(&mut self, tokens: &'a [TokenTree]) -> &'a [TokenTree] {
        let end =
            tokens.iter().position(|token| matches!(token, TokenTree::Punct(it) if it.as_char() == ';'));
        let (declaration, rest) = tokens.split_at(end.unwrap_or(0));
        // `use` also stands in `impl Trait + use<'a>`.
        let Ok(tree) = syn::parse2(declaration.iter().cloned().collect()) else { return tokens };
        self.add_tree(&[], &tree);
        rest
    }

    fn add_tree(&mut self, prefix: &[String], tree: &UseTree) {
        let extended = |name: &syn::Ident| match name.to_string() {
            name if name == "self" && !prefix.is_empty() => prefix.to_vec(),
            name => [prefix, &[name]].concat(),
        };
        match tree {
            UseTree::Path(path) => self.add_tree(&extended(&path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|item| self.add_tree(prefix, item)),
            UseTree::Glob(_) => self.globs.push(prefix.to_vec()),
            UseTree::Rename(item) => self.imports.push((item.rename.to_string(), extended(&item.ident))),
            UseTree::Name(item) => {
                let path = extended(&item.ident);
                self.imports.push((path[path.len() - 1].clone(), path));
            }
        }
    }

    /// Takes a path's first segment and the tokens after it, and returns those after the path.
    fn add_path<'a>(&mut self, first: String, mut rest: &'a [TokenTree]) -> &'a [TokenTree] {
        let mut path = vec![first];
        while let [TokenTree::Punct(one), TokenTree::Punct(two), TokenTree::Ident(next), after @ ..] = rest
            && (one.as_char(), one.spacing(), two.as_char()) == (':', Spacing::Joint, ':')
        {
            path.push(next.to_string());
            rest = after;
        }
        // A lone name in lower case is nearly always a variable.
        if path.len() > 1 || path[0].starts_with(char::is_uppercase) {
            self.paths.push(path);
        }
        rest
    }
}
