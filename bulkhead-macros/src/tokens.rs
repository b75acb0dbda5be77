//! Questions about code that is left as tokens.

use proc_macro2::{Delimiter, Group, Ident, TokenStream, TokenTree};
use syn::Expr;
use syn::ext::IdentExt;

/// `group` with other contents. Its span carries the user's edition, and so their drop order.
pub(crate) fn refill(group: &Group, contents: TokenStream) -> Group {
    let mut refilled = Group::new(group.delimiter(), contents);
    refilled.set_span(group.span());
    refilled
}

/// Parenthesises `macro_rules!` fragments. The compiler forgets their invisible delimiters once a
/// macro has handled them, which would turn `$sum * 2` into `1 + 1 * 2`.
pub(crate) fn keep_precedence(tokens: impl IntoIterator<Item = TokenTree>) -> TokenStream {
    let protect = |token| {
        let TokenTree::Group(group) = token else {
            return token;
        };
        let contents = keep_precedence(group.stream());
        if group.delimiter() == Delimiter::None && has_operator(contents.clone()) {
            Group::new(Delimiter::Parenthesis, contents).into()
        } else {
            refill(&group, contents).into()
        }
    };
    tokens.into_iter().map(protect).collect()
}

fn has_operator(fragment: TokenStream) -> bool {
    match syn::parse2(fragment) {
        Ok(Expr::Unary(unary)) => !matches!(*unary.expr, Expr::Lit(_)),
        Ok(
            Expr::Binary(_)
            | Expr::Cast(_)
            | Expr::Closure(_)
            | Expr::Range(_)
            | Expr::Reference(_),
        ) => true,
        _ => false,
    }
}

pub(crate) fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

fn is_punct(token: &TokenTree, punct: char) -> bool {
    matches!(token, TokenTree::Punct(found) if found.as_char() == punct)
}

pub(crate) fn delimited(token: &TokenTree, delimiter: Delimiter) -> Option<&Group> {
    match token {
        TokenTree::Group(group) if group.delimiter() == delimiter => Some(group),
        _ => None,
    }
}

/// Every token that is not a group, at any depth.
fn leaves(tokens: TokenStream) -> Vec<TokenTree> {
    let open = |token| match token {
        TokenTree::Group(group) => leaves(group.stream()),
        leaf => vec![leaf],
    };
    tokens.into_iter().flat_map(open).collect()
}

pub(crate) fn identifiers(tokens: TokenStream) -> impl Iterator<Item = Ident> {
    leaves(tokens).into_iter().filter_map(|token| match token {
        TokenTree::Ident(ident) => Some(ident),
        _ => None,
    })
}

/// Whether the code may use this variable, perhaps inside a format string.
pub(crate) fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    let name = name.unraw();
    let placeholders = [format!("{{{name}}}"), format!("{{{name}:")];
    leaves(tokens).iter().any(|token| match token {
        TokenTree::Ident(ident) => ident.unraw() == name,
        TokenTree::Literal(text) => placeholders.iter().any(|p| text.to_string().contains(p)),
        _ => false,
    })
}

/// Each `await` that is not inside a nested async block, function or closure.
pub(crate) fn awaits(tokens: TokenStream) -> Vec<TokenTree> {
    let mut found = Vec::new();
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        if is_word(&token, "async") {
            tokens.next_if(|next| is_word(next, "move"));
            // A closure's body need not be one block, so skip its whole statement.
            let is_closure = tokens.peek().is_some_and(|next| is_punct(next, '|'));
            tokens.find(|next| {
                is_punct(next, ';') || !is_closure && delimited(next, Delimiter::Brace).is_some()
            });
        } else if is_punct(&token, '.') {
            found.extend(tokens.next_if(|next| is_word(next, "await")));
        } else if let TokenTree::Group(group) = token {
            found.extend(awaits(group.stream()));
        }
    }
    found
}
