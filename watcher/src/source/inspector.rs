//! Questions to a broker: whether it works, and how much it holds.

use std::collections::HashMap;

use anyhow::{Context, Result};
use watcher_redis::{Listener, Redis};

#[cfg(feature = "rabbitmq")]
use super::rabbitmq;
use super::{kafka, pubsub, redis_stream};
use crate::{config::SourceUrl, schema::Topic};

/// Tries a source once, and changes nothing there. The error says what is wrong; print it with `{:#}`. Otherwise returns the
/// topics that do not exist yet, which the watcher would wait for.
pub async fn probe(url: &SourceUrl, topics: &[&str]) -> Result<Vec<String>> {
    let mut missing = Vec::new();
    match Inspector::new(url) {
        Inspector::Kafka(observer) => {
            let topics: Vec<_> = topics.iter().map(ToString::to_string).collect();
            missing = observer.ask(move |kafka| kafka.missing(topics)).await?;
        }
        #[cfg(feature = "rabbitmq")]
        Inspector::RabbitMq(link) => link.find_exchange().await?,
        Inspector::Streams(redis) => {
            redis::cmd("PING").exec_async(&mut redis.clone()).await?;
            for &topic in topics {
                let exists = redis_stream::exists(&redis, topic).await;
                if !exists.with_context(|| format!("cannot read the stream {topic}"))? {
                    missing.push(topic.to_owned());
                }
            }
        }
        Inspector::PubSub(redis) => {
            let (patterns, channels): (Vec<_>, Vec<_>) =
                topics.iter().partition(|topic| pubsub::is_pattern(topic));
            Listener::open(&redis, &channels, &patterns).await?;
        }
    }
    Ok(missing)
}

/// Connects when first asked, and again after a failure.
pub enum Inspector {
    Kafka(kafka::LazyObserver),
    #[cfg(feature = "rabbitmq")]
    RabbitMq(Box<rabbitmq::Link>),
    Streams(Redis),
    PubSub(Redis),
}

impl Inspector {
    pub fn new(url: &SourceUrl) -> Self {
        match url {
            SourceUrl::Kafka(url) => Self::Kafka(kafka::LazyObserver::new(url)),
            #[cfg(feature = "rabbitmq")]
            SourceUrl::RabbitMq(url) => Self::RabbitMq(rabbitmq::Link::new(url).into()),
            SourceUrl::RedisStreams(url) => Self::Streams(Redis::new(url)),
            SourceUrl::RedisPubSub(url) => Self::PubSub(Redis::new(url)),
        }
    }

    /// How many of a topic's records lie beyond the log's `offsets`.
    #[cfg_attr(not(feature = "rabbitmq"), expect(unused_variables))]
    pub async fn backlog(
        &self,
        group: &str,
        topic: &Topic,
        offsets: &HashMap<String, String>,
    ) -> Result<u64> {
        match self {
            Self::Kafka(observer) => {
                let (topic, offsets) = (topic.clone(), offsets.clone());
                observer
                    .ask(move |kafka| kafka.backlog(&topic, &offsets))
                    .await
            }
            #[cfg(feature = "rabbitmq")]
            Self::RabbitMq(link) => link.depth(&rabbitmq::queue_name(group, topic)).await,
            Self::Streams(redis) => Ok(redis_stream::backlog(redis, topic, offsets).await?),
            Self::PubSub(_) => Ok(0),
        }
    }

    /// How many records a topic, queue or stream holds.
    pub async fn depth(&self, name: &str) -> Result<u64> {
        match self {
            Self::Kafka(observer) => {
                let topic = name.to_owned();
                observer.ask(move |kafka| kafka.depth(&topic)).await
            }
            #[cfg(feature = "rabbitmq")]
            Self::RabbitMq(link) => rabbitmq::kept(link, name).await,
            Self::Streams(redis) | Self::PubSub(redis) => {
                let mut length = redis::cmd("XLEN");
                Ok(length.arg(name).query_async(&mut redis.clone()).await?)
            }
        }
    }
}
