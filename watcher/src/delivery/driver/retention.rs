//! Trims the log, and keeps the latest event of each slot, which outlives it.
//!
//! The slots trail the log on purpose: a subscriber needs what was latest when it registered, not
//! what is latest by the time it is taken on. The short stretch between is read from the log.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;
use watcher_proto::Position;

use crate::{
    config::LogLimits,
    schema::Schema,
    store::{
        BULK_TIMEOUT, Epochs, Filling, LeaseStatus, ShardId, SlotMark, Store, StoreError,
        picture_slot, retry,
    },
    telemetry::Metrics,
};

/// The first while the log is less than half full.
const TRIM_EVERY: [Duration; 2] = [Duration::from_secs(1), Duration::from_millis(250)];
const FILL_EVERY: Duration = Duration::from_millis(500);
const ENTRIES_PER_READ: usize = 32;

pub struct Retention {
    pub limits: LogLimits,
    pub has_archive: bool,
    pub schema: watch::Receiver<Arc<Schema>>,
    pub leases: watch::Receiver<LeaseStatus>,
    pub metrics: Arc<Metrics>,
}

impl Retention {
    pub async fn trim(&self, store: &Store, epoch: u64) {
        loop {
            let layout = self.schema.borrow().slot_layout().unwrap_or_default();
            let trim = || store.trim(epoch, self.limits, self.has_archive, &layout);
            let bytes = retry("trim the log", trim).await;
            self.metrics.log_bytes.set(bytes as f64);
            let is_filling = bytes >= self.limits.max_bytes as u64 / 2;
            tokio::time::sleep(TRIM_EVERY[usize::from(is_filling)]).await;
        }
    }

    /// The owner of the first shard does this for all.
    pub async fn fill_slots(&self, store: &Store, epochs: &Epochs) {
        let store = store.dedicated(BULK_TIMEOUT);
        loop {
            // Every shard has taken on the registrations up to here, and has a round to search.
            let read = self.leases.borrow().read;
            tokio::time::sleep(FILL_EVERY).await;
            let is_mine = self.leases.borrow().owned.contains(ShardId::FIRST);
            let schema = self.schema.borrow().clone();
            if let Some(end) = read.filter(|_| is_mine)
                && let Some(layout) = schema.slot_layout()
            {
                let fill = || self.fill_page(&store, epochs, (&schema, &layout), end);
                while retry("keep the latest events", fill).await {}
            }
        }
    }

    /// Reads one page of the log into the slots. Returns whether there may be more before `end`.
    async fn fill_page(
        &self,
        store: &Store,
        epochs: &Epochs,
        (schema, layout): (&Schema, &str),
        end: Position,
    ) -> Result<bool, StoreError> {
        let mark = store.slot_mark().await?;
        let after = epochs.rewind(mark.position(layout));
        let mut items = store.page(epochs, after, ENTRIES_PER_READ).await?.items;
        items.retain(|item| item.position <= end);
        let Some(last) = items.last() else {
            return Ok(false);
        };
        let mut filling = Filling::default();
        for item in &items {
            if let Some(topic) = item.gap().filter(|it| schema.keeps_latest(it)) {
                filling.gaps.insert(topic, item.position);
            }
            if let Some(logged) = item.event().filter(|it| schema.keeps_latest(&it.topic))
                && let Ok(event) = logged.fields().parse()
            {
                let pictures = schema.pictures_filled_by(&logged.topic, &event).into_iter();
                let slots = pictures
                    .map(picture_slot)
                    .chain(schema.slots_filled_by(&logged.topic, &event));
                (filling.slots).extend(slots.map(|slot| (slot, (item.position, logged))));
            }
        }
        let (marks, max_bytes) = (
            (&mark, &SlotMark::new(layout, last.position)),
            self.limits.latest_max_bytes,
        );
        match (store.fill_slots(
            epochs.current(),
            marks,
            max_bytes,
            &schema.pictures(),
            &filling,
        ))
        .await
        {
            Ok(forgotten) => self.metrics.latest_forgotten.increment(forgotten),
            Err(StoreError::Overtaken) => return Ok(false),
            Err(error) => return Err(error),
        }
        Ok(true)
    }
}
