//! Holds acknowledgements back until every shard has delivered the events.
//!
//! If Redis loses the log, RabbitMQ then still has what was not delivered. But it sends no more
//! than the prefetch, so a slow subscriber may hold back only half of that.

use std::collections::VecDeque;

use watcher_proto::Position;

/// A channel numbers its deliveries from 1, and one acknowledgement covers all up to its tag.
pub struct Acks {
    /// Where the log ended once it had the deliveries up to a tag.
    logged: VecDeque<(Position, u64)>,
    newest: u64,
    acknowledged: u64,
    max_held: u64,
}

impl Acks {
    pub fn new(prefetch: u16) -> Self {
        Self {
            logged: VecDeque::new(),
            newest: 0,
            acknowledged: 0,
            max_held: u64::from(prefetch / 2),
        }
    }

    pub fn note(&mut self, head: Position, tag: u64) {
        self.logged.push_back((head, tag));
        self.newest = tag;
    }

    /// The tag to acknowledge, now that everything up to `delivered` has been.
    pub fn poll(&mut self, delivered: Option<Position>) -> Option<u64> {
        let overdue = self.newest.saturating_sub(self.max_held);
        let is_due = |&(head, tag): &(Position, u64)| Some(head) <= delivered || tag <= overdue;
        let due = self.logged.partition_point(is_due);
        let last = self.logged.drain(..due).next_back();
        self.advance(last.map_or(0, |(_, tag)| tag).max(overdue))
    }

    /// How many of the deliveries up to `tag` have not been acknowledged.
    pub fn owed(&self, tag: u64) -> u64 {
        tag.saturating_sub(self.acknowledged)
    }

    /// The tag that acknowledges everything in the log.
    pub fn release(&mut self) -> Option<u64> {
        self.advance(self.newest)
    }

    fn advance(&mut self, tag: u64) -> Option<u64> {
        let is_news = tag > self.acknowledged;
        self.acknowledged = self.acknowledged.max(tag);
        is_news.then_some(tag)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn acks_trail_delivery_by_at_most_half_the_prefetch() {
        let at = |millis| Position {
            millis,
            ..Position::default()
        };
        let mut acks = Acks::new(10);
        acks.note(at(10), 2);
        acks.note(at(20), 5);
        assert_eq!(acks.poll(None), None);
        assert_eq!(acks.poll(Some(at(19))), Some(2));
        acks.note(at(30), 9);
        assert_eq!(acks.poll(Some(at(19))), Some(4));
        assert_eq!(acks.poll(Some(at(19))), None);
        assert_eq!(acks.poll(Some(at(20))), Some(5));
        assert_eq!(acks.release(), Some(9));
        assert_eq!(acks.poll(Some(at(30))), None);
    }
}
