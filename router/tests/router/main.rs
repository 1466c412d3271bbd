//! The real `watcher-router` binary, between real sockets and a subgraph that the tests steer.

// Clippy's exemption for tests does not reach their helpers.
#![allow(clippy::unwrap_used)]

mod backpressure;
mod callbacks;
mod deduplication;
mod federation;
mod lifecycle;
mod limits;
mod origins;
mod queries;
mod streams;
mod support;
mod websocket;
