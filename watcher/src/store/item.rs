//! What the log's entries mean.
//!
//! | Fields | Written by | Items |
//! |---|---|---|
//! | `register KEY nonce N` | a subgraph | a registration |
//! | `revoke KEY nonce N`, `report KEY nonce N` | `watcher subscriptions` | a command |
//! | `epoch E` | `lease.lua` | the first entry of an epoch |
//! | `schema DIGEST` | `schemas.lua` | a change of schema |
//! | `epoch E count C source S topic T events …` | ingest | C events |
//! | the same, and `replay KEY nonce N` | `watcher dlq replay` | one event for one subscription |
//! | `epoch E count 1 source S topic T gap WHY` | ingest | a gap marker |

use bytes::Bytes;
use watcher_proto::{Position, SubscriptionKey};

use super::{Epochs, LoggedEvent, StoreError};
use crate::schema::Topic;

/// A stream entry as Redis returns it: the id, then names and values in turn.
pub(super) type RawEntry = (String, Vec<Vec<u8>>);

/// One position of the log.
#[derive(Clone, Debug)]
pub struct LogItem {
    pub position: Position,
    pub kind: ItemKind,
}

impl LogItem {
    /// Takes a reader past a stretch that holds nothing.
    pub fn empty(position: Position) -> Self {
        let kind = ItemKind::Other;
        Self { position, kind }
    }

    pub fn event(&self) -> Option<&LoggedEvent> {
        match &self.kind {
            ItemKind::Event(event) => Some(event),
            _ => None,
        }
    }

    /// The topic that may have lost events here.
    pub fn gap(&self) -> Option<&Topic> {
        match &self.kind {
            ItemKind::Gap(topic, _) => Some(topic),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub enum ItemKind {
    Register(Registration),
    Event(LoggedEvent),
    /// A dead letter, given again to the subscription that missed it.
    Replay(LoggedEvent, Box<Registration>),
    /// Events of this topic may be missing here, for the reason given.
    Gap(Topic, String),
    Command(Command, Registration),
    /// Another schema is in force from here on.
    Schema,
    /// Nothing to act on. Unknown entries are these, so a later release can add kinds.
    Other,
}

/// What an operator asks of a subscription's watcher.
#[derive(Clone, Copy, Debug)]
pub enum Command {
    Revoke,
    Report,
}

/// Names one subscription for good: a key is used again, its nonce is not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Registration {
    pub key: SubscriptionKey,
    pub nonce: String,
}

struct Fields(Vec<Vec<u8>>);

impl Fields {
    fn find(&self, name: &str) -> Option<usize> {
        let mut pairs = self.0.chunks_exact(2);
        Some(pairs.position(|pair| pair[0] == name.as_bytes())? * 2 + 1)
    }

    fn text(&self, name: &str) -> Option<&str> {
        str::from_utf8(&self.0[self.find(name)?]).ok()
    }

    fn take(&mut self, name: &str) -> Option<Bytes> {
        let index = self.find(name)?;
        Some(std::mem::take(&mut self.0[index]).into())
    }

    fn registration(&self, key_field: &str) -> Option<Registration> {
        Some(Registration {
            key: self.text(key_field)?.parse().ok()?,
            nonce: self.text("nonce")?.to_owned(),
        })
    }

    fn topic(&self) -> Option<Topic> {
        Some(Topic {
            source: self.text("source")?.into(),
            name: self.text("topic")?.into(),
        })
    }
}

/// The items of `entries` that lie after `after`.
pub(super) fn decode(
    entries: Vec<RawEntry>,
    epochs: &Epochs,
    after: Position,
) -> Result<Vec<LogItem>, StoreError> {
    let mut items = Vec::with_capacity(entries.len());
    for (id, fields) in entries {
        let first = position_of(&id, epochs)?;
        let fields = Fields(fields);
        let kinds = match fields.text("epoch").and_then(|e| e.parse::<u64>().ok()) {
            Some(epoch) if epoch > epochs.current() => return Err(StoreError::NewEpoch),
            Some(epoch) if epoch != first.epoch => vec![ItemKind::Other],
            _ => kinds(fields),
        };
        let numbered = kinds
            .into_iter()
            .zip(0..u16::MAX)
            .map(|(kind, index)| LogItem {
                position: Position { index, ..first },
                kind,
            });
        items.extend(numbered.filter(|item| item.position > after));
    }
    Ok(items)
}

pub(super) fn position_of(id: &str, epochs: &Epochs) -> Result<Position, StoreError> {
    id.split_once('-')
        .and_then(|(millis, sequence)| Some((millis.parse().ok()?, sequence.parse().ok()?)))
        .map(|(millis, sequence)| epochs.position_of(millis, sequence))
        .ok_or(StoreError::Unreadable("log entry id"))
}

fn kinds(mut fields: Fields) -> Vec<ItemKind> {
    if let Some(registration) = fields.registration("register") {
        return vec![ItemKind::Register(registration)];
    }
    for (name, command) in [("revoke", Command::Revoke), ("report", Command::Report)] {
        if let Some(target) = fields.registration(name) {
            return vec![ItemKind::Command(command, target)];
        }
    }
    if fields.find("schema").is_some() {
        return vec![ItemKind::Schema];
    }
    let Some(topic) = fields.topic() else {
        return vec![ItemKind::Other];
    };
    let frames = fields.take("events");
    let Some(events) = frames.and_then(|frames| LoggedEvent::split(&topic, frames)) else {
        let reason = fields.text("gap").unwrap_or("a log entry is unreadable");
        return vec![ItemKind::Gap(topic, reason.to_owned())];
    };
    let target = fields.registration("replay");
    let kind = |event| match &target {
        Some(target) => ItemKind::Replay(event, Box::new(target.clone())),
        None => ItemKind::Event(event),
    };
    events.into_iter().map(kind).collect()
}
