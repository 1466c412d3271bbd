//! Records on their way into the log.

use super::dead_letter::{DeadLetter, Reason};
use crate::{
    schema::Topic,
    store::{EventFields, EventFrames, NewEntry},
};

/// One append stays small enough that Redis, which runs it alone, answers others promptly.
const MAX_RECORDS: usize = 2048;
const MAX_BYTES: usize = 512 * 1024;

/// Records that are appended together, and those among them that cannot be events.
pub struct Batch {
    pub(super) entries: Vec<NewEntry>,
    pub(super) rejected: Vec<DeadLetter>,
    pub(super) events: u64,
    pub(super) tombstones: u64,
    bytes: usize,
    max_event_size: usize,
}

impl Batch {
    pub fn new(max_event_size: usize) -> Self {
        Self {
            entries: Vec::new(),
            rejected: Vec::new(),
            events: 0,
            tombstones: 0,
            bytes: 0,
            max_event_size,
        }
    }

    pub fn is_full(&self) -> bool {
        let records = (self.events + self.tombstones) as usize + self.rejected.len();
        records >= MAX_RECORDS || self.bytes >= MAX_BYTES
    }

    pub fn push(&mut self, topic: &Topic, record: &EventFields<'_>) {
        let size = record.size();
        self.bytes += size;
        if size > self.max_event_size {
            let limit = self.max_event_size;
            let detail = format!("the record has {size} bytes; --max-event-size is {limit}");
            return self.reject(topic, record, Reason::TooLarge, detail);
        }
        if let Err(error) = record.parse() {
            return self.reject(topic, record, Reason::Undecodable, error.to_string());
        }
        self.events += 1;
        match self.entries.last_mut() {
            Some(NewEntry::Events(last, frames)) if last == topic && !frames.is_full() => {
                frames.push(record);
            }
            _ => {
                let mut frames = EventFrames::default();
                frames.push(record);
                self.entries.push(NewEntry::Events(topic.clone(), frames));
            }
        }
    }

    pub fn reject(&mut self, topic: &Topic, record: &EventFields, reason: Reason, detail: String) {
        let letter = DeadLetter::new(topic, record, reason, detail);
        self.rejected.push(letter);
    }

    pub fn push_tombstone(&mut self) {
        self.tombstones += 1;
    }

    /// Tells the topic's subscribers that events may be missing here.
    pub fn push_gap(&mut self, topic: &Topic, reason: &'static str) {
        self.entries.push(NewEntry::Gap(topic.clone(), reason));
    }
}
