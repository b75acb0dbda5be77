//! The `#[bulkhead]` attribute. Depend on `bulkhead-core`, which re-exports and documents it.

#![forbid(unsafe_code)]

mod arguments;
mod captures;
mod expand;
mod function;
mod mistakes;
mod name;
mod options;
mod tokens;
mod validate;
mod value;

use proc_macro::TokenStream;

use crate::function::Function;
use crate::mistakes::Mistakes;
use crate::name::Name;
use crate::options::Options;

#[proc_macro_attribute]
pub fn bulkhead(attribute: TokenStream, item: TokenStream) -> TokenStream {
    let mut mistakes = Mistakes::default();
    let options = Options::parse(attribute.into(), &mut mistakes);
    validate::numbers(&options, &mut mistakes);

    // The item is emitted whatever the mistakes, so that its callers and editors keep working.
    let mut output = match Function::parse(item.clone().into(), options.attempted(Name::Sync)) {
        Ok(function) => {
            let plan = validate::plan(&options, &function, &mut mistakes);
            expand::function(&options, &plan, &function)
        }
        Err(error) => {
            mistakes.push(validate::copied_by_mockall(item.clone().into()).unwrap_or(error));
            item.into()
        }
    };
    output.extend(mistakes.into_compile_errors());
    output.into()
}
