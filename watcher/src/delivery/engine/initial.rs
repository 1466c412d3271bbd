//! `@watch(initial: true)`: a subscription starts with the last event before its registration.
//!
//! A registration's log entry has one item, so the positions just after it are free. One of them
//! means "the first value is owed", which a checkpoint then hands over like any other position. The
//! next is that value's cursor, which is as good to resume from as the registration itself.

use foldhash::HashMap;
use watcher_proto::Position;

use super::{
    Engine, Moment, SubId,
    backlog::{Body, Item},
    dispatch::Feed,
};
use crate::{
    schema::{Index, Slot},
    store::LoggedEvent,
};

/// Above the index of any event, since an entry holds a few thousand at most.
const OWED: u16 = 0x8000;
/// Bounds what one search holds in memory.
const SEEKERS_PER_SEARCH: usize = 4096;

/// Where a subscription that registered at `registered` is until it has had its first value.
pub fn owed_after(registered: Position) -> Position {
    Position {
        index: OWED,
        ..registered
    }
}

pub fn is_owed(position: Position) -> bool {
    position.index == OWED
}

/// Finds the first values of several subscriptions. Show it the events in `slots`, and those of the
/// log from the slots' mark to `end`.
#[derive(Default)]
pub struct Search {
    pub slots: Vec<Slot>,
    pub end: Position,
    index: Index<SubId>,
    seekers: HashMap<SubId, Seeker>,
}

struct Seeker {
    before: Position,
    best: Option<(Position, LoggedEvent)>,
}

impl Search {
    pub fn consider(&mut self, position: Position, logged: &LoggedEvent) {
        let mut ids = Vec::new();
        if self.index.has_topic(&logged.topic)
            && let Ok(event) = logged.fields().parse()
        {
            self.index.matches(&logged.topic, &event, &mut ids);
        }
        let mut kept = None;
        for id in ids {
            if let Some(seeker) = self.seekers.get_mut(&id)
                && position < seeker.before
                && seeker
                    .best
                    .as_ref()
                    .is_none_or(|(best, _)| *best < position)
            {
                seeker.best = Some((
                    position,
                    kept.get_or_insert_with(|| logged.detached()).clone(),
                ));
            }
        }
    }
}

impl Engine {
    /// The next search to make, if anybody waits for one. It goes back to [`Self::handle_search`].
    pub fn poll_search(&mut self) -> Option<Search> {
        let mut search = Search::default();
        while search.seekers.len() < SEEKERS_PER_SEARCH
            && let Some(id) = self.seekers.pop_front()
        {
            if let Some(subscription) = self
                .subscriptions
                .get(id)
                .filter(|s| s.feed == Feed::Search)
                && let Some(binding) = subscription.binding()
            {
                let slots = binding
                    .initial
                    .iter()
                    .flat_map(|it| it.slots(&binding.filter));
                search.slots.extend(slots);
                search.index.insert(id, &binding.filter);
                search.end = search.end.max(subscription.scanned);
                search.seekers.insert(
                    id,
                    Seeker {
                        before: subscription.scanned,
                        best: None,
                    },
                );
            }
        }
        search.slots.sort_unstable();
        search.slots.dedup();
        (!search.seekers.is_empty()).then_some(search)
    }

    pub fn handle_search(&mut self, search: Search, now: Moment) {
        for (id, Seeker { before, best }) in search.seekers {
            let subscription = self.subscriptions.get(id);
            if !subscription.is_some_and(|s| s.feed == Feed::Search && s.scanned == before) {
                continue;
            }
            let position = Position {
                index: OWED + 1,
                ..before
            };
            if let Some((_, logged)) = best
                && let Ok(event) = logged.fields().parse()
            {
                let (cursor, meter) = (self.cursor(position).to_string(), self.queued.clone());
                self.offer(id, position, now, |shape| {
                    Item::new(
                        position,
                        Body::Event(shape.render(&event, &cursor), logged),
                        &meter,
                    )
                });
            }
            if let Some(subscription) = self.subscriptions.get_mut(id) {
                subscription.scanned = position;
                self.seek(id);
            }
        }
    }
}
