//! Reads the attribute's options, and goes on after a mistake.

use std::panic::catch_unwind;
use std::time::Duration;

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::parse::discouraged::Speculative;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Expr, ExprLit, Lit, LitStr, Pat, Path, Token, UnOp};

use crate::mistakes::Mistakes;

/// Every option, as it should be written.
const EXAMPLES: [(&str, &str); 15] = [
    ("pool", "pool = \"email\""),
    ("max", "max = 10"),
    ("queue", "queue = 16"),
    ("max_wait", "max_wait = \"50ms\""),
    ("max_per_key", "max_per_key = 5"),
    ("queue_per_key", "queue_per_key = 5"),
    ("parent", "parent = \"db\""),
    ("reserved", "reserved = 5"),
    ("key", "key = tenant"),
    ("weight", "weight = body.len()"),
    ("fallback", "fallback = None"),
    ("permit", "permit = slot"),
    ("blocking", "blocking"),
    ("detach", "detach"),
    ("crate", "crate = my_bulkhead"),
];

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) pool: Option<Pool>,
    pub(crate) settings: Vec<(Ident, Setting)>,
    pub(crate) key: Option<Expr>,
    pub(crate) weight: Option<Expr>,
    pub(crate) fallback: Option<Fallback>,
    pub(crate) permit: Option<Ident>,
    pub(crate) blocking: Option<Ident>,
    pub(crate) detach: Option<Ident>,
    pub(crate) runtime_crate: Option<Path>,
    /// The options that were given, even wrongly or misspelt, so that none is also called missing.
    attempted: Vec<&'static str>,
}

pub(crate) enum Pool {
    Named(LitStr),
    Expression(Expr),
}

pub(crate) enum Setting {
    Count(Expr),
    Wait(Duration),
    Pool(LitStr),
}

pub(crate) struct Fallback {
    pub(crate) rejected: Option<Pat>,
    pub(crate) value: Expr,
}

impl Options {
    pub(crate) fn parse(attribute: TokenStream, mistakes: &mut Mistakes) -> Self {
        let mut options = Self::default();
        let mut given = Vec::new();
        let parse_all = |input: ParseStream<'_>| {
            while !input.is_empty() {
                let attempt = input.fork();
                match options.parse_one(&attempt, &mut given) {
                    Ok(()) if attempt.is_empty() || attempt.peek(Token![,]) => {}
                    Ok(()) => mistakes.push(attempt.error("put a `,` between options")),
                    Err(error) => {
                        mistakes.push(error);
                        while !attempt.is_empty() && !attempt.peek(Token![,]) {
                            attempt.parse::<TokenTree>()?;
                        }
                    }
                }
                input.advance_to(&attempt);
                input.parse::<Option<Token![,]>>()?;
            }
            Ok(())
        };
        if let Err(error) = parse_all.parse2(attribute) {
            mistakes.push(error);
        }
        if !options.attempted("pool") {
            let message = "`#[bulkhead]` needs a pool; add `pool = \"name\"`";
            mistakes.push(Error::new(Span::call_site(), message));
        }
        options
    }

    pub(crate) fn attempted(&self, option: &str) -> bool {
        self.attempted.contains(&option)
    }

    pub(crate) fn setting(&self, option: &str) -> Option<&(Ident, Setting)> {
        self.settings.iter().find(|(name, _)| name == option)
    }

    fn parse_one(&mut self, input: ParseStream<'_>, given: &mut Vec<Ident>) -> syn::Result<()> {
        let name = Ident::parse_any(input)
            .map_err(|_| input.error("expected an option's name, as in `pool = \"email\"`"))?;
        let equals: Option<Token![=]> = input.parse()?;
        let value = equals.map(|_| input.parse::<Expr>());

        let (option, example) = self.recognise(&name)?;
        if given.contains(&name) {
            let message = format!("`{option}` is given twice; remove one");
            return Err(Error::new_spanned(name, message));
        }
        given.push(name.clone());

        if option == example {
            if equals.is_some() {
                let message = format!("`{option}` takes no value; write just `{option}`");
                return Err(Error::new_spanned(name, message));
            }
            match option {
                "blocking" => self.blocking = Some(name),
                _ => self.detach = Some(name),
            }
            return Ok(());
        }
        let Some(Ok(value)) = value else {
            let message = format!("`{option}` needs a value, as in `{example}`");
            return Err(Error::new_spanned(name, message));
        };
        self.set(name, &value).map_err(|expected| {
            Error::new_spanned(value, format!("`{option}` {expected}, as in `{example}`"))
        })
    }

    fn recognise(&mut self, name: &Ident) -> syn::Result<(&'static str, &'static str)> {
        let written = name.to_string();
        let likeness = |option: &str| strsim::normalized_damerau_levenshtein(&written, option);
        let (option, example) = (EXAMPLES.into_iter())
            .max_by(|a, b| likeness(a.0).total_cmp(&likeness(b.0)))
            .unwrap_or_default();
        let is_near = likeness(option) > 0.5;
        if is_near {
            self.attempted.push(option);
        }
        let advice = if option == written {
            return Ok((option, example));
        } else if written == "enforce" {
            "set `enforce` with `Pool::builder` or in the settings file".into()
        } else if is_near {
            format!("did you mean `{option}`?")
        } else {
            format!("the options are `{}`", EXAMPLES.map(|e| e.0).join("`, `"))
        };
        let message = format!("unknown option `{written}`; {advice}");
        Err(Error::new_spanned(name, message))
    }

    /// The error says what the value should have been.
    fn set(&mut self, name: Ident, value: &Expr) -> Result<(), String> {
        match name.to_string().as_str() {
            "pool" if literal(value).is_none() => self.pool = Some(Pool::Expression(value.clone())),
            "pool" => self.pool = Some(Pool::Named(pool_name(value)?)),
            "parent" => self.settings.push((name, Setting::Pool(pool_name(value)?))),
            "max_wait" => self.settings.push((name, Setting::Wait(duration(value)?))),
            "key" => self.key = Some(value.clone()),
            "weight" => self.weight = Some(count(value)?),
            "fallback" => self.fallback = Some(fallback(value)?),
            "permit" => {
                let variable = path(value).and_then(Path::get_ident);
                self.permit = Some(variable.ok_or("takes a name for a variable")?.clone());
            }
            "crate" => self.runtime_crate = Some(path(value).ok_or("takes a path")?.clone()),
            _ => self.settings.push((name, Setting::Count(count(value)?))),
        }
        Ok(())
    }
}

/// Looks through the invisible delimiters of `macro_rules!` fragments.
fn ungroup(value: &Expr) -> &Expr {
    match value {
        Expr::Group(group) => ungroup(&group.expr),
        _ => value,
    }
}

fn literal(value: &Expr) -> Option<&Lit> {
    match ungroup(value) {
        Expr::Lit(ExprLit { lit, .. }) => Some(lit),
        _ => None,
    }
}

pub(crate) fn literal_count(value: &Expr) -> Option<u64> {
    match literal(value)? {
        Lit::Int(int) if ["", "usize"].contains(&int.suffix()) => int.base10_parse().ok(),
        _ => None,
    }
}

fn path(value: &Expr) -> Option<&Path> {
    match ungroup(value) {
        Expr::Path(path) => Some(&path.path),
        _ => None,
    }
}

fn count(value: &Expr) -> Result<Expr, &'static str> {
    let is_negative = matches!(ungroup(value), Expr::Unary(u) if matches!(u.op, UnOp::Neg(_)));
    if is_negative || literal(value).is_some() && literal_count(value).is_none() {
        return Err("takes a whole number that fits `usize`");
    }
    Ok(value.clone())
}

fn pool_name(value: &Expr) -> Result<LitStr, &'static str> {
    match literal(value) {
        Some(Lit::Str(name)) if name.value().is_empty() => Err("needs a name that is not empty"),
        Some(Lit::Str(name)) => Ok(name.clone()),
        _ => Err("takes a pool's name in quotes"),
    }
}

fn duration(value: &Expr) -> Result<Duration, String> {
    const EXPECTED: &str = "takes a number and a unit, in quotes";
    match literal(value) {
        // humantime would take a bare zero, which could be meant as "no deadline".
        Some(Lit::Str(text)) if text.value() != "0" => {
            let text = text.value();
            // It panics when a sum of parts overflows.
            catch_unwind(|| humantime::parse_duration(&text))
                .unwrap_or(Err(humantime::DurationError::NumberOverflow))
                .map_err(|error| format!("{EXPECTED} ({error})"))
        }
        _ => Err(EXPECTED.into()),
    }
}

fn fallback(value: &Expr) -> Result<Fallback, &'static str> {
    let Expr::Closure(closure) = ungroup(value) else {
        return Ok(Fallback {
            rejected: None,
            value: value.clone(),
        });
    };
    if closure.inputs.len() != 1 || closure.asyncness.is_some() {
        return Err("takes `|rejected| value`, which may await, or just a value");
    }
    Ok(Fallback {
        rejected: closure.inputs.first().cloned(),
        value: (*closure.body).clone(),
    })
}
