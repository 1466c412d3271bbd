//! Publishes to and consumes from Kafka or Redis streams, for the examples and the load tests.
//!
//! On Redis a topic is the stream of that name and the event is an entry's `data` field, which is
//! what the watcher reads.

mod consumer;
mod publisher;
mod target;

pub use consumer::consume;
pub use publisher::Publisher;
