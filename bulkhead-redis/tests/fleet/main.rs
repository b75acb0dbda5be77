//! Caps against real servers, which the tests start on loopback.
//!
//! Those that need a server are ignored; `.ci/redis` runs them. `REDIS_SERVER` names another program
//! than `redis-server`, such as `valkey-server`.

mod access;
mod calls;
mod failover;
mod lifecycle;
mod outages;
mod redis_server;
mod support;
mod without_redis;
