//! One setting and its value, as an operator writes them.

use std::panic::catch_unwind;
use std::time::Duration;

use toml::Value as Written;

use crate::settings::limits::UNLIMITED;
use crate::settings::{Assignment, Precedence, Setting, Source, Value};

pub(super) fn assignment(
    name: &str,
    written: &Written,
    precedence: Precedence,
    source: Source,
) -> Result<Assignment, String> {
    let Some(setting) = Setting::ALL.into_iter().find(|known| known.name() == name) else {
        if written.is_table() {
            return Err(format!(
                "{name:?} {source} is a table, not a setting; put a pool's name in quotes if it has \
                 a dot, as in `[pools.\"api.v2\"]`"
            ));
        }
        let settable = Setting::ALL.into_iter().filter(|&s| s != Setting::Parent);
        let names: Vec<_> = settable.map(Setting::name).collect();
        let nearest = suggest(name, names.iter().map(|&name| name.into()));
        let names = names.join(", ");
        return Err(format!(
            "unknown setting {name:?} {source};{nearest} use one of {names}"
        ));
    };

    // The environment has only text, so every kind of value is read from text.
    let (text, shown) = match written {
        Written::String(text) => (text.trim().to_owned(), format!("{text:?}")),
        Written::Integer(number) => (number.to_string(), number.to_string()),
        Written::Boolean(flag) => (flag.to_string(), flag.to_string()),
        Written::Float(number) => (String::new(), format!("{number:?}")),
        other => (String::new(), format!("<{}>", other.type_str())),
    };
    match parse(setting, &text) {
        Ok(value) => Ok(Assignment {
            setting,
            value,
            precedence,
            source,
        }),
        Err(fix) => Err(format!("`{name} = {shown}` {source} cannot be used; {fix}")),
    }
}

fn parse(setting: Setting, text: &str) -> Result<Value, &'static str> {
    const DURATION: &str =
        "write a number and a unit, such as \"250ms\" or \"1.5s\", or \"unlimited\"";
    let unlimited = text.eq_ignore_ascii_case("unlimited");
    match setting {
        Setting::Parent => Err("a pool's parent is set in the code, so remove it here"),
        Setting::Enforce | Setting::FairKeys | Setting::Adaptive | Setting::Track => {
            (text.to_ascii_lowercase().parse())
                .map(Value::Flag)
                .or(Err("write true or false"))
        }
        Setting::MaxWait | Setting::LifoAfter if unlimited => Ok(Value::Wait(Duration::MAX)),
        // humantime would take a bare zero, which could be meant as "no deadline".
        Setting::MaxWait if text == "0" => Err(DURATION),
        // It panics when a sum of parts overflows.
        Setting::MaxWait | Setting::LifoAfter => {
            match catch_unwind(|| humantime::parse_duration(text)) {
                Ok(Ok(wait)) => Ok(Value::Wait(wait)),
                _ => Err(DURATION),
            }
        }
        Setting::Reserved | Setting::HeadroomPercent | Setting::Min | Setting::StackSize => {
            (text.parse().map(Value::Count)).or(Err("write a whole number from 0"))
        }
        _ if unlimited => Ok(Value::Count(UNLIMITED)),
        _ => (text.parse().map(Value::Count))
            .or(Err("write a whole number from 0, or \"unlimited\"")),
    }
}

/// A clause that names the nearest candidate, or nothing if none is near.
pub(super) fn suggest(written: &str, candidates: impl Iterator<Item = String>) -> String {
    let written = written.to_lowercase();
    candidates
        .map(|candidate| {
            (
                strsim::normalized_damerau_levenshtein(&written, &candidate.to_lowercase()),
                candidate,
            )
        })
        .filter(|(likeness, _)| *likeness > 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, nearest)| format!(" did you mean {nearest:?}? If not,"))
        .unwrap_or_default()
}
