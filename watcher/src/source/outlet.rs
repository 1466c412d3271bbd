//! Publishing to a source.

use anyhow::Result;
use redis::RedisResult;
use watcher_redis::Redis;

use super::kafka;
#[cfg(feature = "rabbitmq")]
use super::rabbitmq::Publisher;
use crate::config::SourceUrl;

/// A stream keeps about this many of the newest entries.
const MAX_STREAM_LENGTH: usize = 100_000;

/// Connects when first used, since most watchers never publish. Every call ends within seconds.
pub struct Outlet(Broker);

enum Broker {
    Kafka(kafka::Producer),
    #[cfg(feature = "rabbitmq")]
    RabbitMq(Box<Publisher>),
    Streams(Redis),
    PubSub(Redis),
}

impl Outlet {
    pub fn new(url: &SourceUrl) -> Self {
        Self(match url {
            SourceUrl::Kafka(url) => Broker::Kafka(kafka::Producer::new(url)),
            #[cfg(feature = "rabbitmq")]
            SourceUrl::RabbitMq(url) => Broker::RabbitMq(Publisher::new(url).into()),
            SourceUrl::RedisStreams(url) => Broker::Streams(Redis::new(url)),
            SourceUrl::RedisPubSub(url) => Broker::PubSub(Redis::new(url)),
        })
    }

    /// Publishes an event that `@watch` could read from `topic`. Resolves once the broker has
    /// acknowledged it; after an error the broker may have it all the same.
    pub async fn publish(&self, topic: &str, key: &str, json: &str) -> Result<()> {
        match &self.0 {
            Broker::Kafka(producer) => producer.send(topic, key, json).await,
            #[cfg(feature = "rabbitmq")]
            Broker::RabbitMq(publisher) => publisher.route(topic, json).await,
            Broker::Streams(redis) => Ok(add_to_stream(redis, topic, key, json).await?),
            Broker::PubSub(redis) => {
                let mut publish = redis::cmd("PUBLISH");
                Ok(publish
                    .arg((topic, json))
                    .exec_async(&mut redis.clone())
                    .await?)
            }
        }
    }

    /// Publishes to where it is kept though nobody listens: a topic, a queue or a stream.
    pub async fn keep(&self, name: &str, key: &str, json: &str) -> Result<()> {
        match &self.0 {
            #[cfg(feature = "rabbitmq")]
            Broker::RabbitMq(publisher) => publisher.enqueue(name, json).await,
            Broker::PubSub(redis) => Ok(add_to_stream(redis, name, key, json).await?),
            Broker::Kafka(_) | Broker::Streams(_) => self.publish(name, key, json).await,
        }
    }
}

pub async fn add_to_stream(redis: &Redis, stream: &str, key: &str, json: &str) -> RedisResult<()> {
    let mut add = redis::cmd("XADD");
    add.arg((stream, "MAXLEN", "~", MAX_STREAM_LENGTH, "*"));
    add.arg(("key", key, "data", json));
    add.exec_async(&mut redis.clone()).await
}
