//! Gives the log's items to the subscriptions that they match.
//!
//! Two readers do so: the live tail, and one sweep for all who are behind. A subscription rides
//! with one of them or waits, and moves between them only at a position, so it never sees a gap
//! or a repeat. An event is parsed once per reader, and shaped once per distinct selection.

use std::sync::Arc;

use foldhash::HashMap;
use watcher_proto::{Cursor, ErrorCode, Position};

use super::{
    Engine, Moment, Signal, SubId,
    backlog::{Backlog, Body, Item},
    initial,
    subscription::Subscription,
};
use crate::{
    schema::{Index, Shape, Topic},
    store::{ItemKind, LogItem, LoggedEvent, Registration},
};

/// Where a subscription's next events come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feed {
    Live,
    Sweep,
    /// Behind, with room in its queue: the sweep picks it up as it passes.
    Waiting,
    /// A new resume, held back briefly so that one sweep serves many.
    Gathering,
    /// Its first value is being looked for.
    Search,
    /// Its queue is full, or it is closing.
    None,
}

/// A place in the log, and the subscriptions that get what follows.
#[derive(Default)]
pub struct Reader {
    pub at: Position,
    pub index: Index<SubId>,
}

impl Engine {
    pub fn tail_position(&self) -> Position {
        self.live.at
    }

    /// Starts the tail at the log's end. What lies before it is read when a shard is adopted.
    pub fn handle_log_end(&mut self, end: Position) {
        (self.live.at, self.registrations_seen) = (end, end);
    }

    /// Takes the tail's next item. Returns a measure of the work done.
    pub fn handle_tail(&mut self, item: &LogItem, now: Moment) -> usize {
        if let ItemKind::Command(command, target) = &item.kind {
            self.obey(*command, target, now);
        }
        let work = self.dispatch(Feed::Live, item, now);
        self.live.at = item.position;
        work
    }

    fn reader(&self, feed: Feed) -> &Reader {
        match feed {
            Feed::Sweep => &self.catch_up.sweep,
            _ => &self.live,
        }
    }

    pub(super) fn dispatch(&mut self, feed: Feed, item: &LogItem, now: Moment) -> usize {
        let cursor = self.cursor(item.position);
        let audience = match &item.kind {
            ItemKind::Event(event) => self.dispatch_event(feed, event, None, cursor, now),
            ItemKind::Replay(event, to) => self.dispatch_event(feed, event, Some(to), cursor, now),
            ItemKind::Gap(topic, reason) => self.dispatch_gap(feed, topic, reason, cursor, now),
            ItemKind::Register(_) | ItemKind::Command(..) | ItemKind::Other => 0,
        };
        audience + 4
    }

    fn dispatch_event(
        &mut self,
        feed: Feed,
        logged: &LoggedEvent,
        only_to: Option<&Registration>,
        cursor: Cursor,
        now: Moment,
    ) -> usize {
        let index = &self.reader(feed).index;
        if !index.has_topic(&logged.topic) {
            return 0;
        }
        let Ok(event) = logged.fields().parse() else {
            let reason = "a logged event is unreadable";
            return self.dispatch_gap(feed, &logged.topic, reason, cursor, now);
        };
        let mut ids = Vec::new();
        match only_to {
            None => index.matches(&logged.topic, &event, &mut ids),
            Some(target) => {
                let rides = |id: &SubId| self.subscriptions[*id].feed == feed;
                ids.extend(self.find(target).filter(rides));
            }
        }
        if ids.is_empty() {
            return 0;
        }

        let (kept, text, meter) = (logged.detached(), cursor.to_string(), self.queued.clone());
        let mut shaped: HashMap<*const Shape, Arc<Item>> = HashMap::default();
        for &id in &ids {
            self.offer(id, cursor.position, now, |shape| {
                let item = shaped.entry(Arc::as_ptr(shape)).or_insert_with(|| {
                    let body = Body::Event(shape.render(&event, &text), kept.clone());
                    Item::new(cursor.position, body, &meter)
                });
                item.clone()
            });
        }
        ids.len()
    }

    fn dispatch_gap(
        &mut self,
        feed: Feed,
        topic: &Topic,
        reason: &str,
        cursor: Cursor,
        now: Moment,
    ) -> usize {
        let mut ids = Vec::new();
        self.reader(feed).index.on_topic(topic, &mut ids);
        let message = format!("Events may be missing here: {reason}. Query afresh.");
        let notice = Item::notice(ErrorCode::EventsLost, &message, cursor, &self.queued);
        for &id in &ids {
            self.offer(id, cursor.position, now, |_| notice.clone());
        }
        ids.len()
    }

    /// Queues an item, or leaves the subscription behind just before it if there is no room.
    pub(super) fn offer(
        &mut self,
        id: SubId,
        position: Position,
        now: Moment,
        item: impl FnOnce(&Arc<Shape>) -> Arc<Item>,
    ) {
        let scanned = self.scanned(&self.subscriptions[id]);
        let subscription = &mut self.subscriptions[id];
        let Some(binding) = subscription.binding().filter(|_| position > scanned) else {
            return;
        };
        let backlog = subscription.backlog.as_ref();
        if backlog.is_some_and(|backlog| !backlog.has_room(&self.queued)) {
            return self.leave_feed(id);
        }
        let (item, was_idle) = (item(&binding.shape), backlog.is_none());
        let backlog = subscription
            .backlog
            .get_or_insert_with(|| Box::new(Backlog::new(scanned)));
        backlog.push(item);
        subscription.scanned = position;
        if was_idle {
            self.watch(id);
            self.advance(id, now);
        }
    }

    /// All that matches up to here has been queued for the subscription.
    pub(super) fn scanned(&self, subscription: &Subscription) -> Position {
        match subscription.feed {
            feed @ (Feed::Live | Feed::Sweep) => subscription.scanned.max(self.reader(feed).at),
            _ => subscription.scanned,
        }
    }

    /// All that matches up to here has been dealt with: where another watcher would go on from.
    pub(super) fn position(&self, subscription: &Subscription) -> Position {
        let backlog = subscription.backlog.as_ref();
        backlog.map_or_else(|| self.scanned(subscription), |backlog| backlog.settled)
    }

    /// From here on the tail is sure to see everything. Before an inherited checkpoint it is not,
    /// for the log may have been trimmed that far while this watcher held nothing back.
    pub(super) fn live_from(&self) -> Position {
        self.live.at.max(self.inherited)
    }

    /// Finds a feed for a subscription that has none.
    pub(super) fn seek(&mut self, id: SubId) {
        let scanned = self.subscriptions[id].scanned;
        if initial::is_owed(scanned) {
            self.join_feed(id, Feed::Search);
            self.signals.push_back(Signal::Search);
        } else if scanned >= self.live_from() {
            self.join_feed(id, Feed::Live);
        } else {
            self.join_feed(id, Feed::Waiting);
            self.signals.push_back(Signal::CatchUp);
        }
    }

    pub(super) fn join_feed(&mut self, id: SubId, feed: Feed) {
        let subscription = &mut self.subscriptions[id];
        let Some(binding) = subscription.binding() else {
            return;
        };
        match feed {
            Feed::Live => self.live.index.insert(id, &binding.filter),
            Feed::Sweep => {
                self.catch_up.sweep.index.insert(id, &binding.filter);
                self.catch_up.riders.insert(id);
            }
            Feed::Waiting => drop(self.catch_up.waiting.insert((subscription.scanned, id))),
            Feed::Gathering => self.catch_up.gathered.push(id),
            Feed::Search => self.seekers.push_back(id),
            Feed::None => {}
        }
        subscription.feed = feed;
    }

    pub(super) fn leave_feed(&mut self, id: SubId) {
        let scanned = self.scanned(&self.subscriptions[id]);
        let subscription = &mut self.subscriptions[id];
        subscription.scanned = scanned;
        let feed = std::mem::replace(&mut subscription.feed, Feed::None);
        let Some(binding) = subscription.binding() else {
            return;
        };
        match feed {
            Feed::Live => self.live.index.remove(id, &binding.filter),
            Feed::Sweep => {
                self.catch_up.sweep.index.remove(id, &binding.filter);
                self.catch_up.riders.remove(&id);
            }
            Feed::Waiting => drop(self.catch_up.waiting.remove(&(scanned, id))),
            Feed::Gathering | Feed::Search | Feed::None => {}
        }
    }
}
