//! Declares the list in which the linker gathers a program's attributes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    let list = list_name(&out);
    let code = format!(
        "#[doc(hidden)]\n\
         #[linkme::distributed_slice]\n\
         pub static {list}: [Declaration];\n\
         pub use {list} as DECLARATIONS;\n"
    );
    fs::write(out.join("declarations.rs"), code)
}

/// The linker's section is named after the list, so each copy of this crate in a program needs a
/// name of its own. Cargo gives each copy its own directory. The path that leads there is left out,
/// to keep builds reproducible.
fn list_name(out: &Path) -> String {
    let mut hasher = DefaultHasher::new();
    out.parent().and_then(Path::file_name).hash(&mut hasher);
    format!("BULKHEAD_DECLARATIONS_{:016X}", hasher.finish())
}
