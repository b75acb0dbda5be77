//! From an error of Redis or the network to its kind, its cause and its remedy.

use redis::RedisError;

use crate::link::Dialer;
use crate::link::address::Node;
use crate::transport::{Failure, FailureKind};

const ACL: &str =
    "the documentation of `bulkhead_redis::Fleet` lists the ACL rights that a cap needs";
const MEMORY: &str =
    "Redis is full: free some memory or raise `maxmemory`, or give the fleet a Redis of its own";
const PRIMARY: &str = "the URL must lead to the primary";
const LOGIN: &str = "check the user and the password";
pub(super) const RESP3: &str = "the server must speak RESP3, as Redis does from version 6 and proxies such as twemproxy do not, and the URL must start with `rediss` if it expects TLS";

/// By what the message holds, since servers differ in their codes, above all inside a script.
const KNOWN: [(&str, FailureKind, Option<&str>); 14] = [
    ("'maxmemory'", FailureKind::OutOfMemory, Some(MEMORY)),
    ("'asking'", FailureKind::Moving, Some(ACL)),
    ("non local key", FailureKind::Moving, None),
    ("TRYAGAIN", FailureKind::Moving, None),
    ("NOPERM", FailureKind::Refused, Some(ACL)),
    ("The user executing", FailureKind::Refused, Some(ACL)),
    ("ACL failure", FailureKind::Refused, Some(ACL)),
    ("READONLY", FailureKind::Connection, Some(PRIMARY)),
    ("MASTERDOWN", FailureKind::Connection, Some(PRIMARY)),
    ("CLUSTERDOWN", FailureKind::Connection, None),
    ("NOAUTH", FailureKind::Connection, Some(LOGIN)),
    ("WRONGPASS", FailureKind::Connection, Some(LOGIN)),
    ("HELLO", FailureKind::Connection, Some(RESP3)),
    ("NOPROTO", FailureKind::Connection, Some(RESP3)),
];

/// An error that this crate found itself.
pub(super) fn error(cause: &str) -> RedisError {
    std::io::Error::other(cause).into()
}

impl Dialer {
    /// A refused login is also not used again without asking the hook.
    pub(super) fn failure(&self, node: &Node, error: &RedisError) -> Failure {
        let message = error.to_string();
        let code = error.code().unwrap_or_default();
        let known = (KNOWN.iter()).find(|(sign, ..)| code == *sign || message.contains(sign));
        let (kind, remedy) = match known {
            Some(&(_, kind, remedy)) => (kind, remedy),
            None if code.is_empty() => (FailureKind::Connection, None),
            None => (FailureKind::Refused, None),
        };
        if remedy == Some(LOGIN) {
            self.logins.distrust();
        }
        let cause = self.logins.redact(self.server.address.redact(&message));
        let text = match remedy {
            Some(remedy) => format!("{node}: {}; {remedy}", cause.trim_end_matches('.')),
            None => format!("{node}: {cause}"),
        };
        let text = text.into();
        Failure { kind, text }
    }
}
