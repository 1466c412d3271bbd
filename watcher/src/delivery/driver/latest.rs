//! Keeps the latest event of each slot, and finds new subscribers their first value.
//!
//! The slots trail the log on purpose: a subscriber needs what was latest when it registered, not
//! what is latest by the time it is taken on. The short stretch between is read from the log.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use watcher_proto::Position;

use super::shared::{BULK_TIMEOUT, Shared, retry};
use crate::{
    delivery::engine::Search,
    schema::Schema,
    store::{Epochs, ItemKind, LogItem, LoggedEvent, ShardId, SlotMark, Store, StoreError},
};

const FILL_EVERY: Duration = Duration::from_millis(500);
const ENTRIES_PER_READ: usize = 32;
const SLOTS_PER_READ: usize = 256;

/// The owner of the first shard does this for all.
pub async fn keep_slots(shared: Arc<Shared>, epochs: Epochs) {
    let store = shared.store.dedicated(BULK_TIMEOUT);
    loop {
        // Every shard has taken on the registrations up to here, and has a round to search for them.
        let read = shared.standing.borrow().read;
        tokio::time::sleep(FILL_EVERY).await;
        let is_mine = shared.standing.borrow().owned.contains(ShardId::FIRST);
        let schema = shared.schema.borrow().clone();
        if let Some(end) = read.filter(|_| is_mine)
            && let Some(layout) = schema.slot_layout()
        {
            let fill = || fill_page(&shared, &store, &epochs, (&schema, &layout), end);
            while retry("keep the latest events", fill).await {}
        }
    }
}

/// Reads one page of the log into the slots. Returns whether there may be more before `end`.
async fn fill_page(
    shared: &Shared,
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
    let mut filled = HashMap::new();
    for (position, logged) in events(&items).filter(|(_, event)| schema.keeps_latest(&event.topic))
    {
        let event = logged.fields().parse();
        let slots = event
            .iter()
            .flat_map(|event| schema.slots_filled_by(&logged.topic, event));
        filled.extend(slots.map(|slot| (slot, (position, logged))));
    }
    let marks = (&mark, &SlotMark::new(layout, last.position));
    match store
        .fill_slots(
            epochs.current(),
            marks,
            shared.limits.latest_max_bytes,
            &filled,
        )
        .await
    {
        Ok(forgotten) => shared.metrics.latest_forgotten.increment(forgotten),
        Err(StoreError::Overtaken) => return Ok(false),
        Err(error) => return Err(error),
    }
    Ok(true)
}

pub async fn search(shared: Arc<Shared>, epochs: Epochs) {
    let store = shared.store.dedicated(BULK_TIMEOUT);
    loop {
        let Some(mut search) = shared.with(|engine, _| engine.poll_search()) else {
            shared.wakers.search.notified().await;
            continue;
        };
        let (began, layout) = (Instant::now(), shared.schema.borrow().slot_layout());
        carry_out(&mut search, &store, &epochs, &layout.unwrap_or_default()).await;
        shared.with(|engine, now| engine.handle_search(search, now));
        // Those who arrive meanwhile share the next search.
        tokio::time::sleep(began.elapsed().min(FILL_EVERY)).await;
    }
}

async fn carry_out(search: &mut Search, store: &Store, epochs: &Epochs, layout: &str) {
    // The mark is read first, so the slots are at least that far.
    let mark = retry("read the latest events", || store.slot_mark()).await;
    for slots in std::mem::take(&mut search.slots).chunks(SLOTS_PER_READ) {
        for (position, event) in retry("read the latest events", || store.latest(slots)).await {
            search.consider(position, &event);
        }
    }
    let mut at = epochs.rewind(mark.position(layout));
    while at < search.end {
        let page = retry("read the log", || store.page(epochs, at, ENTRIES_PER_READ)).await;
        events(&page.items).for_each(|(position, event)| search.consider(position, event));
        at = page
            .items
            .last()
            .filter(|_| !page.is_last)
            .map_or(search.end, |it| it.position);
    }
}

fn events(items: &[LogItem]) -> impl Iterator<Item = (Position, &LoggedEvent)> {
    items.iter().filter_map(|item| match &item.kind {
        ItemKind::Event(event) => Some((item.position, event)),
        _ => None,
    })
}
