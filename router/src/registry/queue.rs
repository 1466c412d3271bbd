//! The accepted events of a registration that have yet to be joined with other subgraphs' data.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::event::{Ending, Event};
use crate::operation::Execution;

pub struct JoinQueue {
    contents: Mutex<Contents>,
    /// Wakes the one task that joins: for an event, the end, or room at a client.
    pub(super) changed: Notify,
}

struct Contents {
    execution: Arc<Execution>,
    events: VecDeque<Event>,
    bytes: usize,
    /// Those in `events`, and those that are being joined.
    unpublished: usize,
    ending: Option<Ending>,
}

impl JoinQueue {
    pub(super) fn new(execution: Arc<Execution>) -> Self {
        let contents = Contents {
            execution,
            events: VecDeque::new(),
            bytes: 0,
            unpublished: 0,
            ending: None,
        };
        Self {
            contents: Mutex::new(contents),
            changed: Notify::new(),
        }
    }

    pub fn execution(&self) -> Arc<Execution> {
        self.contents.lock().execution.clone()
    }

    /// Joins by a new schema's plan from the next batch on.
    pub fn replace_execution(&self, execution: Arc<Execution>) {
        self.contents.lock().execution = execution;
    }

    pub fn len(&self) -> usize {
        self.contents.lock().events.len()
    }

    /// Waits until there is one to take. After the last comes the ending.
    pub async fn await_event(&self) -> Result<(), Ending> {
        loop {
            {
                let mut contents = self.contents.lock();
                if !contents.events.is_empty() {
                    return Ok(());
                }
                if let Some(ending) = &contents.ending {
                    return Err(ending.clone());
                }
                contents.events.shrink_to_fit();
            }
            self.changed.notified().await;
        }
    }

    /// Takes the first `limit` events.
    pub fn take(&self, limit: usize) -> Vec<Event> {
        let mut contents = self.contents.lock();
        let count = contents.events.len().min(limit);
        let events: Vec<_> = contents.events.drain(..count).collect();
        contents.bytes -= events.iter().map(Event::weight).sum::<usize>();
        events
    }

    pub(super) fn is_closed(&self) -> bool {
        self.contents.lock().ending.is_some()
    }

    pub(super) fn has_room(&self, capacity: usize) -> bool {
        self.contents.lock().bytes < capacity
    }

    pub(super) fn push(&self, event: &Event) {
        let mut contents = self.contents.lock();
        contents.bytes += event.weight();
        contents.unpublished += 1;
        contents.events.push_back(event.clone());
        self.changed.notify_one();
    }

    pub(super) fn unpublished(&self) -> usize {
        self.contents.lock().unpublished
    }

    pub(super) fn count_published(&self) {
        self.contents.lock().unpublished -= 1;
    }

    /// The first ending counts.
    pub(super) fn close(&self, ending: &Ending) {
        (self.contents.lock().ending).get_or_insert_with(|| ending.clone());
        self.changed.notify_one();
    }
}
