//! What every reader does with a batch.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
    time::Duration,
};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tokio::sync::watch;
use tracing::warn;
use watcher_proto::{Position, SubscriptionKey};

use super::{
    batch::Batch,
    dead_letter::{DeadLetter, DeadLetters},
    format::Decoder,
};
use crate::{
    config::LogLimits,
    schema::Topic,
    store::{NewEntry, OffsetMove, Standing, Store, StoreError},
    telemetry::{Metrics, Throttle},
};

/// A reader's way into one subgraph's log.
#[derive(Clone)]
pub struct Ingest {
    pub store: Store,
    pub standing: watch::Receiver<Standing>,
    pub limits: LogLimits,
    pub decoder: Decoder,
    pub dead_letters: Arc<DeadLetters>,
    pub metrics: Arc<Metrics>,
    pub buried: Buried,
}

/// The records that have become dead letters since the last append. If the next fails, they are
/// fetched again.
#[derive(Clone, Default)]
pub struct Buried(Arc<Mutex<HashSet<SubscriptionKey>>>);

impl Ingest {
    pub(super) fn subgraph(&self) -> &str {
        self.store.keys().subgraph()
    }

    pub(super) fn batch(&self) -> Batch {
        Batch::new(self.decoder.clone())
    }

    /// Stores the batch's dead letters, then appends it and moves the offsets past it. After an
    /// error that [`StoreError::is_pause`], the same batch may be offered again.
    pub(super) async fn append(
        &self,
        epoch: u64,
        batch: &mut Batch,
        moves: &[OffsetMove],
    ) -> Result<Position, StoreError> {
        let decoded = batch.finish_decoding().await;
        decoded.map_err(|outage| StoreError::Registry(outage.to_string()))?;

        try_join_all(batch.rejected.iter().map(|letter| self.bury(letter))).await?;
        batch.rejected.clear();

        let max_bytes = self.limits.max_bytes;
        let head = self.store.append(epoch, max_bytes, moves, &batch.entries);
        let head = head.await.inspect_err(|error| {
            static REMINDER: LazyLock<Throttle> = LazyLock::new(Throttle::default);
            if error.is_pause() && REMINDER.allows() {
                warn!("ingest is paused: {error}");
            }
        })?;
        self.buried.0.lock().clear();
        self.metrics.ingested.increment(batch.events);
        self.metrics.tombstones.increment(batch.tombstones);
        for entry in &batch.entries {
            if let NewEntry::Gap(topic, reason) = entry {
                self.metrics.gaps.increment(1);
                warn!(topic = &*topic.name, "events may be lost: {reason}");
            }
        }
        Ok(head)
    }

    async fn bury(&self, letter: &DeadLetter) -> Result<(), StoreError> {
        let record = SubscriptionKey::of(&format!("{:?} {}", letter.origin, letter.event.data));
        if !self.buried.0.lock().contains(&record) {
            self.dead_letters.store(letter).await?;
            self.buried.0.lock().insert(record);
        }
        Ok(())
    }

    /// Waits for a full log to be trimmed, or the registry to answer. Nothing is missed meanwhile.
    pub(super) async fn pause(&self) {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// The field of the offsets hash for one part of a topic. Only the topic can hold a space.
pub(super) fn offset_field(topic: &Topic, part: impl std::fmt::Display) -> String {
    format!("{} {part} {}", topic.source, topic.name)
}
