//! Where a subscription is in the log, and the small queue of what it is owed. What does not fit
//! stays in the log.

use std::{sync::Arc, time::Duration};

use watcher_proto::Position;

use super::{
    item::{Item, Meter},
    queue::Queue,
    thinning::Thinning,
};
use crate::moment::Moment;

/// The items and bytes that a queue takes. One that is thinned holds an event for each key.
const LIMITS: (usize, usize) = (256, 1024 * 1024);
const THINNED_LIMITS: (usize, usize) = (100_000, 32 * 1024 * 1024);
const MAX_ITEMS_UNDER_PRESSURE: usize = 2;

/// Where a subscription's next events come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feed {
    /// The tail of the log.
    Live,
    /// The one reader for all who are behind.
    CatchUp,
    /// Behind, with room in its queue: the catch-up reader takes it on as it passes.
    Waiting,
    /// A new resume, held back briefly so that one pass over the log serves many.
    Gathering,
    /// Its first value is being looked for.
    FirstValue,
    /// It gets nothing beyond what is queued, and then ends.
    Finished,
    /// Its queue is full, or it is closing.
    None,
}

pub struct Backlog {
    feed: Feed,
    /// All that matches up to here, or up to its feed's position if that is later, has been queued.
    scanned: Position,
    /// Only while events are owed, so that an idle subscription stays small.
    queue: Option<Box<Queue>>,
    thinning: Option<Box<Thinning>>,
    /// The last event delivered, or else the default position, which no event has.
    previous: Position,
    /// Whether it began within a picture, which an earlier registration or watcher had started.
    is_picture_interrupted: bool,
}

impl Backlog {
    /// It is owed what follows `start`.
    pub fn new(start: Position) -> Self {
        Self {
            feed: Feed::None,
            scanned: start,
            queue: None,
            thinning: None,
            previous: Position::default(),
            is_picture_interrupted: false,
        }
    }

    pub fn feed(&self) -> Feed {
        self.feed
    }

    pub fn scanned(&self) -> Position {
        self.scanned
    }

    pub fn previous(&self) -> Option<Position> {
        Some(self.previous).filter(|it| *it != Position::default())
    }

    pub fn is_picture_interrupted(&self) -> bool {
        self.is_picture_interrupted
    }

    pub fn set_picture_interrupted(&mut self) {
        self.is_picture_interrupted = true;
    }

    pub fn queue(&self) -> Option<&Queue> {
        self.queue.as_deref()
    }

    pub fn queue_mut(&mut self) -> Option<&mut Queue> {
        self.queue.as_deref_mut()
    }

    pub fn move_to(&mut self, feed: Feed, scanned: Position) {
        (self.feed, self.scanned) = (feed, scanned);
    }

    pub fn items(&self) -> impl ExactSizeIterator<Item = &Arc<Item>> {
        self.queue().map(|it| it.items().iter()).unwrap_or_default()
    }

    pub fn first(&self) -> Option<&Arc<Item>> {
        self.items().next()
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_none()
    }

    pub fn is_idle(&self) -> bool {
        self.feed == Feed::Live && self.is_empty()
    }

    pub fn lag(&self, unix_ms: u64) -> Duration {
        self.queue().map_or(Duration::ZERO, |it| it.lag(unix_ms))
    }

    /// Time that `every` makes it wait does not count as falling back.
    pub fn is_falling_back(&mut self, max_lag: Duration, unix_ms: u64, now: Moment) -> bool {
        let is_resting = self.first().is_some_and(|first| self.due_at(first) > now);
        self.queue_mut().is_some_and(|queue| {
            if is_resting {
                queue.forget_lag();
            }
            queue.is_falling_back(max_lag, unix_ms, now)
        })
    }

    /// Whether it holds its events back because the log may have newer ones of the same keys.
    pub fn awaits_newer(&self) -> bool {
        self.thinning.is_some()
            && matches!(self.feed, Feed::CatchUp | Feed::Waiting | Feed::Gathering)
    }

    /// The items that can be sent now.
    pub fn ready(&self, now: Moment) -> impl Iterator<Item = &Arc<Item>> {
        let queue = self.queue().filter(|_| !self.awaits_newer());
        let shaped = queue.into_iter().flat_map(Queue::shaped);
        shaped.take_while(move |item| self.due_at(item) <= now)
    }

    /// When `every` lets an item be sent.
    pub fn due_at(&self, item: &Item) -> Moment {
        (self.thinning.as_ref()).map_or(Moment::default(), |it| it.due_at(item.position))
    }

    /// Whether `times` its present content would still leave room for more.
    fn fits(&self, times: usize, meter: &Meter) -> bool {
        let (items, bytes) = if self.thinning.is_some() && meter.has_plenty() {
            THINNED_LIMITS
        } else {
            LIMITS
        };
        let items = if meter.is_under_pressure() {
            MAX_ITEMS_UNDER_PRESSURE
        } else {
            items
        };
        (self.queue())
            .is_none_or(|it| it.items().len() * times < items && it.bytes() * times < bytes)
    }

    /// Whether it can take an event, which has this key if it is thinned.
    pub fn has_room(&self, key: Option<u128>, meter: &Meter) -> bool {
        self.fits(1, meter)
            || key
                .zip(self.thinning.as_ref())
                .is_some_and(|(key, it)| it.would_supersede(key))
    }

    /// Whether it has no feed, and enough room that reading the log for it is worth a round trip.
    pub fn needs_feed(&self, meter: &Meter) -> bool {
        self.feed == Feed::None && self.fits(2, meter)
    }

    /// Has queued events superseded from now on, and each key sent at most once in `every`.
    pub(super) fn thin(&mut self, every: Option<Duration>) {
        self.thinning.get_or_insert_default().set_every(every);
    }

    /// What is queued can no longer be superseded.
    pub(super) fn stop_thinning(&mut self) {
        self.thinning = None;
    }

    /// Nothing matched between `scanned` and the item.
    pub(super) fn push(
        &mut self,
        item: Arc<Item>,
        key: Option<u128>,
        scanned: Position,
        meter: &Meter,
    ) {
        self.scanned = item.position;
        let queue = self.queue.get_or_insert_with(|| Queue::new(scanned).into());
        queue.push(item);
        if let Some((key, thinning)) = key.zip(self.thinning.as_mut())
            && let Some(superseded) = thinning.insert(key, self.scanned, meter)
        {
            queue.remove(superseded);
        }
    }

    /// Its items up to this position are in flight.
    pub fn handle_sent(&mut self, up_to: Position) {
        if let Some(thinning) = &mut self.thinning {
            thinning.handle_sent(up_to);
        }
    }

    /// The router has not taken what was in flight.
    pub(super) fn handle_unsent(&mut self) {
        if let Some((thinning, queue)) = self.thinning.as_mut().zip(self.queue.as_mut()) {
            (thinning.handle_unsent().into_iter()).for_each(|at| drop(queue.remove(at)));
        }
    }

    /// Removes the first item, which the router has accepted. Returns whether it was an event.
    pub fn settle(&mut self, now: Moment) -> bool {
        let first = self.first().map(|item| item.position);
        let Some(item) = first.and_then(|at| self.queue.as_mut()?.remove(at)) else {
            return false;
        };
        if let Some(thinning) = &mut self.thinning {
            thinning.handle_accepted(item.position, now);
        }
        if self.first().is_none() {
            self.clear();
        }
        self.previous = item.event().map_or(self.previous, |_| item.position);
        item.event().is_some()
    }

    pub(super) fn clear(&mut self) {
        self.queue = None;
        if let Some(thinning) = &mut self.thinning {
            thinning.clear();
        }
    }
}
