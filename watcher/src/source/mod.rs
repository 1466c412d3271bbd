//! Ingest: from the brokers into the event log, and dead letters back.
//!
//! Every decodable record is appended once, in its partition's order. The append and the source's
//! offset are one script, which refuses a reader that is not where the log is. Where a reader
//! cannot prove that it saw everything, it appends a gap marker.

mod batch;
pub mod dead_letter;
mod format;
mod gauges;
mod ingest;
mod inspector;
mod kafka;
mod outlet;
mod pubsub;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
mod redis_stream;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

pub use format::{Decoder, Undecoded};
pub use ingest::Ingest;
pub use inspector::probe;
pub use kafka::check_properties;
pub use outlet::Outlet;

use crate::{
    config::{Infrastructure, SourceUrl, UnknownSource},
    schema::{Schema, Topic},
    telemetry::{Condition, Health},
};

/// What a schema needs read, and from where.
#[derive(Clone, Debug)]
pub struct Intake(BTreeMap<Arc<str>, (SourceUrl, BTreeSet<Topic>)>);

impl Intake {
    pub fn of(schema: &Schema, infrastructure: &Infrastructure) -> Result<Self, UnknownSource> {
        let mut sources = BTreeMap::new();
        for topic in schema.topics() {
            let url = infrastructure.source(&topic.source)?;
            let source = sources.entry(topic.source.clone());
            let (_, topics) = source.or_insert((url, BTreeSet::new()));
            topics.insert(topic.clone());
        }
        Ok(Self(sources))
    }

    pub fn has_same_topics(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.0.values(), other.0.values());
        ours.map(|source| &source.1)
            .eq(theirs.map(|source| &source.1))
    }
}

/// The running readers of one subgraph.
pub struct Readers {
    conditions: Vec<Condition>,
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl Readers {
    pub fn start(
        intake: &Intake,
        ingest: &Ingest,
        infrastructure: &Infrastructure,
        health: &Health,
    ) -> Self {
        let (stop, tasks) = (CancellationToken::new(), TaskTracker::new());
        let subgraph = ingest.subgraph();
        let mut conditions = Vec::new();
        let mut condition = |what: String| {
            let condition = health.condition(format!("{what} for {subgraph}"));
            conditions.push(condition.clone());
            condition
        };
        for (name, (source, topics)) in &intake.0 {
            let group = infrastructure.consumer_group(subgraph, name);
            let lag = gauges::report_lag(name, source, &group, topics, ingest);
            let lag = stop.clone().run_until_cancelled_owned(lag);
            tasks.spawn(lag.in_current_span());
            match source {
                SourceUrl::Kafka(url) => {
                    let reader = kafka::Reader {
                        url: url.clone(),
                        group,
                        topics: topics.iter().cloned().collect(),
                        ingest: ingest.clone(),
                        condition: condition(source.to_string()),
                    };
                    tasks.spawn(reader.run(stop.clone()).in_current_span());
                }
                #[cfg(feature = "rabbitmq")]
                SourceUrl::RabbitMq(url) => {
                    for topic in topics {
                        let condition = condition(format!("{} on {source}", topic.name));
                        let reader = rabbitmq::Reader::new(url, &group, topic, ingest, condition);
                        tasks.spawn(reader.run(stop.clone()).in_current_span());
                    }
                }
                SourceUrl::RedisPubSub(url) => {
                    for topic in topics {
                        let condition = condition(format!("Redis channel {}", topic.name));
                        let reader = pubsub::Reader::new(url, topic, ingest, condition);
                        tasks.spawn(reader.run(stop.clone()).in_current_span());
                    }
                }
                SourceUrl::RedisStreams(url) => {
                    for topic in topics {
                        let condition = condition(format!("Redis stream {}", topic.name));
                        let reader = redis_stream::Reader::new(url, topic, ingest, condition);
                        let run = stop.clone().run_until_cancelled_owned(reader.run());
                        tasks.spawn(run.in_current_span());
                    }
                }
            }
        }
        let depth = gauges::report_depth(infrastructure, &ingest.metrics);
        let depth = stop.clone().run_until_cancelled_owned(depth);
        tasks.spawn(depth.in_current_span());
        tasks.close();
        Self {
            conditions,
            stop,
            tasks,
        }
    }

    /// Resolves once nothing that is published can be missed.
    pub async fn ready(&self) {
        while !self.conditions.iter().all(Condition::holds) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Stops reading. Leaving a consumer group is worth a short wait, but an unreachable broker
    /// must not hold a shutdown up.
    pub async fn stop(&self) {
        self.stop.cancel();
        let _ = tokio::time::timeout(Duration::from_secs(3), self.tasks.wait()).await;
    }
}
