//! Polls the brokers for the lag and the dead letters' depth.
//!
//! This runs apart from the readers, since the figures matter most while those are stuck. A broker
//! that does not answer keeps its last figure; `/ready` says what is wrong with it.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use tracing::debug;
use watcher_proto::SubscriptionKey;

use super::{Ingest, dead_letter::places, ingest::offset_field, inspector::Inspector};
use crate::{
    config::{Infrastructure, SourceUrl},
    schema::Topic,
    store::ShardId,
    telemetry::Metrics,
};

const POLL: Duration = Duration::from_secs(5);

/// Each topic is reported by the owner of its shard alone, so the watchers' figures add up.
pub fn report_lag(
    name: &str,
    url: &SourceUrl,
    group: &str,
    topics: &BTreeSet<Topic>,
    ingest: &Ingest,
) -> impl Future<Output = ()> + use<> {
    let gauge = Metrics::source_lag(ingest.subgraph(), name);
    let (inspector, group) = (Inspector::new(url), group.to_owned());
    let (topics, ingest) = (topics.clone(), ingest.clone());
    async move {
        // A reload may drop the source, and its last figure must not stand for ever.
        let gauge = ZeroOnDrop(gauge);
        loop {
            tokio::time::sleep(POLL).await;
            match lag(&inspector, &group, &topics, &ingest).await {
                Ok(lag) => gauge.0.set(lag as f64),
                Err(error) => debug!("cannot measure the lag: {error:#}"),
            }
        }
    }
}

async fn lag(
    inspector: &Inspector,
    group: &str,
    topics: &BTreeSet<Topic>,
    ingest: &Ingest,
) -> Result<u64> {
    let (owned, mut lag) = (ingest.standing.borrow().owned, 0);
    for topic in topics {
        if owned.contains(ShardId::of(SubscriptionKey::of(&offset_field(
            topic, "lag",
        )))) {
            let offsets = ingest.store.offsets().await?;
            lag += inspector.backlog(group, topic, &offsets).await?;
        }
    }
    Ok(lag)
}

struct ZeroOnDrop(metrics::Gauge);

impl Drop for ZeroOnDrop {
    fn drop(&mut self) {
        self.0.set(0);
    }
}

pub fn report_depth(
    infrastructure: &Infrastructure,
    metrics: &Metrics,
) -> impl Future<Output = ()> + use<> {
    let (topic, gauge) = (
        infrastructure.dlq_topic.clone(),
        metrics.dead_letter_depth.clone(),
    );
    let places: Vec<_> = places(infrastructure).iter().map(Inspector::new).collect();
    async move {
        let mut depths = vec![0; places.len()];
        loop {
            for (place, depth) in places.iter().zip(&mut depths) {
                match place.depth(&topic).await {
                    Ok(measured) => *depth = measured,
                    Err(error) => debug!("cannot count the dead letters: {error:#}"),
                }
            }
            gauge.set(depths.iter().sum::<u64>() as f64);
            tokio::time::sleep(POLL).await;
        }
    }
}
