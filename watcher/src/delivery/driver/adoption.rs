//! Loads the shards that this watcher has just leased: first what each one's checkpoint lists, then
//! the registrations that the log has after that checkpoint.

use std::{collections::HashMap, sync::Arc};

use futures_util::{StreamExt, future::join_all, stream};
use watcher_proto::Position;

use super::shared::{BULK_TIMEOUT, Shared, retry};
use crate::{
    delivery::engine::Arrival,
    store::{Epochs, ItemKind, Lease, LogItem, Registration, ShardId, Store},
};

/// What taking on one subscription counts for, in deliveries queued.
pub const ARRIVAL_WORK: usize = 16;
/// A takeover has about a second for its first heartbeats, so its round trips overlap.
const SHARDS_AT_ONCE: usize = 16;
const RECORDS_PER_READ: usize = 256;
const ENTRIES_PER_READ: usize = 256;

/// For each shard, the stretch of the log that holds registrations which nobody has listed.
type Stretches = HashMap<ShardId, (Position, Position)>;

pub async fn adopt(shared: Arc<Shared>, epochs: Epochs) {
    let store = shared.store.dedicated(BULK_TIMEOUT);
    loop {
        let leases = shared.with(|engine, _| engine.poll_adoptions());
        if leases.is_empty() {
            shared.wakers.adoption.notified().await;
            continue;
        }
        let (shared, store) = (&*shared, &store);
        let read_marks = async |&lease: &Lease| {
            let marks = retry("read a checkpoint", || store.marks(lease.shard)).await;
            Some((
                lease.shard,
                shared.with(|engine, _| engine.handle_marks(lease, marks))?,
            ))
        };
        let stretches = join_all(leases.iter().map(read_marks))
            .await
            .into_iter()
            .flatten()
            .collect();
        // The newest first: there are few of them, and no heartbeat has reached them yet.
        load_unlisted(shared, store, &epochs, &stretches).await;
        let load = |lease| load_listed(shared, store, lease);
        stream::iter(leases)
            .for_each_concurrent(SHARDS_AT_ONCE, load)
            .await;
    }
}

async fn load_listed(shared: &Shared, store: &Store, lease: Lease) {
    let listings = retry("read a shard", || store.listings(lease.shard)).await;
    for chunk in listings.chunks(RECORDS_PER_READ) {
        let found = chunk.iter().map(|(key, listing)| {
            let (key, nonce) = (*key, listing.nonce.clone());
            (Arrival::Listed(listing.place), Registration { key, nonce })
        });
        let (arrivals, registrations): (_, Vec<_>) = found.unzip();
        admit(shared, store, arrivals, &registrations).await;
    }
    shared.with(|engine, _| engine.handle_loaded(lease));
}

async fn load_unlisted(shared: &Shared, store: &Store, epochs: &Epochs, stretches: &Stretches) {
    let starts = stretches.values().map(|(start, _)| *start);
    let ends = stretches.values().map(|(_, end)| *end);
    let (Some(mut at), Some(end)) = (starts.min(), ends.max()) else {
        return;
    };
    while at < end {
        let page = retry("read the log", || store.page(epochs, at, ENTRIES_PER_READ)).await;
        let (arrivals, found) = registrations(&page.items, |shard, position| {
            let stretch = stretches.get(&shard);
            stretch.is_some_and(|(start, end)| *start < position && position <= *end)
        });
        admit(shared, store, arrivals, &found).await;
        at = page.items.last().map_or(end, |item| item.position);
    }
}

/// The registrations among `items` that are wanted, and how each arrives.
pub fn registrations(
    items: &[LogItem],
    is_wanted: impl Fn(ShardId, Position) -> bool,
) -> (Vec<Arrival>, Vec<Registration>) {
    let found = items.iter().filter_map(|item| match &item.kind {
        ItemKind::Register(found) if is_wanted(ShardId::of(found.key), item.position) => {
            Some((Arrival::Registered(item.position), found.clone()))
        }
        _ => None,
    });
    found.unzip()
}

async fn admit(shared: &Shared, store: &Store, arrivals: Vec<Arrival>, found: &[Registration]) {
    let records = retry("read records", || store.records(found)).await;
    let all: Vec<_> = arrivals.into_iter().zip(records).enumerate().collect();
    let fed = shared.feed(all, |engine, (index, (arrival, stored)), now| {
        engine.handle_arrival(&found[index], arrival, stored, now);
        ARRIVAL_WORK
    });
    fed.await;
}
