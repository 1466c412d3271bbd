//! Keeps this watcher's leases, follows the epochs, and leaves when told to.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info, warn};

use super::{
    adoption, bookkeeping, latest, log,
    shared::{Shared, retry},
};
use crate::{
    shard,
    store::{Bid, Epochs, LEASE, ShardSet, Standing},
};

const RENEW_EVERY: Duration = Duration::from_millis(200);

/// Returns once `stop` is cancelled and every shard has been handed over.
pub async fn hold(shared: &Arc<Shared>, stop: &CancellationToken) {
    let store = shared.store.dedicated(LEASE);
    let mut epoch_tasks = JoinSet::new();
    let (mut epoch, mut members, mut share) = (0, Vec::new(), ShardSet::default());
    let (mut leaving_since, mut has_waited) = (None, false);
    loop {
        if stop.is_cancelled() {
            leaving_since.get_or_insert_with(Instant::now);
            share = ShardSet::default();
        }
        let (held, sent_at) = shared.with(|engine, now| (engine.leases(), now));
        let bid = Bid {
            member: &shared.member,
            // Having waited for Redis, it may come back ahead of watchers that still hold shards.
            epoch: epoch.max(has_waited.into()),
            held,
            wanted: share,
            leaving: leaving_since.is_some(),
        };
        let reply = store.settle(&bid).await;
        if bid.leaving && bid.held.is_empty() {
            return;
        }

        match reply {
            Err(error) => {
                has_waited = true;
                shared.redis.fail(error);
            }
            Ok(reply) => {
                if reply.epochs.current() != epoch {
                    epoch_tasks.shutdown().await;
                    epoch_tasks = open_epoch(shared, &reply.epochs, epoch == 0).await;
                    epoch = reply.epochs.current();
                }
                let mut serving = reply.members.clone();
                serving.sort();
                if serving != members {
                    share = shard::share_of(&shared.member, &serving);
                    info!(
                        watchers = serving.len(),
                        shards = share.iter().count(),
                        "shards shared out"
                    );
                    members = serving;
                    shared.wakers.leases.notify_one();
                }
                let is_urgent =
                    leaving_since.is_some_and(|at| at.elapsed() > shared.drain_timeout / 2);
                shared.with(|engine, now| {
                    engine.handle_lease(&bid, &reply, sent_at, now);
                    engine.handle_share(share, is_urgent, now);
                });
                shared.metrics.shards_unowned.set(reply.unowned);
                shared.standing.send_replace(Standing {
                    epoch,
                    owned: reply.held.iter().map(|lease| lease.shard).collect(),
                    read: reply.read,
                    delivered: reply.delivered,
                });
                shared.redis.pass();
            }
        }
        tokio::select! {
            () = tokio::time::sleep(RENEW_EVERY) => {}
            () = shared.wakers.leases.notified() => {}
            () = stop.cancelled(), if leaving_since.is_none() => {}
        }
    }
}

/// Starts the tasks that read and write the log.
async fn open_epoch(shared: &Arc<Shared>, epochs: &Epochs, is_first: bool) -> JoinSet<()> {
    shared.with(|engine, now| engine.handle_epochs(epochs.clone(), now));
    if !is_first {
        warn!("Redis has a new primary or was emptied; restoring what it forgot");
    } else if let Ok(end) = shared.store.end(epochs).await {
        // Without it the tail starts at the log's beginning, which is only slower.
        shared.with(|engine, _| engine.handle_log_end(end));
    }
    let mut tasks = JoinSet::new();
    tasks.spawn(log::tail(shared.clone(), epochs.clone()).in_current_span());
    tasks.spawn(log::sweep(shared.clone(), epochs.clone()).in_current_span());
    tasks.spawn(latest::keep_slots(shared.clone(), epochs.clone()).in_current_span());
    tasks.spawn(latest::search(shared.clone(), epochs.clone()).in_current_span());
    tasks.spawn(adoption::adopt(shared.clone(), epochs.clone()).in_current_span());
    tasks.spawn(bookkeeping::keep_books(shared.clone(), epochs.current()).in_current_span());
    tasks.spawn(bookkeeping::trim(shared.clone(), epochs.current()).in_current_span());
    tasks.spawn(publish_schema(shared.clone()).in_current_span());
    tasks.spawn(check_eviction(shared.clone()).in_current_span());
    tasks
}

async fn check_eviction(shared: Arc<Shared>) {
    let policy = retry("ask Redis how it evicts", || shared.store.eviction_policy()).await;
    if let Some(policy) = policy.filter(|policy| policy != "noeviction") {
        warn!(
            "Redis may drop subscriptions and events: its maxmemory-policy is {policy}, not noeviction"
        );
    }
}

async fn publish_schema(shared: Arc<Shared>) {
    let mut schemas = shared.schema.subscribe();
    schemas.mark_changed();
    while schemas.changed().await.is_ok() {
        let schema = schemas.borrow_and_update().clone();
        retry("store the schema", || {
            shared.store.publish_sdl(schema.sdl())
        })
        .await;
    }
}
