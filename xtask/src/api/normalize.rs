//! Removes from an item what can change without changing the API.

use std::collections::BTreeSet;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Macro, parse_quote};

pub(super) struct Normalize;

impl VisitMut for Normalize {
    fn visit_attributes_mut(&mut self, attributes: &mut Vec<Attribute>) {
        const KEPT: [&str; 6] = ["cfg", "deprecated", "derive", "macro_export", "non_exhaustive", "repr"];
        let hidden: Attribute = parse_quote!(#[doc(hidden)]);
        let mut seen = BTreeSet::new();
        attributes.retain(|it| {
            let text = it.to_token_stream().to_string();
            let matters = KEPT.iter().any(|name| it.path().is_ident(name))
                || text == hidden.to_token_stream().to_string();
            matters && seen.insert(text)
        });
    }

    /// `crate::error::Error` becomes `Error`.
    fn visit_path_mut(&mut self, path: &mut syn::Path) {
        let is_local = path.segments.first().is_some_and(|it| it.ident == "crate" || it.ident == "super");
        let is_module =
            |segment: &syn::PathSegment| segment.ident.to_string().starts_with(char::is_lowercase);
        if is_local && !path.segments.iter().all(is_module) {
            path.segments = path.segments.iter().skip_while(|it| is_module(it)).cloned().collect();
        }
        visit_mut::visit_path_mut(self, path);
    }

    fn visit_pat_ident_mut(&mut self, pattern: &mut syn::PatIdent) {
        pattern.mutability = None;
    }

    fn visit_receiver_mut(&mut self, receiver: &mut syn::Receiver) {
        if receiver.reference.is_none() {
            receiver.mutability = None;
        }
    }

    fn visit_macro_mut(&mut self, invocation: &mut Macro) {
        invocation.tokens = without_docs(invocation.tokens.clone());
    }
}

fn without_docs(tokens: TokenStream) -> TokenStream {
    let is_doc =
        |token: &TokenTree| matches!(token, TokenTree::Group(it) if it.to_string().starts_with("[doc ="));
    let mut kept = TokenStream::new();
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        match token {
            TokenTree::Punct(mark) if mark.as_char() == '#' && tokens.next_if(is_doc).is_some() => {}
            TokenTree::Group(group) => {
                kept.extend([TokenTree::Group(proc_macro2::Group::new(
                    group.delimiter(),
                    without_docs(group.stream()),
                ))]);
            }
            token => kept.extend([token]),
        }
    }
    kept
}
