//! A Kafka record as an event.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use rdkafka::{
    Message,
    message::{BorrowedMessage, Headers},
};

use crate::{
    schema::Topic,
    source::{batch::Batch, dead_letter::Reason},
    store::EventFields,
};

pub fn push(batch: &mut Batch, topic: &Topic, message: &BorrowedMessage<'_>) {
    let origin = format!("{}:{}", message.partition(), message.offset());
    let mut record = EventFields {
        origin: origin.as_bytes(),
        data: message.payload().unwrap_or_default(),
        key: message.key(),
        headers: Vec::new(),
    };
    // rdkafka panics on a header name that is not UTF-8, and has no call that does not.
    match catch_unwind(AssertUnwindSafe(|| record.headers = headers(message))) {
        _ if message.payload().is_none() && !batch.needs_no_value(topic, &record) => {
            batch.push_tombstone()
        }
        Ok(()) => batch.push(topic, &record),
        Err(_) => {
            let detail = "a header's name is not UTF-8".to_owned();
            batch.reject(topic, &record, Reason::Undecodable, detail);
        }
    }
}

fn headers(message: &BorrowedMessage<'_>) -> Vec<(Bytes, Bytes)> {
    let headers = message.headers().into_iter().flat_map(Headers::iter);
    let copy = Bytes::copy_from_slice;
    headers
        .map(|header| {
            (
                copy(header.key.as_bytes()),
                copy(header.value.unwrap_or(b"")),
            )
        })
        .collect()
}
