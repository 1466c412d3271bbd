//! The small queue of what a subscription is owed. What does not fit stays in the log.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use serde_json::json;
use watcher_proto::{Cursor, ErrorCode, Position};

use super::Moment;
use crate::{schema::Payload, store::LoggedEvent};

const MAX_ITEMS: usize = 256;
const MAX_BYTES: usize = 1024 * 1024;
/// Once all queues together hold this much, each takes only [`MAX_ITEMS_UNDER_PRESSURE`].
const PRESSURE_BYTES: usize = 128 * 1024 * 1024;
const MAX_ITEMS_UNDER_PRESSURE: usize = 2;

/// Counts the bytes of all items, each once however many queues hold it.
#[derive(Clone, Default)]
pub struct Meter(Arc<AtomicUsize>);

impl Meter {
    pub fn bytes(&self) -> usize {
        self.0.load(Relaxed)
    }
}

/// The payload of one `next`, shared by all subscriptions with the same selection.
pub struct Item {
    pub position: Position,
    pub body: Body,
    size: usize,
    meter: Meter,
}

pub enum Body {
    /// The event is kept in case it becomes a dead letter.
    Event(Payload, LoggedEvent),
    /// A coded error that does not end the stream.
    Notice(String),
}

impl Item {
    pub fn new(position: Position, body: Body, meter: &Meter) -> Arc<Self> {
        let size = match &body {
            Body::Event(payload, event) => payload.size() + event.size(),
            Body::Notice(json) => json.len(),
        } + size_of::<Self>();
        meter.0.fetch_add(size, Relaxed);
        Arc::new(Self {
            position,
            body,
            size,
            meter: meter.clone(),
        })
    }

    pub fn notice(code: ErrorCode, message: &str, cursor: Cursor, meter: &Meter) -> Arc<Self> {
        let mut error = code.error(message);
        error["extensions"]["cursor"] = cursor.to_string().into();
        let json = json!({ "data": null, "errors": [error] }).to_string();
        Self::new(cursor.position, Body::Notice(json), meter)
    }

    pub fn event(&self) -> Option<&LoggedEvent> {
        match &self.body {
            Body::Event(_, event) => Some(event),
            Body::Notice(_) => None,
        }
    }
}

impl Drop for Item {
    fn drop(&mut self) {
        self.meter.0.fetch_sub(self.size, Relaxed);
    }
}

pub struct Backlog {
    /// Everything up to here has been dealt with.
    pub settled: Position,
    items: VecDeque<Arc<Item>>,
    bytes: usize,
    /// The least that it has been seen to lag, and when.
    least_lag: Option<(Duration, Moment)>,
}

impl Backlog {
    pub fn new(settled: Position) -> Self {
        Self {
            settled,
            items: VecDeque::new(),
            bytes: 0,
            least_lag: None,
        }
    }

    pub fn items(&self) -> &VecDeque<Arc<Item>> {
        &self.items
    }

    /// Whether `times` its present content would still leave room for more.
    fn fits(&self, times: usize, meter: &Meter) -> bool {
        let max_items = match meter.bytes() < PRESSURE_BYTES {
            true => MAX_ITEMS,
            false => MAX_ITEMS_UNDER_PRESSURE,
        };
        self.items.len() * times < max_items && self.bytes * times < MAX_BYTES
    }

    pub fn has_room(&self, meter: &Meter) -> bool {
        self.fits(1, meter)
    }

    /// Whether reading the log for it is worth a round trip.
    pub fn is_half_empty(&self, meter: &Meter) -> bool {
        self.fits(2, meter)
    }

    pub fn push(&mut self, item: Arc<Item>) {
        self.bytes += item.size;
        self.items.push_back(item);
    }

    /// Removes the first item, which has been dealt with.
    pub fn settle(&mut self) -> Option<Arc<Item>> {
        let item = self.items.pop_front()?;
        (self.settled, self.bytes) = (item.position, self.bytes - item.size);
        Some(item)
    }

    /// Swaps the first item for another at the same position.
    pub fn replace_first(&mut self, item: Arc<Item>) {
        if let Some(first) = self.items.front_mut()
            && first.position == item.position
        {
            self.bytes = self.bytes - first.size + item.size;
            *first = item;
        }
    }

    /// The age of its oldest item.
    pub fn lag(&self, unix_ms: u64) -> Duration {
        let logged_at = self.items.front().map_or(unix_ms, |i| i.position.millis);
        Duration::from_millis(unix_ms.saturating_sub(logged_at))
    }

    /// Whether it lags by more than `max_lag` and has gained nothing for a while. A resume from
    /// long ago lags too, but gains.
    pub fn is_falling_back(&mut self, max_lag: Duration, unix_ms: u64, now: Moment) -> bool {
        let lag = self.lag(unix_ms);
        match self.least_lag {
            Some((least, since)) if lag >= least => {
                let patience = (max_lag / 2).min(Duration::from_secs(30));
                lag > max_lag && now.since(since) >= patience
            }
            _ => {
                self.least_lag = Some((lag, now));
                false
            }
        }
    }
}
