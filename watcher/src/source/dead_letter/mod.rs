//! Events that could not be logged or delivered, kept where their source keeps events.
//!
//! A letter that Kafka will not take (no such topic, no permission, too large) goes to the stream
//! of the same name on `--redis`, so that it neither holds anything up nor is lost.

mod letter;
mod read;

use std::{collections::HashMap, time::Duration};

use rdkafka::{
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    error::KafkaResult,
    producer::{FutureProducer, FutureRecord},
};
use tokio::sync::OnceCell;
use tracing::warn;
use watcher_redis::Redis;

pub use letter::{DeadLetter, MissedBy, Reason};
pub use read::read_all;

use super::kafka::{TIMEOUT, client_config};
use crate::{
    config::{Infrastructure, KafkaUrl, SourceUrl},
    store::StoreError,
    telemetry::{Metrics, Throttle},
};

/// A stream of dead letters keeps about this many of the newest.
const MAX_STREAM_LENGTH: usize = 100_000;

/// Stores one subgraph's dead letters.
pub struct DeadLetters {
    subgraph: String,
    topic: String,
    sinks: HashMap<String, Sink>,
    redis: Redis,
    stored: metrics::Counter,
    reminder: Throttle,
}

enum Sink {
    /// Connected at the first letter, since most watchers never write one.
    Kafka(KafkaUrl, OnceCell<FutureProducer>),
    Redis(Redis),
}

impl DeadLetters {
    pub fn new(subgraph: &str, infrastructure: &Infrastructure, metrics: &Metrics) -> Self {
        let sink = |url: &SourceUrl| match url {
            SourceUrl::Kafka(url) => Sink::Kafka(url.clone(), OnceCell::new()),
            SourceUrl::RedisStreams(url) => Sink::Redis(Redis::new(url)),
        };
        let sources = infrastructure.sources.iter();
        Self {
            subgraph: subgraph.to_owned(),
            topic: infrastructure.dlq_topic.clone(),
            sinks: sources.map(|s| (s.name.clone(), sink(&s.url))).collect(),
            redis: Redis::new(&infrastructure.redis),
            stored: metrics.dead_letters.clone(),
            reminder: Throttle::default(),
        }
    }

    /// Resolves once a broker has acknowledged the letter.
    pub async fn store(&self, letter: &DeadLetter) -> Result<(), StoreError> {
        let json = letter.to_json(&self.subgraph);
        let mut refusal = None;
        match self.sinks.get(&letter.origin.source) {
            Some(Sink::Kafka(url, producer)) => {
                refusal = self.produce(url, producer, &json).await.err();
                if refusal.is_some() {
                    self.add_to_stream(&self.redis, &json).await?;
                }
            }
            Some(Sink::Redis(redis)) => self.add_to_stream(redis, &json).await?,
            None => self.add_to_stream(&self.redis, &json).await?,
        }
        self.stored.increment(1);
        if self.reminder.allows() {
            let (topic, offset) = (&letter.origin.topic, &letter.origin.offset);
            let kept_in_redis = refusal.map(tracing::field::display);
            warn!(
                topic,
                offset, kept_in_redis, "dead letter: {}", letter.detail
            );
        }
        Ok(())
    }

    async fn produce(
        &self,
        url: &KafkaUrl,
        producer: &OnceCell<FutureProducer>,
        json: &str,
    ) -> KafkaResult<()> {
        let producer = producer.get_or_try_init(|| self.connect(url)).await?;
        let record = FutureRecord::to(&self.topic).key(&self.subgraph);
        let sent = producer.send(record.payload(json), Duration::ZERO).await;
        sent.map(drop).map_err(|(error, _)| error)
    }

    async fn connect(&self, url: &KafkaUrl) -> KafkaResult<FutureProducer> {
        let admin: AdminClient<_> = client_config(url, &[]).create()?;
        let topic = NewTopic::new(&self.topic, 1, TopicReplication::Fixed(-1));
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
        // It may exist, or be the operator's to create. Producing shows which.
        let _ = admin.create_topics([&topic], &options).await;
        // Dropping it joins a thread.
        tokio::task::spawn_blocking(|| drop(admin));
        client_config(url, &[("message.timeout.ms", "3000")]).create()
    }

    async fn add_to_stream(&self, redis: &Redis, json: &str) -> Result<(), StoreError> {
        let mut add = redis::cmd("XADD");
        add.arg((
            &self.topic,
            "MAXLEN",
            "~",
            MAX_STREAM_LENGTH,
            "*",
            "data",
            json,
        ));
        Ok(add.exec_async(&mut redis.clone()).await?)
    }
}
