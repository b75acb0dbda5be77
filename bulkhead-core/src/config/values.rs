//! One setting and its value, as an operator writes them.

use std::str;
use std::time::Duration;

use super::advice::{cut, settable, suggest_setting};
use super::written::Written;
use crate::settings::limits::UNLIMITED;
use crate::settings::setting::{HEADROOM_ADVICE, STACK_ADVICE};
use crate::settings::{Assignment, Precedence, Setting, Source, Value};

pub(super) fn setting(name: &str) -> Option<Setting> {
    Setting::ALL.into_iter().find(|known| known.name() == name)
}

/// `None` for a null.
pub(super) fn assignment(
    name: &str,
    written: &Written,
    precedence: Precedence,
    source: Source,
) -> Result<Option<Assignment>, String> {
    let Some(setting) = setting(name) else {
        return Err(unknown_setting(name, written, &source));
    };
    if matches!(written, Written::Null) {
        return Ok(None);
    }
    let value = parse(setting, &written.text().to_ascii_lowercase())
        .and_then(|value| setting.range_error(&value).map_or(Ok(value), Err))
        .map_err(|fix| format!("`{name} = {written}` {source} cannot be used; {fix}"))?;
    Ok(Some(Assignment {
        setting,
        value,
        precedence,
        source,
    }))
}

fn unknown_setting(name: &str, written: &Written, source: &Source) -> String {
    let quoted = cut(name);
    if matches!(written, Written::Table(_)) {
        return format!(
            "{quoted:?} {source} is a table, not a setting; put a pool's name in quotes if it has \
             a dot, as in `[pools.\"api.v2\"]`"
        );
    }
    let names = settable().collect::<Vec<_>>().join(", ");
    let nearest = suggest_setting(name);
    format!("unknown setting {quoted:?} {source};{nearest} use one of {names}")
}

/// `text` is in lower case. The error says what to write.
fn parse(setting: Setting, text: &str) -> Result<Value, &'static str> {
    let count = |text: &str, fix| text.parse().map(Value::Count).or(Err(fix));
    let wait = |fix| duration(text).map(Value::Wait).ok_or(fix);
    match setting {
        Setting::Parent => Err("a pool's parent is set in the code, so remove it here"),
        Setting::Enforce | Setting::FairKeys | Setting::Adaptive | Setting::Track => {
            text.parse().map(Value::Flag).or(Err("write true or false"))
        }
        Setting::Max | Setting::Queue | Setting::MaxPerKey | Setting::QueuePerKey => match text {
            "unlimited" => Ok(Value::Count(UNLIMITED)),
            _ => count(text, "write a whole number from 0, or \"unlimited\""),
        },
        Setting::Reserved | Setting::Min => count(text, "write a whole number from 0"),
        Setting::HeadroomPercent => {
            let number = text.strip_suffix('%').map_or(text, str::trim_end);
            count(number, HEADROOM_ADVICE)
        }
        Setting::StackSize => count(text, STACK_ADVICE),
        Setting::MaxWait => match text {
            "unlimited" => Ok(Value::Wait(Duration::MAX)),
            // In some libraries this is "do not wait", and in others "wait for ever".
            "0" => Err(
                "to reject at once, write `queue = 0` in its place; to wait with no deadline, \
                 write \"unlimited\"; or else write a number and a unit, such as \"250ms\"",
            ),
            _ => wait("write a number and a unit, such as \"250ms\" or \"1.5s\", or \"unlimited\""),
        },
        Setting::LifoAfter => match text {
            "unlimited" | "never" => Ok(Value::Wait(Duration::MAX)),
            _ => wait(
                "write a number and a unit, such as \"100ms\", or \"0s\" for always, or \"never\"",
            ),
        },
    }
}

/// Adds up parts such as `1m` and `30s`. Given them all at once, `humantime` panics if their sum
/// overflows; one part alone cannot make it.
fn duration(text: &str) -> Option<Duration> {
    let same_part = |a: &u8, b: &u8| !a.is_ascii_alphabetic() || b.is_ascii_alphabetic();
    let parts = text.as_bytes().chunk_by(same_part).map(|part| {
        // `humantime` would take a zero without a unit.
        let part = str::from_utf8(part).ok().filter(|&part| part != "0")?;
        humantime::parse_duration(part).ok()
    });
    parts.reduce(|sum, part| sum?.checked_add(part?))?
}
