//! Registers a subgraph's subscriptions with Watcher, which then delivers their events.
//!
//! [`Registrar`] is the whole contract, for any server. With the default `async-graphql` feature,
//! [`graphql`] serves a schema over axum and validates and authorizes each subscription first.

mod answer;
mod check;
mod grant;
#[cfg(feature = "async-graphql")]
pub mod graphql;
mod registrar;
mod request;

pub use answer::{Accepted, Refusal};
pub use grant::Grant;
pub use registrar::{HeadUnavailable, Registrar, SetupFailed};
pub use request::{GraphQlRequest, MAX_REQUEST_BYTES};
pub use watcher_proto::{AllowList, Keyspace, OriginPattern};
pub use watcher_redis::{Redis, RedisUrl};

/// Compiles the manual's examples.
#[cfg(all(doctest, feature = "async-graphql"))]
#[doc = include_str!("../../../docs/SUBGRAPHS.md")]
struct Manual;
