//! Keeps one cap connected to Redis, and carries its requests. It knows nothing of permits.

pub(crate) mod address;
mod connection;
pub(crate) mod keys;
pub(crate) mod tls;

use std::future::pending;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use redis::RedisResult;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use crate::link::address::{Address, Node};
use crate::link::connection::{Connection, Failure, failure};
use crate::link::keys::Keys;
use crate::link::tls::Tls;
use crate::protocol::message::{Hint, Reply, Request};

/// Attempts to connect start this far apart, each with the next node. They overlap, so that a node
/// that hangs delays nothing and a distant one still has time to answer.
const REDIAL: Duration = Duration::from_millis(200);
/// While attempts hang, since one that is stuck in a DNS lookup keeps a thread.
const SLOW_REDIAL: Duration = Duration::from_millis(500);
const DIAL_TIMEOUT: Duration = Duration::from_secs(2);
const MOST_RETRIES: usize = 3;

/// How to reach Redis.
#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) address: Address,
    pub(crate) tls: Tls,
}

pub(crate) enum Event {
    Connected,
    Reply(Reply),
    Hint(Hint),
    /// There is no connection now, and the link is trying for another. `for_now` until other nodes,
    /// or a fresh connection, have failed too.
    Failed {
        why: String,
        for_now: bool,
    },
}

type Answer = Pin<Box<dyn Future<Output = RedisResult<Reply>> + Send>>;

pub(crate) struct Link {
    server: Arc<Server>,
    keys: Arc<Keys>,
    /// The URL's nodes, and after them those that a cluster last named.
    nodes: Vec<Node>,
    next_node: usize,
    /// How many more failures in a row are no outage yet.
    retries: usize,
    dial_at: Option<Instant>,
    dialing: JoinSet<Result<Connection, Failure>>,
    connection: Option<Connection>,
    answer: Option<Answer>,
}

impl Link {
    pub(crate) fn new(server: Arc<Server>, keys: Keys) -> Self {
        Self {
            nodes: server.address.nodes.clone(),
            retries: server.address.nodes.len().min(MOST_RETRIES) - 1,
            server,
            keys: keys.into(),
            next_node: 0,
            dial_at: None,
            dialing: JoinSet::new(),
            connection: None,
            answer: None,
        }
    }

    /// Sends a request, which ends in [`Event::Reply`] or [`Event::Failed`].
    pub(crate) fn send(&mut self, request: &Request, patience: Duration) {
        let Some(connection) = &self.connection else {
            return;
        };
        let answer = timeout(patience, connection.ask(request));
        self.answer = Some(Box::pin(async {
            (answer.await).unwrap_or_else(|_| Err(failure("no answer in time")))
        }));
    }

    /// The next event. Dropping the future loses none.
    pub(crate) async fn event(&mut self) -> Event {
        let Some(connection) = &mut self.connection else {
            return self.dial().await;
        };
        let answer = async {
            match &mut self.answer {
                Some(answer) => answer.await,
                None => pending().await,
            }
        };
        let outcome = tokio::select! {
            biased;
            reply = answer => reply,
            hint = connection.hint() => match hint {
                Some(hint) => return Event::Hint(hint),
                None => Err(failure("the connection closed")),
            },
        };
        self.answer = None;
        match outcome {
            Ok(reply) => {
                self.retries = self.nodes.len().min(MOST_RETRIES);
                Event::Reply(reply)
            }
            // Whatever the error, the keys may now be on another server.
            Err(error) => {
                let node = connection.node.clone();
                self.connection = None;
                self.failed(&(node, error))
            }
        }
    }

    async fn dial(&mut self) -> Event {
        loop {
            tokio::select! {
                biased;
                Some(Ok(dialed)) = self.dialing.join_next() => return match dialed {
                    Ok(connection) => self.adopt(connection),
                    Err(failure) => self.failed(&failure),
                },
                () = sleep_until(self.dial_at.unwrap_or_else(Instant::now)) => self.dial_next_node(),
            }
        }
    }

    fn dial_next_node(&mut self) {
        let node = self.nodes[self.next_node % self.nodes.len()].clone();
        self.next_node = self.next_node.wrapping_add(1);
        let are_hanging = self.dialing.len() >= 2;
        self.dial_at = Some(Instant::now() + if are_hanging { SLOW_REDIAL } else { REDIAL });
        let (server, keys) = (self.server.clone(), self.keys.clone());
        self.dialing.spawn(async move {
            let found = timeout(DIAL_TIMEOUT, Connection::find(&server, keys, node.clone())).await;
            found.unwrap_or_else(|_| Err((node, failure("no connection in time"))))
        });
    }

    fn adopt(&mut self, mut connection: Connection) -> Event {
        self.dialing = JoinSet::new();
        self.nodes.truncate(self.server.address.nodes.len());
        connection.peers.retain(|peer| !self.nodes.contains(peer));
        self.nodes.append(&mut connection.peers);
        self.connection = Some(connection);
        Event::Connected
    }

    fn failed(&mut self, (node, error): &Failure) -> Event {
        let cause = self.server.address.redact(&error.to_string());
        // Redis 7.0 and later servers word a refusal inside a script differently.
        let is_denied = ["The user executing", "ACL failure"]
            .iter()
            .any(|text| cause.contains(text));
        let advice = if is_denied || error.code() == Some("NOPERM") {
            "; the documentation of `bulkhead_redis::Fleet` lists the ACL rights that a cap needs"
        } else {
            ""
        };
        let for_now = self.retries > 0;
        self.retries = self.retries.saturating_sub(1);
        let why = format!("{node}: {cause}{advice}");
        Event::Failed { why, for_now }
    }
}
