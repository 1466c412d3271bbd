//! Reads Kafka topics in a consumer group, on a thread of its own.
//!
//! The group only decides who reads which partition. Where to read comes from the offsets stored
//! with the log. Any trouble has one remedy: stop fetching, and start again from those offsets.

mod anchor;
mod client;
mod commits;
mod reader;

pub use client::{TIMEOUT, check_properties, client_config, partitions};
pub use reader::Reader;

use rdkafka::error::KafkaError;

use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error("{0}")]
    Kafka(#[from] KafkaError),
    #[error("cannot write to the log: {0}")]
    Store(#[from] StoreError),
}
