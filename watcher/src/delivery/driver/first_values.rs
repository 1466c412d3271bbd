//! Finds new subscribers their first values: in the slots, and in the log after them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::watch;

use super::handle::EngineHandle;
use crate::{
    delivery::engine::{Engine, Search, Task},
    schema::Schema,
    store::{BULK_TIMEOUT, Epochs, Store, retry},
};

const ENTRIES_PER_READ: usize = 32;
const SLOTS_PER_READ: usize = 256;
const LONGEST_REST: Duration = Duration::from_millis(500);

pub async fn search(
    engine: &EngineHandle,
    store: &Store,
    epochs: &Epochs,
    schema: &watch::Receiver<Arc<Schema>>,
) {
    let store = store.dedicated(BULK_TIMEOUT);
    let poll =
        |engine: &mut Engine, now| engine.with_feeds(now, |feeds, subs| feeds.poll_search(subs));
    loop {
        let mut search = engine.next(Task::Search, poll).await;
        let (began, layout) = (Instant::now(), schema.borrow().slot_layout());
        carry_out(&mut search, &store, epochs, &layout.unwrap_or_default()).await;
        let found = tokio::task::spawn_blocking(|| search.finish())
            .await
            .unwrap_or_default();
        let fed = engine.feed(&found, |engine, found, now| {
            engine.with_feeds(now, |feeds, subs| feeds.handle_first_values(found, subs))
        });
        fed.await;
        // Those who arrive meanwhile share the next search.
        tokio::time::sleep(began.elapsed().min(LONGEST_REST)).await;
    }
}

async fn carry_out(search: &mut Search, store: &Store, epochs: &Epochs, layout: &str) {
    // The mark is read first, so the slots are at least that far.
    let mark = retry("read the latest events", || store.slot_mark()).await;
    for slots in search.take_slots().chunks(SLOTS_PER_READ) {
        for (position, event) in retry("read the latest events", || store.latest(slots)).await {
            search.consider(position, &event);
        }
    }
    for picture in search.pictures() {
        let stale = retry("read a picture", || store.picture_stale_until(&picture)).await;
        let mut cursor = Some(0);
        while let Some(from) = cursor {
            let (next, events) =
                retry("read a picture", || store.picture_page(&picture, from)).await;
            for (position, event) in events.iter().filter(|it| it.0 > stale) {
                search.consider(*position, event);
            }
            cursor = next;
        }
        let is_truncated = retry("read a picture", || store.is_truncated(&picture)).await;
        search.set_truncated(&picture, is_truncated);
    }
    let (mut at, end) = (
        epochs.rewind(mark.position(layout)),
        search.end().unwrap_or_default(),
    );
    while at < end {
        let page = retry("read the log", || store.page(epochs, at, ENTRIES_PER_READ)).await;
        for item in &page.items {
            item.event()
                .inspect(|event| search.consider(item.position, event));
            item.gap()
                .inspect(|topic| search.consider_gap(item.position, topic));
        }
        let last = page.items.last().filter(|_| !page.is_last);
        at = last.map_or(end, |item| item.position);
    }
    // After the log, so that a gap that was trimmed from it meanwhile is found here.
    for topic in search.topics_to_check_for_gaps() {
        if let Some(position) = retry("read the last gap", || store.last_gap(&topic)).await {
            search.consider_gap(position, &topic);
        }
    }
}
