//! What can be wrong with settings, and how to mend it.

use std::time::Duration;

use super::{Assignment, Catalog, Precedence, Setting, Spec, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Problem {
    pub(crate) message: String,
    /// A change that would cause it is refused. The others are reported only by `check`, because
    /// they cannot be mended at run time or because a later step is expected to mend them.
    pub(crate) forbidden: bool,
}

struct Findings<'a> {
    pool: &'a str,
    problems: Vec<Problem>,
}

impl Findings<'_> {
    fn add(&mut self, forbidden: bool, text: &str) {
        let message = format!("pool {:?}: {text}", self.pool);
        self.problems.push(Problem { message, forbidden });
    }

    fn report(&mut self, text: &str) {
        self.add(false, text);
    }

    fn forbid(&mut self, text: &str) {
        self.add(true, text);
    }
}

fn list(items: impl Iterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.map(|item| item.to_string()).collect();
    items.join(", ")
}

impl Spec {
    /// One sentence for each setting on which attributes disagree.
    pub(crate) fn disagreements(&self) -> impl Iterator<Item = String> {
        let disputed = |&setting: &Setting| {
            self.attributes_disagree(setting)
                && (setting != Setting::Parent || self.parent().is_none())
        };
        Setting::ALL.into_iter().filter(disputed).map(|setting| {
            let given = list(
                self.all(setting)
                    .filter(|a| a.precedence == Precedence::Attribute),
            );
            let outcome = match setting {
                Setting::Parent => "Its calls are rejected meanwhile",
                _ => "The smallest holds meanwhile, unless it is overridden at run time",
            };
            format!("attributes disagree: {given}; give it in one place only. {outcome}")
        })
    }

    fn unenforced(&self) -> Option<&Assignment> {
        (self.winner(Setting::Enforce)).filter(|enforce| enforce.value == Value::Flag(false))
    }

    fn check_alone(&self, findings: &mut Findings<'_>) {
        let limits = self.limits();
        if let Some(wait) = self.winner(Setting::MaxWait) {
            // A stronger layer may switch the queue off, and leave the deadline idle.
            let switched_off =
                (self.winner(Setting::Queue)).is_some_and(|q| q.precedence > wait.precedence);
            if limits.queue == 0 && !switched_off && wait.value != Value::Wait(Duration::MAX) {
                findings.forbid(&format!(
                    "{wait} needs a queue to wait in; set `queue` above 0, or remove `max_wait`"
                ));
            }
        }
        if let (Some(per_key), 0) = (self.winner(Setting::MaxPerKey), limits.max_per_key) {
            findings.forbid(&format!(
                "{per_key} would reject every call; make it at least 1, or leave it out for no limit"
            ));
        }
        match (self.winner(Setting::Parent), self.winner(Setting::Reserved)) {
            (Some(parent), None) => findings.forbid(&format!(
                "{parent} needs `reserved`; set it to the part of the parent that is kept for this \
                 pool, which may be 0"
            )),
            (None, Some(reserved)) => findings.forbid(&format!(
                "{reserved} needs a `parent` to reserve from; name one in the code, or remove \
                 `reserved`"
            )),
            (Some(_), Some(reserved)) => {
                if let Some(max) = self
                    .winner(Setting::Max)
                    .filter(|m| m.value < reserved.value)
                {
                    findings.forbid(&format!(
                        "{reserved} is above {max}; lower `reserved` or raise `max`"
                    ));
                }
            }
            (None, None) => {}
        }
    }
}

impl Catalog {
    pub(crate) fn problems(&self, pool: &str) -> Vec<Problem> {
        let mut findings = Findings {
            pool,
            problems: Vec::new(),
        };
        if let Some(spec) = self.get(pool) {
            spec.disagreements().for_each(|text| findings.report(&text));
            spec.check_alone(&mut findings);
            self.check_sized(spec, &mut findings);
            self.check_as_member(spec, &mut findings);
            if self.members(pool).next().is_some() {
                self.check_as_parent(spec, &mut findings);
            }
        }
        findings.problems
    }

    fn check_sized(&self, spec: &Spec, findings: &mut Findings<'_>) {
        if spec.winner(Setting::Max).is_some() {
            return;
        }
        let pool = findings.pool;
        let as_parent =
            (self.members(pool)).filter_map(|(_, member)| member.winner(Setting::Parent));
        let mentions = spec.mentions.iter().map(|(_, source)| source);
        let sources = list(mentions.chain(as_parent.map(|parent| &parent.source)));
        // A parent whose members have all left is named nowhere, and does no harm.
        if !sources.is_empty() {
            findings.report(&format!(
                "it is named {sources}, but has no `max`; check the spelling, or size it in an \
                 attribute or with `Pool::builder({pool:?}).max(n).register()`"
            ));
        }
    }

    fn check_as_member(&self, spec: &Spec, findings: &mut Findings<'_>) {
        let (Some(name), Some(parent)) = (spec.parent(), spec.winner(Setting::Parent)) else {
            return;
        };
        if name == findings.pool {
            findings.forbid(&format!(
                "{parent} makes it its own parent; name another pool, whose `max` is the total"
            ));
        } else if let Some(grandparent) = self.get(name).and_then(|p| p.winner(Setting::Parent)) {
            findings.forbid(&format!(
                "{parent} names a pool that has {grandparent}, but a parent has no parent; make \
                 both members of one pool"
            ));
        }
        if let Some(enforce) = spec.unenforced() {
            findings.forbid(&format!(
                "{enforce} would let a member pass its parent's hard total; remove `enforce`"
            ));
        }
    }

    fn check_as_parent(&self, spec: &Spec, findings: &mut Findings<'_>) {
        let shares = || {
            let members = self.members(findings.pool);
            members.filter_map(|(name, member)| {
                Some((name, member, member.winner(Setting::Reserved)?))
            })
        };
        let counts = shares().filter_map(|(_, member, _)| member.count(Setting::Reserved));
        let sum: u128 = counts.map(|count| count as u128).sum();
        if let Some(total) = spec.winner(Setting::Max) {
            if sum > spec.limits().max as u128 {
                let shares = list(shares().map(|(name, _, share)| format!("{name:?} has {share}")));
                findings.forbid(&format!(
                    "it is overbooked: its members reserve {sum} of {total} ({shares}); raise its \
                     `max` or lower a member's `reserved`"
                ));
            }
        }
        if let Some(enforce) = spec.unenforced() {
            findings.forbid(&format!(
                "{enforce} is set on a parent, whose total is always hard; remove `enforce`"
            ));
        }
        for given in spec
            .assignments
            .iter()
            .filter(|a| a.precedence.is_operators())
        {
            use Setting::{Enforce, HeadroomPercent, Max, Track};
            if ![Max, Enforce, HeadroomPercent, Track].contains(&given.setting) {
                findings.forbid(&format!(
                    "{given} has no effect on a parent, which takes no calls; set it on a member"
                ));
            }
        }
        // An attribute that gives `max` may be there only to size the parent.
        for (precedence, source) in &spec.mentions {
            let only_sizes =
                !spec.was_called && spec.all(Setting::Max).any(|max| max.source == *source);
            if *precedence == Precedence::Attribute && !only_sizes {
                findings.report(&format!(
                    "it is called {source}, but a parent takes no calls; call one of its members"
                ));
            }
        }
    }
}
