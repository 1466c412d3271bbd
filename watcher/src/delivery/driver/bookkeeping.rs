//! Writes to Redis what the engine has done: records, checkpoints, and the log's trimming.

use std::{sync::Arc, time::Duration};

use tokio::time::{MissedTickBehavior, interval};

use super::shared::{BULK_TIMEOUT, Shared, retry};
use crate::store::{Checkpoint, ShardId, Store};

/// A crash repeats the events of up to two rounds.
const ROUND: Duration = Duration::from_millis(150);
const TRIM_EVERY: Duration = Duration::from_millis(250);
const RECORDS_PER_WRITE: usize = 1024;
const RECORD_WRITES_PER_ROUND: usize = 16;
/// Redis does nothing else while a script runs, so shards share one only up to this many changes.
const LISTINGS_PER_SCRIPT: usize = 2048;

/// One task writes both, records first, so a shard is never handed over ahead of its records.
pub async fn keep_books(shared: Arc<Shared>, epoch: u64) {
    let store = shared.store.dedicated(BULK_TIMEOUT);
    let mut rounds = interval(ROUND);
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        rounds.tick().await;
        if shared.with(|engine, now| engine.holds_lease(now)) {
            write_records(&shared, &store).await;
            write_checkpoints(&shared, &store, epoch).await;
        }
    }
}

async fn write_records(shared: &Shared, store: &Store) {
    for _ in 0..RECORD_WRITES_PER_ROUND {
        let changes = shared.with(|engine, _| engine.poll_record_changes(RECORDS_PER_WRITE));
        let spent = shared.with(|engine, _| engine.poll_spent(RECORDS_PER_WRITE));
        if changes.is_empty() && spent.is_empty() {
            return;
        }
        if !spent.is_empty() {
            retry("tidy the log", || store.unregister(&spent)).await;
        }
        let states = retry("write records", || store.change_records(&changes)).await;
        shared.with(|engine, now| {
            for (change, state) in changes.iter().zip(states) {
                engine.handle_record(change.registration(), state, now);
            }
        });
    }
}

async fn write_checkpoints(shared: &Shared, store: &Store, epoch: u64) {
    shared.with(|engine, _| engine.start_checkpoint_round());
    let (mut shards, mut due) = (ShardId::all().peekable(), Vec::<Checkpoint>::new());
    while let Some(shard) = shards.next() {
        due.extend(shared.with(|engine, now| engine.poll_checkpoint(shard, now)));
        let size: usize = due.iter().map(|checkpoint| checkpoint.changes.len()).sum();
        if due.is_empty() || size < LISTINGS_PER_SCRIPT && shards.peek().is_some() {
            continue;
        }
        retry("write a checkpoint", || {
            store.checkpoint(epoch, &shared.member, &due)
        })
        .await;
        for checkpoint in due.drain(..) {
            if shared.with(|engine, _| engine.handle_checkpointed(checkpoint.lease)) {
                shared.wakers.leases.notify_one();
            }
        }
    }
}

pub async fn trim(shared: Arc<Shared>, epoch: u64) {
    loop {
        let layout = shared.schema.borrow().slot_layout().unwrap_or_default();
        let has_archive = shared.archive.url.is_some();
        let trim = || (shared.store).trim(epoch, shared.limits, has_archive, &layout);
        let bytes = retry("trim the log", trim).await;
        shared.metrics.log_bytes.set(bytes as f64);
        tokio::time::sleep(TRIM_EVERY).await;
    }
}
