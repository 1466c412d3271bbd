//! The two readers of the log.

use std::{sync::Arc, time::Duration};

use super::{
    adoption::{ARRIVAL_WORK, registrations},
    shared::{BULK_TIMEOUT, Shared, retry},
};
use crate::{
    delivery::engine::{Arrival, PageRequest},
    store::{Epochs, ItemKind, Page, ShardId},
};

const TAIL_ENTRIES: usize = 256;
const TAIL_WAIT: Duration = Duration::from_millis(500);

/// Follows the log's end.
pub async fn tail(shared: Arc<Shared>, epochs: Epochs) {
    let store = shared.store.dedicated(TAIL_WAIT + Duration::from_secs(2));
    loop {
        let after = shared.with(|engine, _| engine.tail_position());
        let read = || store.tail(&epochs, after, TAIL_ENTRIES, TAIL_WAIT);
        let items = retry("read the log", read).await;
        let Some(last) = items.last() else {
            continue;
        };
        let shards = shared.with(|engine, _| engine.claim_registrations(last.position));
        let (_, wanted) = registrations(&items, |shard, _| shards.contains(shard));
        let records = retry("read records", || store.records(&wanted)).await;

        let mut records = records.into_iter();
        let fed = shared.feed(&items, |engine, item, now| match &item.kind {
            ItemKind::Register(registration) if shards.contains(ShardId::of(registration.key)) => {
                let (arrival, stored) = (Arrival::Registered(item.position), records.next());
                engine.handle_arrival(registration, arrival, stored.flatten(), now);
                engine.handle_tail(item, now) + ARRIVAL_WORK
            }
            _ => engine.handle_tail(item, now),
        });
        fed.await;
    }
}

/// Reads pages for the subscriptions that are behind.
pub async fn sweep(shared: Arc<Shared>, epochs: Epochs) {
    #[cfg(feature = "postgres")]
    if let Some(url) = &shared.archive.url {
        return super::archive::run(&shared, &epochs, url).await;
    }
    let store = shared.store.dedicated(BULK_TIMEOUT);
    loop {
        let Some(request) = shared.with(|engine, _| engine.poll_page()) else {
            shared.wakers.catch_up.notified().await;
            continue;
        };
        let read = || store.page(&epochs, request.after, request.entries);
        sweep_page(&shared, request, &retry("read the log", read).await).await;
    }
}

pub async fn sweep_page(shared: &Shared, request: PageRequest, page: &Page) {
    shared.with(|engine, now| engine.handle_trimmed(page.trimmed, now));
    let fed = shared.feed(&page.items, |engine, item, now| {
        engine.handle_swept(item, now)
    });
    fed.await;
    shared.with(|engine, _| engine.handle_page_end(request, page.is_last));
}
