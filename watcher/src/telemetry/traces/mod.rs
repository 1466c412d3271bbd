//! Traces, from a broker's record to its callbacks.
//!
//! The publisher decides: only a record with a sampled `traceparent` header is traced. Without
//! `--otlp-endpoint` nothing here runs, and no header is looked for.

#[cfg_attr(feature = "otlp", path = "otlp.rs")]
#[cfg_attr(not(feature = "otlp"), path = "absent.rs")]
mod export;

use std::{collections::HashMap, sync::Arc};

use watcher_proto::{Cursor, SubscriptionKey};

pub use export::{CallbackSpans, Exporter};

/// One event with a trace, on its way to one subscriber.
#[cfg_attr(not(feature = "otlp"), expect(dead_code))]
pub struct TracedDelivery {
    /// The record's `traceparent` and `tracestate`.
    pub context: HashMap<String, String>,
    pub topic: Arc<str>,
    /// Where the broker has the record.
    pub origin: String,
    pub cursor: Cursor,
    pub subscription: SubscriptionKey,
    pub request_id: Option<String>,
}
