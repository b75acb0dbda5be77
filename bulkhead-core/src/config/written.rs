//! A document in any self-describing format, before it is read as settings.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::advice::cut;

/// Settings are three tables deep. The rest is room to say what is wrong with a deeper value.
pub(super) const DEEPEST: u32 = 8;

pub(super) const LAYOUT: &str =
    "write each pool as a `[pools.NAME]` table, with settings such as `max = 8`";

pub(super) enum Written {
    Null,
    Text(String),
    /// A number or a flag, as text.
    Bare(String),
    Array,
    Table(BTreeMap<String, Self>),
}

impl Written {
    pub(super) fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Reader { depth: 0 }.deserialize(deserializer)
    }

    /// The environment has only text, so every kind of value is parsed from text.
    pub(super) fn text(&self) -> &str {
        match self {
            Self::Text(text) | Self::Bare(text) => text.trim(),
            _ => "",
        }
    }
}

/// As an error quotes it.
impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Text(text) => write!(f, "{:?}", cut(text)),
            Self::Bare(text) => f.write_str(text),
            Self::Array => f.write_str("<array>"),
            Self::Table(_) => f.write_str("<table>"),
        }
    }
}

/// Counts the depth, because each level takes stack and not every format has a limit.
#[derive(Clone, Copy)]
struct Reader {
    depth: u32,
}

impl Reader {
    fn deeper<E: Error>(self) -> Result<Self, E> {
        if self.depth == DEEPEST {
            let text = format!("the settings are nested too deeply; {LAYOUT}");
            return Err(E::custom(text));
        }
        let depth = self.depth + 1;
        Ok(Self { depth })
    }
}

impl<'de> DeserializeSeed<'de> for Reader {
    type Value = Written;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Written, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader {
    type Value = Written;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of settings, or a setting's value")
    }

    fn visit_unit<E>(self) -> Result<Written, E> {
        Ok(Written::Null)
    }

    fn visit_none<E>(self) -> Result<Written, E> {
        Ok(Written::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, value: D) -> Result<Written, D::Error> {
        self.deeper()?.deserialize(value)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Written, E> {
        Ok(Written::Bare(flag.to_string()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Written, E> {
        Ok(Written::Bare(number.to_string()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Written, E> {
        Ok(Written::Bare(number.to_string()))
    }

    fn visit_i128<E>(self, number: i128) -> Result<Written, E> {
        Ok(Written::Bare(number.to_string()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Written, E> {
        Ok(Written::Bare(format!("{number:?}")))
    }

    fn visit_str<E>(self, text: &str) -> Result<Written, E> {
        Ok(Written::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Written, A::Error> {
        while items.next_element_seed(self.deeper()?)?.is_some() {}
        Ok(Written::Array)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Written, A::Error> {
        let mut table = BTreeMap::new();
        while let Some(key) = entries.next_key::<String>()? {
            // A second `pools` has always replaced the first.
            if self.depth > 0 && table.contains_key(&key) {
                let text = format!("{:?} is given twice; remove one", cut(&key));
                return Err(A::Error::custom(text));
            }
            table.insert(key, entries.next_value_seed(self.deeper()?)?);
        }
        Ok(Written::Table(table))
    }
}
