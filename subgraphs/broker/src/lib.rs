//! Publishes to and consumes from Kafka, RabbitMQ or Redis, for the examples and the load tests.
//!
//! On Redis a topic is the stream of that name and the event is an entry's `data` field, which is
//! what the watcher reads. RabbitMQ needs the feature `rabbitmq`.

mod consumer;
mod publisher;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
mod target;

pub use consumer::consume;
pub use publisher::Publisher;
