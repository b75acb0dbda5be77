//! Where a service's caps are kept.

use std::fmt;
use std::sync::Arc;

use bulkhead_core::Pool;
use once_cell::sync::OnceCell;

use crate::builder::CapBuilder;
use crate::driver::Thread;
use crate::error::{Error, Problem};
use crate::link::address::Address;
use crate::link::keys::Keys;
use crate::link::tls::Tls;
use crate::link::{Link, Server};

/// The replicas of a service, and the Redis that they share. Clones are cheap.
///
/// It needs Redis 6 or later, or Valkey. Each cap has one connection. They all run on one thread of
/// the fleet's own, so a busy or blocked runtime delays no renewal, and none is needed.
///
/// # URLs
///
/// | Server | URL |
/// |---|---|
/// | Single | `redis://cache:6379`, `redis://:password@cache/2`, `redis://user:password@cache` |
/// | Cluster | `redis://node-a:7000,node-b:7000`. One node will do: the others are learnt from it. |
/// | Sentinel | `redis+sentinel://user:password@a:26379,b:26379/mymaster/0` |
/// | TLS | `rediss://…` or `rediss+sentinel://…` |
///
/// `valkey` and `valkeys` mean the same as `redis` and `rediss`. In a password, percent-encode `/`,
/// `?`, `#` and `%`. With Sentinel, the login is the primary's; if the sentinels need one, add
/// `?sentinel_username=…&sentinel_password=…`.
///
/// TLS uses the provider that the process has installed for rustls, or else *ring*.
///
/// # ACL rights
///
/// ```text
/// ~bulkhead:* &bulkhead:* +evalsha +script|load +info +subscribe +publish +time
/// +hmget +hset +hgetall +hdel +zadd +zrange +zrem +pexpire +del
/// ```
///
/// Add `+cluster|slots` in a cluster, and `+select` for a database other than 0. `-@dangerous`
/// takes away `info`, so give it back: a failover is recognised by the server's `run_id`.
#[derive(Clone)]
pub struct Fleet {
    server: Arc<Server>,
    namespace: Arc<str>,
    thread: Arc<OnceCell<Thread>>,
}

impl Fleet {
    /// Describes a fleet, without connecting. Pools with one name, in one namespace, share a cap.
    ///
    /// # Errors
    ///
    /// If the URL is malformed, or the namespace is empty or has white space at either end.
    pub fn new(url: &str, namespace: &str) -> Result<Self, Error> {
        let address = Address::parse(url)?;
        match namespace.trim() {
            "" => return Err(Problem::BlankNamespace.into()),
            trimmed if trimmed != namespace => return Err(Problem::PaddedNamespace.into()),
            _ => {}
        }
        let tls = Tls::default();
        Ok(Self {
            server: Arc::new(Server { address, tls }),
            namespace: namespace.into(),
            thread: Arc::default(),
        })
    }

    /// Trusts these certificate authorities, given as PEM, instead of the system's.
    ///
    /// # Errors
    ///
    /// If the URL is not for TLS, or the text holds no usable certificate.
    pub fn root_certificates(mut self, pem: impl AsRef<[u8]>) -> Result<Self, Error> {
        self.tls()?.trust(pem.as_ref())?;
        Ok(self)
    }

    /// Presents this certificate chain to the server. Both it and its key are given as PEM.
    ///
    /// # Errors
    ///
    /// If the URL is not for TLS, either text is unusable, or the key is not the certificate's.
    pub fn client_certificate(
        mut self,
        chain: impl AsRef<[u8]>,
        key: impl AsRef<[u8]>,
    ) -> Result<Self, Error> {
        self.tls()?.identify(chain.as_ref(), key.as_ref())?;
        Ok(self)
    }

    /// Begins a cap of `limit` permits for `pool` and its namesakes in all replicas together.
    ///
    /// A limit above 10⁹ acts as 10⁹.
    pub fn cap(&self, pool: &Pool, limit: usize) -> CapBuilder {
        CapBuilder::new(self.clone(), pool.clone(), limit)
    }

    fn tls(&mut self) -> Result<&mut Tls, Problem> {
        let server = Arc::make_mut(&mut self.server);
        (server.address.tls.then_some(&mut server.tls)).ok_or(Problem::NoTls)
    }

    pub(crate) fn thread(&self) -> Result<&Thread, Problem> {
        (self.thread.get_or_try_init(Thread::start)).map_err(Problem::Thread)
    }

    /// Each link is a new replica, so that a restarted process never takes over the old one's record.
    pub(crate) fn link(&self, pool: &str) -> Link {
        let keys = Keys::new(&self.namespace, pool, rand::random());
        Link::new(self.server.clone(), keys)
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fleet")
            .field("nodes", &self.server.address.nodes)
            .field("namespace", &self.namespace)
            .finish_non_exhaustive()
    }
}
