//! Says how far each shard has come, in as few writes as it can.
//!
//! A checkpoint names where the tail was one round ago. Nearly every subscription has got past that
//! by now, so only those that truly lag need a position of their own. The price is that a crash
//! repeats up to two rounds of events. A handover's last checkpoint is exact, and repeats none.

use std::time::Duration;

use watcher_proto::Position;

use super::{
    Engine, Moment, SubId,
    dispatch::Feed,
    initial,
    lifecycle::Flight,
    ownership::Phase,
    subscription::{State, Subscription},
};
use crate::{
    store::{Checkpoint, Lease, Listing, Place, ShardId, ShardMarks},
    telemetry::EndReason,
};

/// A subscriber that lags by more than this no longer holds the broker's offsets back.
const HOLD_BACK: Duration = Duration::from_secs(60);
/// How long a handover waits for POSTs in flight. Those that take longer are sent again.
const DRAIN_PATIENCE: Duration = Duration::from_secs(2);

/// What a shard's list in Redis says of a subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listed {
    No,
    Yes(Place),
}

#[derive(Default)]
pub struct Rounds {
    /// The position that this round's checkpoints name.
    current: Position,
    next: Position,
    serial: u64,
}

impl Rounds {
    pub fn restart(&mut self, at: Position) {
        (self.current, self.next) = (at, at);
    }
}

impl Engine {
    pub fn start_checkpoint_round(&mut self) {
        let rounds = &mut self.checkpoints;
        rounds.current = std::mem::replace(&mut rounds.next, self.live.at);
        rounds.serial += 1;
    }

    /// The shard's checkpoint, if anything has changed. It must be written before the next is
    /// polled, and then passed to [`Self::handle_checkpointed`].
    pub fn poll_checkpoint(&mut self, id: ShardId, now: Moment) -> Option<Checkpoint> {
        self.shards[id.index()]
            .as_ref()
            .filter(|s| s.phase >= Phase::Serving)?;
        self.close_laggards(id, now);
        let is_last = self.is_drained(id, now);
        let mut shard = self.shards[id.index()].take()?;
        let reached = if is_last {
            self.live.at
        } else {
            self.checkpoints.current
        };
        let read = reached.max(shard.floor);

        let mut changes: Vec<_> = shard.delisted.drain(..).map(|key| (key, None)).collect();
        let mut delivered = read;
        shard.watched.retain(|&id| {
            let Some(subscription) = self.subscriptions.get(id) else {
                return false;
            };
            let listed = self.listing(subscription, read, is_last);
            if self.holds_back(subscription, now) {
                delivered = delivered.min(self.position(subscription));
            }
            let is_idle = listed == Listed::Yes(Place::WithShard)
                && subscription.feed == Feed::Live
                && subscription.backlog.is_none()
                && subscription.scanned <= self.live.at;

            let subscription = &mut self.subscriptions[id];
            if let Listed::Yes(place) = listed
                && listed != subscription.listed
            {
                let nonce = subscription.identity.nonce().to_owned();
                changes.push((subscription.key, Some(Listing { nonce, place })));
                subscription.listed = listed;
            }
            subscription.is_watched = !is_idle;
            !is_idle
        });

        let delivered = delivered.max(shard.marks.delivered);
        let marks = ShardMarks { read, delivered };
        let rewrite = std::mem::take(&mut shard.needs_rewrite);
        let has_news = is_last || rewrite || marks != shard.marks || !changes.is_empty();
        let checkpoint = has_news.then_some(Checkpoint {
            lease: shard.lease,
            serial: self.checkpoints.serial,
            marks,
            rewrite,
            changes,
        });
        shard.marks = marks;
        if is_last {
            shard.phase = Phase::Leaving;
        }
        self.shards[id.index()] = Some(shard);
        checkpoint
    }

    /// Returns whether that was the shard's last checkpoint, and so its lease can be given up.
    pub fn handle_checkpointed(&mut self, lease: Lease) -> bool {
        let shard = self.shards[lease.shard.index()].as_ref();
        let is_last = shard.is_some_and(|shard| shard.phase == Phase::Leaving);
        if is_last {
            self.release(lease);
        }
        is_last
    }

    /// Has the subscription looked at in its shard's checkpoints, until it is idle again.
    pub(super) fn watch(&mut self, id: SubId) {
        let subscription = &mut self.subscriptions[id];
        if !std::mem::replace(&mut subscription.is_watched, true)
            && let Some(shard) = &mut self.shards[subscription.shard().index()]
        {
            shard.watched.push(id);
        }
    }

    fn listing(&self, subscription: &Subscription, read: Position, is_exact: bool) -> Listed {
        let position = self.position(subscription);
        if subscription.registered > read && subscription.listed == Listed::No && !is_exact {
            // The next owner finds its registration in the log.
            Listed::No
        } else if let State::Closing(ending) = &subscription.state {
            Listed::Yes(Place::Closing(ending.reason))
        } else if position < read || is_exact && position > read || initial::is_owed(position) {
            Listed::Yes(Place::At(position))
        } else {
            Listed::Yes(Place::WithShard)
        }
    }

    fn holds_back(&self, subscription: &Subscription, now: Moment) -> bool {
        let backlog = subscription.backlog.as_ref();
        let is_far_behind = backlog.is_some_and(|b| b.lag(self.unix_ms(now)) > HOLD_BACK);
        !subscription.is_closing() && !is_far_behind
    }

    fn is_drained(&self, id: ShardId, now: Moment) -> bool {
        let Some(shard) = &self.shards[id.index()] else {
            return false;
        };
        let Phase::Draining(since) = shard.phase else {
            return false;
        };
        let mut watched = shard
            .watched
            .iter()
            .filter_map(|&id| self.subscriptions.get(id));
        let is_busy = watched.any(|s| s.lifecycle.post == Flight::Sent || s.lifecycle.is_burying);
        self.upkeep.restorations.is_empty() && (!is_busy || now.since(since) >= DRAIN_PATIENCE)
    }

    fn close_laggards(&mut self, id: ShardId, now: Moment) {
        let (max_lag, unix_ms) = (self.rules.settings.max_lag, self.unix_ms(now));
        let watched = self.shards[id.index()].iter().flat_map(|s| &s.watched);
        let is_laggard = |id: &SubId| {
            let backlog = self
                .subscriptions
                .get_mut(*id)
                .and_then(|s| s.backlog.as_mut());
            backlog.is_some_and(|backlog| backlog.is_falling_back(max_lag, unix_ms, now))
        };
        for id in watched.copied().filter(is_laggard).collect::<Vec<_>>() {
            self.close(id, EndReason::Lagged.into(), now);
        }
    }
}
