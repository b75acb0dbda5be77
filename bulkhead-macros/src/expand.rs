//! Generates the guarded body: a few calls into the runtime's hidden module.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{Expr, LitStr, Pat, Type};

use crate::arguments;
use crate::function::Function;
use crate::options::{Fallback, Options, Pool, Setting};
use crate::tokens::{identifiers, keep_precedence, mentions};

pub(crate) fn function(options: &Options, function: &Function) -> TokenStream {
    let runtime_crate = options.runtime_crate.as_ref();
    let runtime_crate = runtime_crate.map_or(quote!(::bulkhead_core), ToTokens::to_token_stream);
    let expansion = Expansion {
        options,
        function,
        runtime: quote!(#runtime_crate::__private),
        output: function.output(),
    };
    let guarded = if options.blocking.is_some() || options.detach.is_some() {
        expansion.owned_work()
    } else {
        expansion.in_place()
    };
    // An async block, unlike an `async fn`, must be told its type before its values can coerce.
    let guarded = match function.signature.asyncness {
        Some(_) => guarded,
        None => expansion.typed(&quote!({ #guarded })),
    };
    function.with_body(&guarded)
}

struct Expansion<'a> {
    options: &'a Options,
    function: &'a Function,
    runtime: TokenStream,
    output: Type,
}

/// Hygiene hides it from the user's variables, and the prefix from their constants.
fn local(name: &str) -> Ident {
    Ident::new(&format!("__bulkhead_{name}"), Span::mixed_site())
}

fn camel_case(option: &Ident) -> String {
    let capitalise = |word: &str| word[..1].to_uppercase() + &word[1..];
    option.to_string().split('_').map(capitalise).collect()
}

fn user(expression: &Expr) -> TokenStream {
    keep_precedence(expression.to_token_stream())
}

impl Expansion<'_> {
    fn in_place(&self) -> TokenStream {
        let (runtime, claim, entry) = (&self.runtime, self.claim(), local("entry"));
        let body = &self.function.body;
        let body = if let Some(permit) = &self.options.permit {
            quote!({ match #entry.take_permit() { #permit => #body } })
        } else {
            quote!(#body)
        };
        let on_rejection = self.on_rejection(&quote!(#entry.take_rejected()));
        // The body of an `if` or a match arm drops its own temporaries in every edition, so a
        // connection in the tail expression goes back before the permit does.
        quote! {
            let mut #entry = #runtime::enter(#claim);
            if #entry.admitted().await #body else { #on_rejection }
        }
    }

    fn owned_work(&self) -> TokenStream {
        let (runtime, claim) = (&self.runtime, self.claim());
        let [entry, work, value, rejected] = ["entry", "work", "value", "rejected"].map(local);
        let (enter, opener) = match self.options.blocking {
            Some(_) => (quote!(enter_blocking), quote!(move ||)),
            None => (quote!(enter_detached), quote!(async move)),
        };
        let permit = self.options.permit.iter();
        let captures = self.captures();
        let body = self.typed(&self.function.body.to_token_stream());
        let on_loss = if self.fallback_needs_what_the_body_takes() {
            quote!(return #runtime::lost(#rejected).await)
        } else {
            quote!(#rejected)
        };
        let on_rejection = self.on_rejection(&quote!(#rejected));
        quote! {
            let #entry = #runtime::#enter(#claim);
            let #rejected = match #entry.await {
                ::core::result::Result::Ok(mut #work) => {
                    #(let #permit = #work.take_permit();)*
                    match #work.run(#opener { #captures #body }, #runtime::unclassified).await {
                        ::core::result::Result::Ok(#value) => return #value,
                        ::core::result::Result::Err(#rejected) => #on_loss,
                    }
                }
                ::core::result::Result::Err(#rejected) => #rejected,
            };
            #on_rejection
        }
    }

    /// Makes the work own whole arguments, used or not: a closure would take only the fields that it
    /// names, and leave a guard to be dropped under it. Captures drop in order of first mention, so
    /// a bound permit comes last.
    fn captures(&self) -> TokenStream {
        let permit = self.options.permit.as_ref();
        let fallback = self.options.fallback.as_ref().map(|f| &f.value);
        let belongs_to_work = |name: &&Ident| {
            let is_used = mentions(self.function.body.stream(), name);
            match self.function.prelude() {
                None => is_used || !mentions(fallback.to_token_stream(), name),
                // The user's own async block has already chosen what to take.
                Some(_) => is_used && permit.is_some(),
            }
        };
        let capture =
            |name: &Ident| quote!(#[allow(clippy::used_underscore_binding)] let _ = &#name;);
        let mut captures = TokenStream::new();
        for argument in arguments::of(&self.function.signature) {
            let cfgs = &argument.cfgs;
            for capture in argument.names.iter().filter(belongs_to_work).map(capture) {
                captures.extend(quote!(#(#cfgs)* #capture));
            }
        }
        captures.extend(permit.map(capture));
        captures
    }

    fn fallback_needs_what_the_body_takes(&self) -> bool {
        let Some(fallback) = &self.options.fallback else {
            return false;
        };
        let arguments = arguments::of(&self.function.signature).filter(|a| !a.is_copy);
        let prepared = identifiers(self.function.prelude().unwrap_or_default());
        let mut variables = arguments.flat_map(|a| a.names).chain(prepared);
        variables.any(|name| {
            mentions(fallback.value.to_token_stream(), &name)
                && mentions(self.function.body.stream(), &name)
        })
    }

    /// `block`, after a never-taken `return` that fixes the type of the enclosing closure or future.
    fn typed(&self, block: &TokenStream) -> TokenStream {
        let (runtime, output, value) = (&self.runtime, &self.output, local("value"));
        quote! {
            if let ::core::option::Option::Some(#value) = #runtime::never::<#output>() {
                return #value;
            }
            // As an arm, a one-line body is not reported for needless braces.
            match () { () => #block }
        }
    }

    fn on_rejection(&self, rejected: &TokenStream) -> TokenStream {
        let (runtime, output) = (&self.runtime, &self.output);
        let Some(Fallback {
            rejected: binding,
            value,
        }) = &self.options.fallback
        else {
            return if self.options.attempted("fallback") {
                quote!(#runtime::mistaken())
            } else {
                quote!(<#output as #runtime::CarriesRejection>::from_rejection(#rejected))
            };
        };
        let value = user(value);
        match binding {
            Some(Pat::Type(typed)) => {
                let (binding, ty) = (&typed.pat, &typed.ty);
                quote!(match ::core::convert::identity::<#ty>(#rejected) { #binding => #value })
            }
            Some(binding) => quote!(match #rejected { #binding => #value }),
            None => quote!(match #rejected { _ => #value }),
        }
    }

    /// The key is printed here, in one statement, so it need be neither `Send` nor `Sync`.
    fn claim(&self) -> TokenStream {
        let runtime = &self.runtime;
        let pool = match &self.options.pool {
            Some(Pool::Named(name)) => self.declare(name),
            Some(Pool::Expression(pool)) => {
                let claim = Ident::new("__bulkhead_claim", pool.span());
                let pool = user(pool);
                quote!({ use #runtime::{BorrowsPool as _, NamesPool as _}; (#pool).#claim() })
            }
            None => quote!(#runtime::mistaken::<#runtime::Claim>()),
        };
        let key = self.options.key.iter().map(user);
        let weight = self.options.weight.iter().map(user);
        quote!(#pool #(.key(&(#key)))* #(.weight(#weight))*)
    }

    fn declare(&self, name: &LitStr) -> TokenStream {
        let runtime = &self.runtime;
        let settings = self.options.settings.iter().map(|(option, setting)| {
            let variant = Ident::new(&camel_case(option), Span::call_site());
            let value = match setting {
                Setting::Count(count) => {
                    let count = user(count);
                    quote!(Count(#count))
                }
                Setting::Wait(wait) => {
                    let (seconds, nanos) = (wait.as_secs(), wait.subsec_nanos());
                    quote!(Wait(::core::time::Duration::new(#seconds, #nanos)))
                }
                Setting::Pool(parent) => quote!(pool(#parent)),
            };
            quote!((#runtime::Setting::#variant, #runtime::Value::#value))
        });
        quote!({
            #[#runtime::linkme::distributed_slice(#runtime::DECLARATIONS)]
            #[linkme(crate = #runtime::linkme)]
            static __BULKHEAD_DECLARATION: #runtime::Declaration = #runtime::Declaration {
                pool: #name,
                file: ::core::file!(),
                line: ::core::line!(),
                settings: &[#(#settings),*],
            };
            static __BULKHEAD_SITE: #runtime::Site = #runtime::Site::new(#name);
            __BULKHEAD_SITE.claim()
        })
    }
}
