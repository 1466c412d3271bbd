//! Events that could not be logged or delivered, kept where their source keeps events.
//!
//! A letter that its source will not take (no such topic, no permission, too large) goes to the
//! stream of the same name on `--redis`, so that it neither holds anything up nor is lost.

mod letter;
mod read;

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tracing::warn;
use watcher_redis::Redis;

pub use letter::{DeadLetter, MissedBy, Reason};
pub use read::read_all;

use super::outlet::{Outlet, add_to_stream};
use crate::{
    config::{Infrastructure, NamedSource, SourceUrl},
    store::StoreError,
    telemetry::{Metrics, Throttle},
};

/// A refusal takes seconds, for which ingest waits. So after one, letters go to Redis for this long.
const REST: Duration = Duration::from_secs(60);

/// Everywhere that letters may be, once each. Pub/sub keeps nothing, so there it is a stream.
pub(super) fn places(infrastructure: &Infrastructure) -> Vec<SourceUrl> {
    let fallback = SourceUrl::RedisStreams(infrastructure.redis.clone());
    let sources = infrastructure.sources.iter();
    let all = sources.map(|source| match &source.url {
        SourceUrl::RedisPubSub(url) => SourceUrl::RedisStreams(url.clone()),
        url => url.clone(),
    });
    let (mut places, mut seen) = (Vec::from_iter(all.chain([fallback])), HashSet::new());
    places.retain(|place| seen.insert(place.to_string()));
    places
}

/// Stores one subgraph's dead letters.
pub struct DeadLetters {
    subgraph: String,
    topic: String,
    outlets: HashMap<String, Outlet>,
    /// When each source last would not take a letter.
    refused_at: Mutex<HashMap<String, Instant>>,
    redis: Redis,
    stored: metrics::Counter,
    reminder: Throttle,
}

impl DeadLetters {
    pub fn new(subgraph: &str, infrastructure: &Infrastructure, metrics: &Metrics) -> Self {
        let outlet = |source: &NamedSource| (source.name.clone(), Outlet::new(&source.url));
        let sources = infrastructure.sources.iter();
        Self {
            subgraph: subgraph.to_owned(),
            topic: infrastructure.dlq_topic.clone(),
            outlets: sources.map(outlet).collect(),
            refused_at: Mutex::default(),
            redis: Redis::new(&infrastructure.redis),
            stored: metrics.dead_letters.clone(),
            reminder: Throttle::default(),
        }
    }

    /// Resolves once a broker has acknowledged the letter.
    pub async fn store(&self, letter: &DeadLetter) -> Result<(), StoreError> {
        let json = letter.to_json(&self.subgraph);
        let mut kept = None;
        let source = &letter.origin.source;
        let is_resting = self
            .refused_at
            .lock()
            .get(source)
            .is_some_and(|at| at.elapsed() < REST);
        if let Some(outlet) = self.outlets.get(source).filter(|_| !is_resting) {
            kept = Some(outlet.keep(&self.topic, &self.subgraph, &json).await);
            if let Some(Err(_)) = kept {
                self.refused_at
                    .lock()
                    .insert(source.clone(), Instant::now());
            }
        }
        if !matches!(kept, Some(Ok(()))) {
            add_to_stream(&self.redis, &self.topic, &self.subgraph, &json).await?;
        }
        self.stored.increment(1);
        if self.reminder.allows() {
            let (topic, offset) = (&letter.origin.topic, &letter.origin.offset);
            let kept_in_redis = kept.and_then(Result::err).map(|why| format!("{why:#}"));
            warn!(
                topic,
                offset, kept_in_redis, "dead letter: {}", letter.detail
            );
        }
        Ok(())
    }
}
