//! What a signature shows about arguments that `blocking` or `detach` will move.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::visit::{self, Visit};
use syn::{Attribute, FnArg, Lifetime, PatIdent, ReceiverKind, Signature, Type};
use syn::{ParenthesizedGenericArguments, TraitBound, TypeFnPtr, TypeReference};

const PRIMITIVES: [&str; 16] = [
    "bool", "char", "f32", "f64", "i8", "i16", "i32", "i64", "i128", "isize", "u8", "u16", "u32",
    "u64", "u128", "usize",
];

pub(crate) struct Argument<'a> {
    /// The variables that its pattern binds.
    pub(crate) names: Vec<Ident>,
    /// Whether it has neither a `mut` nor an attribute, other than a `cfg`.
    pub(crate) is_plain: bool,
    pub(crate) cfgs: Vec<&'a Attribute>,
    pub(crate) is_receiver: bool,
    /// Its first borrow that is not `'static`.
    pub(crate) borrow: Option<TokenStream>,
    /// False whenever the signature alone cannot tell.
    pub(crate) is_copy: bool,
}

pub(crate) fn of(signature: &Signature) -> impl Iterator<Item = Argument<'_>> {
    signature.inputs.iter().map(|input| {
        let mut scan = Scan::default();
        let (attributes, is_copy) = match input {
            FnArg::Typed(typed) => {
                scan.visit_pat(&typed.pat);
                scan.visit_type(&typed.ty);
                (&typed.attrs, is_copy(&typed.ty))
            }
            FnArg::Receiver(receiver) => {
                let name = receiver.self_token;
                scan.names.push(name.into());
                match &receiver.kind {
                    ReceiverKind::Reference(and, lifetime, mutable) => {
                        scan.borrowed(lifetime.as_ref(), quote!(#and #lifetime #mutable #name));
                    }
                    ReceiverKind::Typed(_, ty) => scan.visit_type(ty),
                    _ => {}
                }
                let is_shared = matches!(receiver.kind, ReceiverKind::Reference(_, _, None));
                (&receiver.attrs, is_shared)
            }
        };
        let is_cfg = |attribute: &&Attribute| attribute.path().is_ident("cfg");
        Argument {
            names: scan.names,
            is_plain: !scan.has_mut && attributes.iter().all(|attribute| is_cfg(&attribute)),
            cfgs: attributes.iter().filter(is_cfg).collect(),
            is_receiver: matches!(input, FnArg::Receiver(_)),
            borrow: scan.borrow,
            is_copy,
        }
    })
}

fn is_copy(ty: &Type) -> bool {
    match ty {
        Type::Group(group) => is_copy(&group.elem),
        Type::Reference(reference) => reference.mutability.is_none(),
        Type::Path(path) => PRIMITIVES.iter().any(|name| path.path.is_ident(name)),
        _ => false,
    }
}

#[derive(Default)]
struct Scan {
    names: Vec<Ident>,
    has_mut: bool,
    borrow: Option<TokenStream>,
}

impl Scan {
    fn borrowed(&mut self, lifetime: Option<&Lifetime>, tokens: impl ToTokens) {
        if lifetime.is_none_or(|lifetime| lifetime.ident != "static") {
            self.borrow.get_or_insert_with(|| tokens.to_token_stream());
        }
    }
}

impl Visit<'_> for Scan {
    fn visit_pat_ident(&mut self, pattern: &PatIdent) {
        self.names.push(pattern.ident.clone());
        self.has_mut |= pattern.mutability.is_some();
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_type_reference(&mut self, reference: &TypeReference) {
        self.borrowed(reference.lifetime.as_ref(), reference);
        visit::visit_type_reference(self, reference);
    }

    fn visit_lifetime(&mut self, lifetime: &Lifetime) {
        self.borrowed(Some(lifetime), lifetime);
    }

    // `fn(&T)`, `Fn(&T)` and `for<'a> Trait<'a>` accept borrows, but hold none.
    fn visit_type_fn_ptr(&mut self, _: &TypeFnPtr) {}

    fn visit_parenthesized_generic_arguments(&mut self, _: &ParenthesizedGenericArguments) {}

    fn visit_trait_bound(&mut self, bound: &TraitBound) {
        if bound.lifetimes.is_none() {
            visit::visit_trait_bound(self, bound);
        }
    }
}
