//! What the example subgraphs share: a command line, an HTTP server, and a store with an outbox.

mod outbox;
mod service;
mod store;

use std::time::SystemTime;

use async_graphql::SimpleObject;
use watcher_subgraph::graphql::directives::{cursor, previous_cursor};

pub use service::Service;
pub use store::{Event, Page, Store};

/// The time in RFC 3339, to the millisecond.
pub fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}

/// An event's cursor fields, for `#[graphql(flatten)]`. The watcher fills them in.
#[derive(Default, SimpleObject)]
pub struct Cursors {
    /// This event's position, for a subscription's `after`. Null outside a subscription.
    #[graphql(directive = cursor::apply())]
    cursor: Option<String>,
    /// The cursor of the event before this one on the subscription, if known.
    #[graphql(directive = previous_cursor::apply())]
    previous_cursor: Option<String>,
}
