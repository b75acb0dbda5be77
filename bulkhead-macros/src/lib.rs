//! The `#[bulkhead]` attribute. Depend on `bulkhead-core`, which re-exports and documents it.

#![forbid(unsafe_code)]

mod arguments;
mod expand;
mod function;
mod mistakes;
mod options;
mod tokens;
mod validate;

use proc_macro::TokenStream;

use crate::function::Function;
use crate::mistakes::Mistakes;
use crate::options::Options;

#[proc_macro_attribute]
pub fn bulkhead(attribute: TokenStream, item: TokenStream) -> TokenStream {
    let mut mistakes = Mistakes::default();
    let mut options = Options::parse(attribute.into(), &mut mistakes);
    validate::settings(&options, &mut mistakes);

    // The item is emitted whatever the mistakes, so that its callers and editors keep working.
    let mut output = match Function::parse(item.clone().into()) {
        Ok(function) => {
            validate::against_function(&mut options, &function, &mut mistakes);
            expand::function(&options, &function)
        }
        Err(error) => {
            mistakes.push(error);
            item.into()
        }
    };
    output.extend(mistakes.into_compile_errors());
    output.into()
}
