//! Reads Kafka topics in a consumer group, on a thread of its own.
//!
//! The group only decides who reads which partition. Where to read comes from the offsets stored
//! with the log. Any trouble has one remedy: stop fetching, and start again from those offsets.

mod anchor;
mod client;
mod commits;
mod context;
mod observer;
mod producer;
mod reader;
mod record;
mod token;

pub use client::check_properties;
pub use observer::{LazyObserver, Observer};
pub use producer::Producer;
pub use reader::Reader;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error("{0}")]
    Kafka(#[from] KafkaError),
    #[error("cannot write to the log: {0}")]
    Store(#[from] StoreError),
}

/// The permission that an error says is missing, for a reader of `topics` in `group`.
fn missing_acl(error: &KafkaError, topics: &str, group: &str) -> Option<String> {
    let resource = match error.rdkafka_error_code()? {
        RDKafkaErrorCode::TopicAuthorizationFailed => format!("the topic {topics}"),
        RDKafkaErrorCode::GroupAuthorizationFailed => format!("the group {group}"),
        _ => return None,
    };
    Some(format!(
        "not authorized: this user needs an ACL that allows Read on {resource}"
    ))
}
