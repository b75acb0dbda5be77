//! Mistakes that take two options, or an option and the function, to see.

use syn::visit::{self, Visit};
use syn::{Expr, Ident, Path};

use crate::arguments;
use crate::function::Function;
use crate::mistakes::Mistakes;
use crate::options::{Options, Pool, Setting, literal_count};
use crate::tokens::{awaits, mentions};

pub(crate) fn settings(options: &Options, mistakes: &mut Mistakes) {
    if let Some(Pool::Expression(_)) = options.pool {
        for (name, _) in &options.settings {
            let message = format!(
                "`{name}` cannot be set beside a pool expression; set it where that pool is built, \
                 or name a global pool in quotes: `pool = \"name\"`"
            );
            mistakes.at(name, message);
        }
        return;
    }

    for option in ["max", "max_per_key"] {
        let Some((written, limit)) = count(options, option) else {
            continue;
        };
        let weight = options.weight.as_ref();
        if limit == 0 {
            let message = format!(
                "`{option} = 0` would reject every call; make it at least 1, or \
                 `bulkhead_core::UNLIMITED` for no limit"
            );
            mistakes.at(written, message);
        } else if weight.and_then(literal_count) > Some(limit) {
            let message = format!(
                "this weight can never fit `{option} = {limit}`; lower it or raise `{option}`"
            );
            mistakes.at(weight, message);
        }
    }

    if let Some((name, _)) = options.setting("max_wait") {
        if !options.attempted("queue") || matches!(count(options, "queue"), Some((_, 0))) {
            let message = "`max_wait` needs a queue to wait in; set `queue` above 0, as in \
                           `queue = 16`, or remove `max_wait`";
            mistakes.at(name, message);
        }
    }
    membership(options, mistakes);
}

fn membership(options: &Options, mistakes: &mut Mistakes) {
    if let Some((name, Setting::Pool(parent))) = options.setting("parent") {
        if !options.attempted("reserved") {
            let message = "`parent` needs `reserved`; add the part of the parent that is kept for \
                           this pool, as in `reserved = 5`, which may be 0";
            mistakes.at(name, message);
        }
        if matches!(&options.pool, Some(Pool::Named(pool)) if pool.value() == parent.value()) {
            let message = "a pool cannot be its own parent; name another pool, whose `max` is the \
                           total";
            mistakes.at(parent, message);
        }
    }
    if let Some((written, reserved)) = count(options, "reserved") {
        if let Some((_, max)) = count(options, "max").filter(|&(_, max)| reserved > max) {
            let message = format!("`reserved` is above `max = {max}`; lower it or raise `max`");
            mistakes.at(written, message);
        }
        let weight = options.weight.as_ref();
        if weight.and_then(literal_count) > Some(reserved.max(1)) {
            let message = format!(
                "a member's weight cannot be above both 1 and `reserved = {reserved}`, because its \
                 siblings could starve it; lower the weight or raise `reserved`"
            );
            mistakes.at(weight, message);
        }
    }
}

/// A setting that is written as a literal.
fn count<'a>(options: &'a Options, option: &str) -> Option<(&'a Expr, u64)> {
    match options.setting(option)? {
        (_, Setting::Count(written)) => Some((written, literal_count(written)?)),
        _ => None,
    }
}

/// Removes the options that it reports, so that the compiler does not report them again.
pub(crate) fn against_function(
    options: &mut Options,
    function: &Function,
    mistakes: &mut Mistakes,
) {
    let generics = &function.signature.generics;
    let arguments = arguments::of(&function.signature).flat_map(|argument| argument.names);
    let mut search = LocalNames {
        types: generics.type_params().map(|ty| ty.ident.clone()).collect(),
        values: arguments
            .chain(generics.const_params().map(|n| n.ident.clone()))
            .collect(),
        found: None,
    };
    options.settings.retain(|(name, setting)| {
        if let Setting::Count(value) = setting {
            search.visit_expr(value);
        }
        let local = search.found.take();
        if let Some(local) = &local {
            let message = format!(
                "`{name}` is read once for the whole program, so it cannot use `{local}`; use a \
                 `const` item, or size the pool with `Pool::builder(name).register()`"
            );
            mistakes.at(local, message);
        }
        local.is_none()
    });

    let before = mistakes.count();
    owned_work(options, function, mistakes);
    if mistakes.count() > before {
        (options.blocking, options.detach) = (None, None);
    }
}

/// Finds a use of something that exists only inside the function or its `impl`.
struct LocalNames {
    types: Vec<Ident>,
    values: Vec<Ident>,
    found: Option<Ident>,
}

impl Visit<'_> for LocalNames {
    fn visit_path(&mut self, path: &Path) {
        let first = path.segments.first().map(|segment| &segment.ident);
        let is_local = |first: &&Ident| {
            *first == "Self"
                || self.types.contains(first)
                || self.values.iter().any(|v| path.is_ident(v))
        };
        self.found = self.found.take().or(first.filter(is_local).cloned());
        visit::visit_path(self, path);
    }
}

fn owned_work(options: &Options, function: &Function, mistakes: &mut Mistakes) {
    let Some(option) = options.blocking.as_ref().or(options.detach.as_ref()) else {
        return;
    };
    let body = function.body.stream();
    for argument in arguments::of(&function.signature) {
        // Statements before an async block may use a borrow to prepare something owned.
        let is_moved = function.prelude().is_none()
            || argument
                .names
                .iter()
                .any(|name| mentions(body.clone(), name));
        if let (Some(borrow), true) = (argument.borrow, is_moved) {
            let fix = if argument.is_receiver {
                "take `self: Arc<Self>`"
            } else {
                "take an owned value, such as a `String` or an `Arc`"
            };
            let message = format!(
                "a `{option}` body can outlive its caller, so it cannot borrow from it; {fix}"
            );
            mistakes.at(borrow, message);
        }
    }

    let Some(blocking) = &options.blocking else {
        return;
    };
    if let Some(detach) = &options.detach {
        let message = "`blocking` already runs to its end if the caller goes away; remove `detach`";
        mistakes.at(detach, message);
    }
    if let Some(weight) = &options.weight {
        let message = "a `blocking` call takes one thread and one permit; remove `weight`";
        mistakes.at(weight, message);
    }
    for token in awaits(body) {
        let message = format!(
            "a `{blocking}` body is synchronous and cannot `.await`; use `detach` for async work, \
             or put `#[bulkhead]` above an attribute that adds the `.await`"
        );
        mistakes.at(token, message);
    }
}
