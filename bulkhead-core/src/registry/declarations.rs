//! The attributes of the whole program, gathered by the linker.

use std::collections::BTreeMap;

use crate::settings::{Catalog, Precedence, Setting, Source, Spec, Value};

/// One `#[bulkhead(pool = "name", ..)]`.
#[doc(hidden)]
#[derive(Debug)]
pub struct Declaration {
    pub pool: &'static str,
    pub file: &'static str,
    pub line: u32,
    pub settings: &'static [(Setting, Value)],
}

// `DECLARATIONS`, a linkme slice of them, under a name that is unique in the program.
include!(concat!(env!("OUT_DIR"), "/declarations.rs"));

pub(super) fn catalog() -> Catalog {
    let mut declarations: Vec<_> = DECLARATIONS.iter().collect();
    // The linker's order varies between builds; messages should not.
    declarations.sort_by_key(|declaration| (declaration.file, declaration.line));

    let mut specs = BTreeMap::<_, Spec>::new();
    for declaration in declarations {
        let source = Source::Code(declaration.file, declaration.line);
        let spec = specs.entry(declaration.pool).or_default();
        spec.extend(declaration.settings, Precedence::Attribute, &source);
    }
    // Each pool is added once, because that reads all of its settings.
    let mut catalog = Catalog::default();
    for (pool, spec) in specs {
        catalog.add(pool, spec);
    }
    catalog
}
