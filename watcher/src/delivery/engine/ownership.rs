//! Shards coming and going, and what a new epoch does to those that stay.

use std::time::Duration;

use foldhash::HashMap;
use watcher_proto::{Position, SubscriptionKey};

use super::{Engine, Moment, Signal, SubId, checkpoint::Listed, dispatch::Feed};
use crate::{
    store::{
        Bid, Epochs, LEASE, Lease, LeaseReply, Located, Registration, ShardId, ShardMarks, ShardSet,
    },
    telemetry::EndReason,
};

/// Redis's clock and this one may run at slightly different speeds.
const CLOCK_MARGIN: Duration = Duration::from_millis(100);
/// How many subscriptions start moving at once, so that their next owner loads them in good time.
const HANDOVER_STEP: usize = 16_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Leased, and nothing more yet.
    Claimed,
    /// Its subscriptions are served as they are read, but it cannot be checkpointed yet.
    Loading,
    Serving,
    /// Being handed over since then: it starts no POST but heartbeats.
    Draining(Moment),
    /// Its last checkpoint is being written.
    Leaving,
}

pub struct Shard {
    pub lease: Lease,
    pub phase: Phase,
    /// Where its last owner left it. Registrations up to here are in its list.
    pub floor: Position,
    /// What its last checkpoint said.
    pub marks: ShardMarks,
    pub members: HashMap<SubscriptionKey, SubId>,
    /// The members whose listing may need to change. The rest are idle, and move with the shard.
    pub watched: Vec<SubId>,
    pub delisted: Vec<SubscriptionKey>,
    /// Redis may have forgotten some of its list.
    pub needs_rewrite: bool,
}

impl Engine {
    pub fn leases(&self) -> Vec<Lease> {
        self.shards.iter().flatten().map(|s| s.lease).collect()
    }

    pub(super) fn find(&self, registration: &Registration) -> Option<SubId> {
        let shard = self.shards[ShardId::of(registration.key).index()].as_ref()?;
        let id = *shard.members.get(&registration.key)?;
        (self.subscriptions[id].identity.nonce() == registration.nonce).then_some(id)
    }

    fn shard_mut(&mut self, lease: Lease) -> Option<&mut Shard> {
        let shard = self.shards[lease.shard.index()].as_mut();
        shard.filter(|shard| shard.lease == lease)
    }

    /// Takes Redis's reply to a bid that left at `sent_at`.
    pub fn handle_lease(
        &mut self,
        bid: &Bid<'_>,
        reply: &LeaseReply,
        sent_at: Moment,
        now: Moment,
    ) {
        self.lease_until = sent_at + (LEASE - CLOCK_MARGIN);
        self.wall_clock = (reply.unix_ms, now);
        for lease in self.leases() {
            if !reply.held.contains(&lease) {
                tracing::warn!(shard = %lease.shard, "lost a shard to another watcher");
                self.release(lease);
            }
        }
        // One that the bid held and this engine no longer does was handed over meanwhile.
        for &lease in reply.held.iter().filter(|lease| !bid.held.contains(lease)) {
            self.shards[lease.shard.index()] = Some(Shard {
                lease,
                phase: Phase::Claimed,
                floor: Position::default(),
                marks: ShardMarks::default(),
                members: HashMap::default(),
                watched: Vec::new(),
                delisted: Vec::new(),
                needs_rewrite: false,
            });
            self.signals.push_back(Signal::Adoption);
        }
    }

    /// Starts handing over the shards that are not `wanted`: some of them, or all if `is_urgent`.
    pub fn handle_share(&mut self, wanted: ShardSet, is_urgent: bool, now: Moment) {
        let mut moving = 0;
        for slot in &mut self.shards {
            let Some(shard) = slot.as_mut().filter(|s| !wanted.contains(s.lease.shard)) else {
                continue;
            };
            if shard.phase == Phase::Claimed && shard.members.is_empty() {
                *slot = None;
            } else if shard.phase == Phase::Serving && (is_urgent || moving < HANDOVER_STEP) {
                shard.phase = Phase::Draining(now);
                moving += shard.members.len();
            }
        }
    }

    /// Forgets a shard and its subscriptions, which go on with its next owner.
    pub(super) fn release(&mut self, lease: Lease) {
        let shard = self.shards[lease.shard.index()].take_if(|shard| shard.lease == lease);
        for id in shard
            .into_iter()
            .flat_map(|shard| shard.members.into_values())
        {
            self.evict(id);
        }
    }

    /// The shards to adopt. For each: [`Self::handle_marks`], [`Self::handle_arrival`] for its list
    /// and for the registrations that the tail has passed, then [`Self::handle_loaded`].
    pub fn poll_adoptions(&self) -> Vec<Lease> {
        let claimed = self
            .shards
            .iter()
            .flatten()
            .filter(|s| s.phase == Phase::Claimed);
        claimed.map(|shard| shard.lease).collect()
    }

    /// Takes a shard's last checkpoint. Returns the stretch of the log in which the caller must
    /// look for its registrations, exclusive and inclusive. The tail finds those that follow.
    pub fn handle_marks(
        &mut self,
        lease: Lease,
        marks: Option<ShardMarks>,
    ) -> Option<(Position, Position)> {
        let stored = marks.unwrap_or_default();
        let marks = ShardMarks {
            read: self.epochs.rewind(stored.read),
            delivered: self.epochs.rewind(stored.delivered),
        };
        let shard = self.shard_mut(lease)?;
        (shard.phase, shard.floor) = (Phase::Loading, marks.read);
        shard.marks.delivered = marks.delivered;
        self.inherited = self.inherited.max(marks.read);
        Some((marks.read, self.registrations_seen))
    }

    pub fn handle_loaded(&mut self, lease: Lease) {
        if let Some(shard) = self.shard_mut(lease) {
            shard.phase = Phase::Serving;
        }
    }

    /// The shards for which the tail must fetch the registrations that it has read up to `end`.
    pub fn claim_registrations(&mut self, end: Position) -> ShardSet {
        self.registrations_seen = end;
        let loaded = self
            .shards
            .iter()
            .flatten()
            .filter(|s| s.phase >= Phase::Loading);
        loaded.map(|shard| shard.lease.shard).collect()
    }

    /// Redis may have forgotten writes. Every position past the fork goes back to it, and all that
    /// Redis should hold is written again. Reads and writes in progress must have been abandoned.
    pub fn handle_epochs(&mut self, epochs: Epochs, now: Moment) {
        let ids: Vec<SubId> = self.subscriptions.keys().collect();
        let mut unseated = Vec::new();
        for &id in &ids {
            let subscription = &self.subscriptions[id];
            let is_idle = subscription.feed == Feed::Live && subscription.backlog.is_none();
            if !is_idle && !subscription.is_closing() {
                unseated.push((id, self.position(subscription)));
                self.leave_feed(id);
            }
            let subscription = &mut self.subscriptions[id];
            subscription.scanned = epochs.rewind(subscription.scanned);
            subscription.registered = epochs.rewind(subscription.registered);
            subscription.listed = Listed::No;
            self.watch(id);
        }
        self.upkeep.restorations = ids;
        self.live.at = epochs.rewind(self.live.at);
        self.registrations_seen = self.live.at;
        self.inherited = epochs.rewind(self.inherited);
        self.checkpoints.restart(self.live.at);

        for (id, position) in unseated {
            let subscription = &mut self.subscriptions[id];
            let shard = self.shards[subscription.shard().index()].as_ref();
            // The broker gives again only what came after the shard's `delivered`.
            let is_lost = matches!(epochs.locate(position), Located::Gone(_))
                && shard.is_none_or(|shard| position < shard.marks.delivered);
            if is_lost {
                self.close(id, EndReason::CursorExpired.into(), now);
            } else {
                (subscription.scanned, subscription.backlog) = (epochs.rewind(position), None);
                subscription.lifecycle.forget_message();
                self.seek(id);
            }
        }

        for shard in self.shards.iter_mut().flatten() {
            shard.floor = epochs.rewind(shard.floor);
            shard.marks.delivered = epochs.rewind(shard.marks.delivered);
            shard.needs_rewrite = true;
            shard.phase = match shard.phase {
                Phase::Loading => Phase::Claimed,
                Phase::Leaving => Phase::Draining(now),
                phase => phase,
            };
        }
        self.epochs = epochs;
    }
}
