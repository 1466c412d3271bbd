//! Holds the group's offsets back until every shard has delivered the events before them.
//!
//! Those offsets are read only when Redis has lost the log. What was logged and not yet delivered
//! is then read from Kafka again.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use watcher_proto::Position;

/// Ten minutes of notes. Past that the newest replaces the one before, which only delays a commit.
const MAX_NOTES: usize = 2400;
/// A commit is not waited for and may fail, so the last one is sent again now and then.
const REPEAT: Duration = Duration::from_secs(5);

/// Notes of the form "when the log ended here, the source's offsets were these".
pub struct Commits<T> {
    notes: VecDeque<(Position, T)>,
    last: Option<(T, Instant)>,
}

impl<T: PartialEq> Commits<T> {
    pub fn new() -> Self {
        Self {
            notes: VecDeque::new(),
            last: None,
        }
    }

    pub fn note(&mut self, head: Position, offsets: T) {
        let newest = self.notes.back().map(|(_, offsets)| offsets);
        if newest.or(self.last.as_ref().map(|(offsets, _)| offsets)) == Some(&offsets) {
            return;
        }
        self.notes.truncate(MAX_NOTES - 1);
        self.notes.push_back((head, offsets));
    }

    /// The offsets to commit, now that everything up to `delivered` has been.
    pub fn poll(&mut self, delivered: Position, now: Instant) -> Option<&T> {
        let due = self.notes.partition_point(|(head, _)| *head <= delivered);
        if let Some((_, offsets)) = self.notes.drain(..due).next_back() {
            self.last = Some((offsets, now));
        }
        let (offsets, send_at) = self.last.as_mut().filter(|(_, at)| *at <= now)?;
        *send_at = now + REPEAT;
        Some(offsets)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_trail_delivery() {
        let at = |millis| Position {
            millis,
            ..Position::default()
        };
        let (mut commits, now) = (Commits::new(), Instant::now());
        for (head, offset) in [(10, 1), (20, 2), (30, 3)] {
            commits.note(at(head), offset);
        }
        assert_eq!(commits.poll(at(9), now), None);
        assert_eq!(commits.poll(at(29), now), Some(&2));
        assert_eq!(commits.poll(at(29), now), None);
        assert_eq!(commits.poll(at(29), now + REPEAT), Some(&2));
        assert_eq!(commits.poll(at(30), now + REPEAT), Some(&3));
    }
}
