//! Reads RabbitMQ through a durable queue for each topic.
//!
//! Every watcher consumes, and the broker makes one of them the queue's single active consumer. So
//! it is the broker that keeps the order: the next reader starts only once the last one's
//! unacknowledged messages are back at the front, which a lease in Redis could not ensure.

mod acks;
mod link;
mod message;
mod publisher;
mod queue;
mod reader;
mod recent;

pub use link::Link;
pub use publisher::{Publisher, browse, kept};
pub use queue::queue_name;
pub use reader::Reader;
