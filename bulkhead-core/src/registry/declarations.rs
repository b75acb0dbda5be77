//! The attributes of the whole program, gathered by the linker.

use crate::settings::{Catalog, Precedence, Setting, Source, Value};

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

    let mut catalog = Catalog::default();
    for declaration in declarations {
        let source = Source::Code(declaration.file, declaration.line);
        let mut spec = catalog.put(declaration.pool, None).unwrap_or_default();
        spec.extend(declaration.settings, Precedence::Attribute, &source);
        catalog.add(declaration.pool, spec);
    }
    catalog
}
