//! Gives the log's items to the subscriptions that they match.
//!
//! Two readers do so: the tail, and one for all who are behind. A subscription is with one of them
//! or waits, and moves between them only at a position, so it never sees a gap or a repeat. An
//! event is parsed once per reader, and shaped once per distinct selection.

mod catch_up;
mod first_value;
mod shaper;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, mem, sync::Arc};

use watcher_proto::{ErrorCode, LogTag, Position};

use self::{
    catch_up::{CatchUp, Stage},
    shaper::Shaper,
};
pub use self::{
    first_value::{FirstValue, FirstValues, Search},
    shaper::ShapingJob,
};
use super::subscription::{Backlog, Binding, Feed, Item, Subscription, Subscriptions};
use crate::{
    moment::Moment,
    schema::{Event, Index, Payload, Shape, Topic},
    shard::SubId,
    store::{Epochs, ItemKind, LogItem, LoggedEvent},
    telemetry::{EndReason, Misfits},
};

/// The code that says that a picture lacks keys.
const INITIAL_TRUNCATED: &str = "INITIAL_TRUNCATED";
/// Reading or writing this many bytes is about as much work as queueing one delivery.
const BYTES_PER_WORK: usize = 64;

const FIRST_VALUE_BYTES_PER_TURN: usize = 128 * 1024;

/// A place in the log, and the subscriptions that get what follows.
#[derive(Default)]
struct Reader {
    at: Position,
    index: Index<SubId>,
}

/// A page of the log to read.
#[derive(Clone, Copy, Debug)]
pub struct PageRequest {
    pub after: Position,
    pub entries: usize,
    /// The log was known to reach this far.
    pub known_end: Position,
}

pub struct Feeds {
    tail: Reader,
    behind: Reader,
    /// The tail may have missed what lies before this, for the log may have been trimmed that far
    /// while this watcher held nothing back.
    inherited: Position,
    /// The furthest that the catch-up reader has been.
    furthest: Position,
    catch_up: CatchUp,
    first_values: BTreeSet<SubId>,
    shaper: Shaper,
    /// Those who had nothing to send, and now may have.
    woken: Vec<SubId>,
    wants_page: bool,
    wants_search: bool,
}

impl Feeds {
    pub fn new(log: LogTag, misfits: Misfits) -> Self {
        Self {
            tail: Reader::default(),
            behind: Reader::default(),
            inherited: Position::default(),
            furthest: Position::default(),
            catch_up: CatchUp::default(),
            first_values: BTreeSet::new(),
            shaper: Shaper::new(log, misfits),
            woken: Vec::new(),
            wants_page: false,
            wants_search: false,
        }
    }

    pub fn shaper(&self) -> &Shaper {
        &self.shaper
    }

    pub fn shaper_mut(&mut self) -> &mut Shaper {
        &mut self.shaper
    }

    pub fn poll_shaping(&mut self, subs: &mut Subscriptions) -> Option<ShapingJob> {
        self.shaper.poll_job(subs, &mut self.woken)
    }

    pub fn handle_shaped(
        &mut self,
        job: ShapingJob,
        payload: Option<Payload>,
        subs: &mut Subscriptions,
    ) {
        self.woken
            .push(self.shaper.handle_shaped(job, payload, subs));
    }

    pub fn tail_position(&self) -> Position {
        self.tail.at
    }

    /// Starts the tail at the log's end. What lies before it is read when a shard is adopted.
    pub fn start_tail(&mut self, end: Position) {
        self.tail.at = end;
    }

    pub fn rewind_tail(&mut self, epochs: &Epochs) {
        self.tail.at = epochs.rewind(self.tail.at);
        self.furthest = epochs.rewind(self.furthest);
    }

    pub fn set_inherited(&mut self, inherited: Position) {
        self.inherited = inherited;
    }

    /// From here on the tail is sure to see everything.
    fn live_from(&self) -> Position {
        self.tail.at.max(self.inherited)
    }

    pub fn poll_woken(&mut self) -> Vec<SubId> {
        mem::take(&mut self.woken)
    }

    pub fn poll_wants_page(&mut self) -> bool {
        mem::take(&mut self.wants_page)
    }

    pub fn poll_wants_search(&mut self) -> bool {
        mem::take(&mut self.wants_search)
    }

    fn reader(&mut self, feed: Feed) -> &mut Reader {
        match feed {
            Feed::CatchUp => &mut self.behind,
            _ => &mut self.tail,
        }
    }

    pub fn reader_position(&mut self, feed: Feed) -> Position {
        self.reader(feed).at
    }

    pub fn members(&self, feed: Feed, subs: &Subscriptions) -> Vec<SubId> {
        let all = subs.iter().filter(|(_, it)| it.backlog().feed() == feed);
        match feed {
            Feed::CatchUp => self.catch_up.members(),
            _ => all.map(|(id, _)| id).collect(),
        }
    }

    /// No subscription has been given anything beyond this.
    pub fn furthest(&self) -> Position {
        self.furthest.max(self.live_from())
    }

    /// All that matches up to here has been queued for the subscription.
    pub fn scanned(&self, subscription: &Subscription) -> Position {
        let backlog = subscription.backlog();
        match backlog.feed() {
            Feed::Live => backlog.scanned().max(self.tail.at),
            Feed::CatchUp => backlog.scanned().max(self.behind.at),
            _ => backlog.scanned(),
        }
    }

    /// All that matches up to here has been dealt with: where another watcher would go on from.
    pub fn position(&self, subscription: &Subscription) -> Position {
        let settled = subscription.backlog().queue().map(|it| it.settled());
        settled.unwrap_or_else(|| self.scanned(subscription))
    }

    /// Moves a subscription to the feed that suits its position.
    pub fn place(&mut self, id: SubId, subscription: &mut Subscription) {
        let feed = match self.scanned(subscription) {
            scanned if FirstValue::is_owed_at(scanned) => Feed::FirstValue,
            scanned if scanned >= self.live_from() => Feed::Live,
            _ => Feed::Waiting,
        };
        self.switch(id, subscription, feed);
    }

    /// Takes a subscription out of its feed, and puts it into `feed`.
    pub fn switch(&mut self, id: SubId, subscription: &mut Subscription, feed: Feed) {
        let (old, scanned) = (subscription.backlog().feed(), self.scanned(subscription));
        let Some(filter) = subscription.binding().map(|binding| &binding.filter) else {
            return;
        };
        if let Feed::Live | Feed::CatchUp = old {
            self.reader(old).index.remove(id, filter);
        }
        match old {
            Feed::CatchUp | Feed::Waiting | Feed::Gathering => self.catch_up.remove(scanned, id),
            Feed::FirstValue => drop(self.first_values.remove(&id)),
            Feed::Live | Feed::Finished | Feed::None => {}
        }
        if let Feed::Live | Feed::CatchUp = feed {
            self.reader(feed).index.insert(id, filter);
        }
        match feed {
            Feed::CatchUp => self.catch_up.insert(Stage::Member, scanned, id),
            Feed::Waiting => self.catch_up.insert(Stage::Waiting, scanned, id),
            Feed::Gathering => self.catch_up.insert(Stage::Gathered, scanned, id),
            Feed::FirstValue => drop(self.first_values.insert(id)),
            Feed::Live | Feed::Finished | Feed::None => {}
        }
        self.wants_page |= feed == Feed::Waiting;
        self.wants_search |= feed == Feed::FirstValue;
        self.woken
            .extend(subscription.backlog().awaits_newer().then_some(id));
        subscription.backlog_mut().move_to(feed, scanned);
    }

    fn place_all(&mut self, ids: Vec<SubId>, subs: &mut Subscriptions) {
        ids.into_iter().for_each(|id| self.place(id, &mut subs[id]));
    }

    /// Takes a reader's next item. `target` is the subscription that a replay is for. Returns a
    /// measure of the work done.
    pub fn handle_item(
        &mut self,
        feed: Feed,
        item: &LogItem,
        target: Option<SubId>,
        subs: &mut Subscriptions,
        now: Moment,
    ) -> usize {
        let at = item.position;
        if at <= self.reader(feed).at {
            return 0;
        }
        if feed == Feed::CatchUp {
            self.take_on(at, subs);
            if let ItemKind::Event(_) = item.kind {
                self.catch_up.handle_event_read(now);
            }
        }
        let target = target.filter(|&id| subs[id].backlog().feed() == feed);
        let audience = match &item.kind {
            ItemKind::Event(event) => self.dispatch(feed, at, event, None, subs),
            ItemKind::Replay(event, _) if target.is_some() => {
                self.dispatch(feed, at, event, target, subs)
            }
            ItemKind::Gap(topic, reason) => self.dispatch_gap(feed, at, topic, reason, subs),
            _ => 0,
        };
        (self.reader(feed).at, self.furthest) = (at, self.furthest.max(at));
        audience + 4
    }

    fn dispatch(
        &mut self,
        feed: Feed,
        at: Position,
        logged: &LoggedEvent,
        only_to: Option<SubId>,
        subs: &mut Subscriptions,
    ) -> usize {
        let index = &self.reader(feed).index;
        if !index.has_topic(&logged.topic) {
            return 0;
        }
        let Ok(event) = logged.fields().parse() else {
            let reason = "a logged event is unreadable";
            return self.dispatch_gap(feed, at, &logged.topic, reason, subs);
        };
        let mut ids = Vec::from_iter(only_to);
        if only_to.is_none() {
            index.matches(&logged.topic, &event, &mut ids);
        }
        let mut bytes = logged.size();
        if !ids.is_empty() {
            let mut shapes = self.shaper.shapes(at, logged, &event);
            // A replay is old news, which must neither supersede an event nor end a subscription.
            let event = only_to.is_none().then_some(&event);
            self.offer(&mut ids, at, event, subs, |shape, backlog| {
                shapes.item(shape, backlog)
            });
            let latest = ids.iter().find_map(|&id| subs[id].binding()?.latest());
            bytes += self.shaper.finish(shapes, latest);
        }
        ids.len() + bytes / BYTES_PER_WORK
    }

    fn dispatch_gap(
        &mut self,
        feed: Feed,
        at: Position,
        topic: &Topic,
        reason: &str,
        subs: &mut Subscriptions,
    ) -> usize {
        let mut ids = Vec::new();
        self.reader(feed).index.on_topic(topic, &mut ids);
        self.offer_gap(&mut ids, at, reason, subs);
        ids.len()
    }

    fn offer_gap(
        &mut self,
        ids: &mut [SubId],
        at: Position,
        reason: &str,
        subs: &mut Subscriptions,
    ) {
        let message = format!("Events may be missing here: {reason}. Query afresh.");
        let notice = self
            .shaper
            .notice(ErrorCode::EventsLost.as_str(), &message, at);
        self.offer(ids, at, None, subs, |_, _| notice.clone());
    }

    /// Queues an item for each, or leaves a subscription behind just before it if it has no room.
    fn offer(
        &mut self,
        ids: &mut [SubId],
        at: Position,
        event: Option<&Event>,
        subs: &mut Subscriptions,
        mut item: impl FnMut(&Arc<Shape>, &Backlog) -> Arc<Item>,
    ) {
        // The index's order differs from run to run, and a simulation must be replayable.
        ids.sort_unstable();
        for &mut id in ids {
            let subscription = &mut subs[id];
            let scanned = self.scanned(subscription);
            let is_owed =
                |it: &&Binding| at > scanned && it.since().is_none_or(|since| at.millis >= since);
            let Some(binding) = subscription.binding().filter(is_owed) else {
                continue;
            };
            let key = binding
                .latest()
                .zip(event)
                .map(|(latest, event)| latest.key(event));
            if !subscription.backlog().has_room(key, self.shaper.meter()) {
                self.switch(id, subscription, Feed::None);
                continue;
            }
            let is_last = binding
                .until()
                .zip(event)
                .is_some_and(|(until, event)| until.holds(event));
            let item = item(&binding.shape, subscription.backlog());
            if subscription.push(item, key, scanned, self.shaper.meter()) {
                self.woken.push(id);
            }
            if is_last {
                self.switch(id, subscription, Feed::None);
                subscription.finish(EndReason::Completed.into());
            }
        }
    }

    /// The next page to read, if anybody is behind. Its answer goes to [`Self::handle_trimmed`],
    /// [`Self::handle_item`] for each item, and [`Self::handle_page_end`].
    pub fn poll_page(&mut self, subs: &mut Subscriptions) -> Option<PageRequest> {
        let (after, entries) = self.catch_up.next_page(self.behind.at)?;
        if !self.catch_up.has_members() {
            self.behind.at = after;
            // A pass from here goes by them anyway.
            self.place_all(self.catch_up.gathered_from(after), subs);
            self.take_on(after, subs);
        }
        let known_end = self.live_from();
        Some(PageRequest {
            after,
            entries,
            known_end,
        })
    }

    /// Returns those whose next events are no longer in the log. They have left their feeds.
    pub fn handle_trimmed(&mut self, trimmed: Position, subs: &mut Subscriptions) -> Vec<SubId> {
        if self.behind.at >= trimmed {
            return Vec::new();
        }
        let mut lost = self.catch_up.members();
        lost.retain(|&id| self.scanned(&subs[id]) < trimmed);
        lost.extend(self.catch_up.waiting_before(trimmed));
        for &id in &lost {
            self.switch(id, &mut subs[id], Feed::None);
        }
        self.behind.at = trimmed;
        lost
    }

    /// At the log's end, the catch-up reader's members join the tail.
    pub fn handle_page_end(&mut self, subs: &mut Subscriptions) {
        if self.behind.at >= self.live_from() {
            self.move_reader(Position::default(), subs);
        }
    }

    /// Takes on those who wait between the catch-up reader's position and `up_to`.
    fn take_on(&mut self, up_to: Position, subs: &mut Subscriptions) {
        for id in self.catch_up.waiting(self.behind.at, up_to) {
            self.switch(id, &mut subs[id], Feed::CatchUp);
        }
    }

    /// Moves the catch-up reader, without its members. Returns where it was.
    fn move_reader(&mut self, to: Position, subs: &mut Subscriptions) -> Position {
        self.place_all(self.catch_up.members(), subs);
        mem::replace(&mut self.behind.at, to)
    }

    /// Lets new resumes wait for the reader, unless it is resting and they have only just come.
    pub fn release_gathered(&mut self, subs: &mut Subscriptions, now: Moment) {
        if self.catch_up.poll_gathered(now) {
            self.place_all(self.catch_up.gathered_from(Position::default()), subs);
        }
    }

    /// The next search to make, if anybody waits for one. What it finds goes to
    /// [`Self::handle_first_values`].
    pub fn poll_search(&self, subs: &Subscriptions) -> Option<Search> {
        let (mut search, mut ids) = (Search::default(), self.first_values.iter());
        while let Some(&id) = ids.next().filter(|_| search.has_room()) {
            search.add(id, &subs[id]);
        }
        search.end().map(|_| search)
    }

    /// Queues a turn's worth of the values. Returns the work done once all have been dealt with.
    pub fn handle_first_values(
        &mut self,
        found: &FirstValues,
        subs: &mut Subscriptions,
    ) -> Option<usize> {
        let (id, end) = (found.id, FirstValue::Sent.position(found.before));
        let at = |feeds: &Self, subs: &Subscriptions| {
            let scanned = feeds
                .first_values
                .contains(&id)
                .then(|| subs[id].backlog().scanned());
            scanned.filter(|at| (found.after..end).contains(at))
        };
        let mut bytes = 0;
        while let Some(scanned) = at(self, subs) {
            let next = found.values.partition_point(|it| it.0 <= scanned);
            let next = found.values.get(next).map(|it| &**it);
            let is_next = |gap: &_| scanned < *gap && next.map_or(found.is_all, |it| *gap < it.0);
            if let Some(gap) = found.gap.filter(is_next) {
                self.offer_gap(&mut [id], gap, "the source had a gap", subs);
                continue;
            }
            let Some((position, logged)) = next else {
                break;
            };
            if bytes >= FIRST_VALUE_BYTES_PER_TURN {
                return None;
            }
            let Ok(event) = logged.fields().parse() else {
                break;
            };
            let mut shapes = self.shaper.shapes(*position, logged, &event);
            self.offer(
                &mut [id],
                *position,
                Some(&event),
                subs,
                |shape, backlog| shapes.item(shape, backlog),
            );
            bytes += logged.size() + self.shaper.finish(shapes, None);
        }
        if found.is_all && found.is_truncated && at(self, subs).is_some() {
            let message = "Not every key's current value has been kept. Query afresh for the rest.";
            let notice = self.shaper.notice(INITIAL_TRUNCATED, message, end);
            self.offer(&mut [id], end, None, subs, |_, _| notice.clone());
        }
        let is_done = at(self, subs).is_some()
            || self.first_values.contains(&id) && subs[id].backlog().scanned() == end;
        if found.is_all && is_done {
            subs[id].backlog_mut().move_to(Feed::FirstValue, end);
            self.place(id, &mut subs[id]);
        }
        Some(1 + bytes / BYTES_PER_WORK)
    }
}

/// The catch-up reader goes below the start of Redis's log only for a page of the archive that has
/// already been fetched, and then returns.
#[cfg(any(test, feature = "postgres"))]
impl Feeds {
    /// Redis's log begins after `floor`, and the archive may have what is before.
    pub fn handle_floor(&mut self, floor: Position, subs: &mut Subscriptions) {
        self.move_reader(floor, subs);
        self.catch_up.set_floor(floor);
    }

    /// Where to read the archive, if anybody waits for it, and the floor.
    pub fn poll_archive_page(&self, reached: Position) -> Option<(Position, Position)> {
        let after = self.catch_up.next_archive_page(reached)?;
        Some((after, self.catch_up.floor()))
    }

    pub fn waiting_for_archive(&self) -> Vec<SubId> {
        let floor = self.catch_up.floor();
        self.catch_up.waiting_before(floor).collect()
    }

    /// Call it between two pages of the log. Returns where the reader was. The archive's page goes
    /// to [`Self::handle_item`] or [`Self::handle_trimmed`].
    pub fn start_archive_page(&mut self, after: Position, subs: &mut Subscriptions) -> Position {
        let was_at = self.move_reader(after, subs);
        self.take_on(after, subs);
        was_at
    }

    pub fn end_archive_page(&mut self, was_at: Position, subs: &mut Subscriptions) {
        self.move_reader(was_at, subs);
        if was_at >= self.catch_up.floor() {
            self.take_on(was_at, subs);
        }
    }
}
