//! Reads what follows an option's `=`. An error says what the value should have been.

use std::time::Duration;

use proc_macro2::Ident;
use syn::{BinOp, Expr, ExprLit, Lit, LitStr, Pat, Path, UnOp};

pub(crate) type Read<T> = Result<T, String>;

pub(crate) enum Pool {
    Named(LitStr),
    Expression(Expr),
}

pub(crate) struct Fallback {
    pub(crate) rejected: Option<Pat>,
    pub(crate) value: Expr,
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

fn negated(value: &Expr) -> Option<&Expr> {
    match ungroup(value) {
        Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => Some(&unary.expr),
        _ => None,
    }
}

fn integer(value: &Expr, ty: &str) -> Option<u64> {
    match literal(value)? {
        Lit::Int(int) if ["", ty].contains(&int.suffix()) => int.base10_parse().ok(),
        _ => None,
    }
}

pub(crate) fn literal_count(value: &Expr) -> Option<u64> {
    integer(value, "usize")
}

/// A literal, or literals in the ways that sizes are written: `8 << 20` and `8 * 1024 * 1024`.
pub(crate) fn literal_size(value: &Expr) -> Option<u64> {
    let Expr::Binary(binary) = ungroup(value) else {
        return literal_count(value);
    };
    let (left, right) = (literal_size(&binary.left)?, literal_size(&binary.right)?);
    match binary.op {
        BinOp::Mul(_) => left.checked_mul(right),
        BinOp::Shl(_) => left.checked_mul(1_u64.checked_shl(right.try_into().ok()?)?),
        _ => None,
    }
}

pub(crate) fn count(value: &Expr) -> Read<Expr> {
    if negated(value).is_some() || literal(value).is_some() && literal_count(value).is_none() {
        return Err("takes a whole number that fits `usize`".into());
    }
    Ok(value.clone())
}

pub(crate) fn priority(value: &Expr) -> Read<Expr> {
    let (magnitude, largest) = match negated(value) {
        Some(magnitude) => (magnitude, i8::MIN.unsigned_abs()),
        None => (value, i8::MAX.unsigned_abs()),
    };
    let fits = integer(magnitude, "i8").is_some_and(|written| written <= largest.into());
    if literal(magnitude).is_some() && !fits {
        return Err("takes an `i8`, from -128 to 127".into());
    }
    Ok(value.clone())
}

pub(crate) fn deadline(value: &Expr) -> Read<Expr> {
    match literal(value) {
        Some(_) => Err("takes an `Instant` (for a length of time, use `max_wait`)".into()),
        None => Ok(value.clone()),
    }
}

pub(crate) fn classifier(value: &Expr) -> Read<Expr> {
    let is_wrong = match ungroup(value) {
        Expr::Closure(closure) => closure.inputs.len() != 1 || closure.asyncness.is_some(),
        other => literal(other).is_some(),
    };
    if is_wrong {
        return Err("takes a plain function from a reference to the value to an `Outcome`".into());
    }
    Ok(value.clone())
}

pub(crate) fn path(value: &Expr) -> Read<Path> {
    match ungroup(value) {
        Expr::Path(path) => Ok(path.path.clone()),
        _ => Err("takes a path".into()),
    }
}

pub(crate) fn variable(value: &Expr) -> Read<Ident> {
    let variable = path(value).ok().and_then(|path| path.get_ident().cloned());
    variable.ok_or_else(|| "takes a name for a variable".into())
}

pub(crate) fn pool(value: &Expr) -> Read<Pool> {
    match literal(value) {
        Some(_) => pool_name(value).map(Pool::Named),
        None => Ok(Pool::Expression(value.clone())),
    }
}

pub(crate) fn pool_name(value: &Expr) -> Read<LitStr> {
    match literal(value) {
        Some(Lit::Str(name)) if name.value().is_empty() => {
            Err("needs a name that is not empty".into())
        }
        Some(Lit::Str(name)) => Ok(name.clone()),
        _ => Err("takes a pool's name in quotes".into()),
    }
}

pub(crate) fn duration(value: &Expr) -> Read<Duration> {
    const EXPECTED: &str = "takes a number and a unit, in quotes";
    let Some(Lit::Str(text)) = literal(value) else {
        return Err(EXPECTED.into());
    };
    // To humantime, `M` is a month.
    let text = text.value().trim().to_ascii_lowercase();
    if text.is_empty() {
        return Err(EXPECTED.into());
    }
    // humantime can panic as it adds up the parts, so it gets one at a time.
    let same_part = |a: &u8, b: &u8| !a.is_ascii_alphabetic() || b.is_ascii_alphabetic();
    let mut total = Duration::ZERO;
    for part in text.as_bytes().chunk_by(same_part) {
        // humantime would take a bare zero, which could be meant as "never".
        if part == b"0" {
            return Err(EXPECTED.into());
        }
        let part = humantime::parse_duration(&String::from_utf8_lossy(part))
            .map_err(|error| format!("{EXPECTED} ({error})"))?;
        total = total.checked_add(part).ok_or("takes a shorter time")?;
    }
    Ok(total)
}

pub(crate) fn fallback(value: &Expr) -> Read<Fallback> {
    let Expr::Closure(closure) = ungroup(value) else {
        return Ok(Fallback {
            rejected: None,
            value: value.clone(),
        });
    };
    if closure.inputs.len() != 1 || closure.asyncness.is_some() {
        return Err("takes `|rejected| value`, which may await, or just a value".into());
    }
    Ok(Fallback {
        rejected: closure.inputs.first().cloned(),
        value: (*closure.body).clone(),
    })
}

#[cfg(test)]
mod tests {
    use syn::parse_quote;

    use super::*;

    fn read(text: &str) -> Read<Duration> {
        duration(&parse_quote!(#text))
    }

    #[test]
    fn units_have_no_case() {
        assert_eq!(read("5M"), Ok(Duration::from_secs(300)));
        assert_eq!(read("250MS"), Ok(Duration::from_millis(250)));
        assert_eq!(read("1H 30Min"), Ok(Duration::from_secs(5400)));
    }

    #[test]
    fn a_duration_in_small_letters_means_what_it_does_to_humantime() {
        let texts = [
            "0s",
            "1h30m",
            " 1 h\t30 min ",
            "1.5s",
            "1s 5µs",
            "1 000ms",
            "2months",
            "1s\u{a0}1ms\u{a0}",
            "18446744073709551615s 999ms",
        ];
        for text in texts {
            let expected = humantime::parse_duration(text).unwrap();
            assert_eq!(read(text), Ok(expected), "{text:?}");
        }
    }

    #[test]
    fn a_duration_that_lacks_a_unit_or_overflows_is_an_error() {
        let texts = [
            "",
            " ",
            "0",
            " 0 ",
            "1s0",
            "1s 5",
            "s",
            "-1s",
            "18446744073709551616s",
            "18446744073709551615s 1000ms",
            "18446744073709551615.5s 0.5s",
        ];
        for text in texts {
            assert!(read(text).is_err(), "{text:?}");
        }
    }
}
