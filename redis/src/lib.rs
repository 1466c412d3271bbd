//! A Redis client that outlives restarts and failovers, for one server, Sentinel or Cluster.
//!
//! - Every call ends within its time-out. While Redis is down, concurrent calls share one attempt
//!   to connect and fail with it.
//! - A command that may have run is never sent again: only its caller knows if that is safe.
//! - The call after a dropped connection, repeated time-outs or `READONLY` connects afresh.
//! - With Sentinel, a primary is left within a second of another's election, even if it answers.
//!
//! TLS trusts the system's roots; with OpenSSL, `SSL_CERT_FILE` names a private CA.

mod client;
mod cluster;
mod link;
mod listener;
mod sentinel;
mod server;
mod url;

pub use crate::{
    client::Redis,
    listener::Listener,
    url::{InvalidRedisUrl, RedisUrl},
};
