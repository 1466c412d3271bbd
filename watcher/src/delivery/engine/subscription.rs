//! One subscription, and how it ends.

use std::sync::Arc;

use tracing::debug;
use watcher_proto::{ErrorCode, Position, SubscriptionKey};

use super::{
    Engine, Moment, PodId, SubId, backlog::Backlog, checkpoint::Listed, dispatch::Feed,
    identity::Identity, lifecycle::Lifecycle,
};
use crate::{
    schema::{Filter, Initial, Operation, Prepared, Shape},
    store::{Registration, ShardId},
    telemetry::EndReason,
};

pub struct Subscription {
    pub key: SubscriptionKey,
    pub identity: Identity,
    pub pod: PodId,
    pub state: State,
    pub lifecycle: Lifecycle,
    /// Its place in the engine's deadlines.
    pub wake_at: Moment,

    /// Where the log has its registration.
    pub registered: Position,
    pub feed: Feed,
    /// All that matches up to here, or up to its feed's position if that is later, has been queued.
    pub scanned: Position,
    /// Only while events are owed, so that an idle subscription stays small.
    pub backlog: Option<Box<Backlog>>,
    /// The last event delivered.
    pub previous: Option<Position>,

    pub listed: Listed,
    /// Whether its shard looks at it at the next checkpoint.
    pub is_watched: bool,
}

pub enum State {
    Open(Binding),
    /// Only a `complete` is left to send.
    Closing(Box<Ending>),
}

/// What the schema makes of a subscription's operation.
pub struct Binding {
    pub operation: Arc<Operation>,
    pub shape: Arc<Shape>,
    pub filter: Filter,
    pub initial: Option<Initial>,
}

/// An end that the subscriber is told of.
pub struct Ending {
    pub reason: EndReason,
    pub message: String,
}

impl From<Prepared> for Binding {
    fn from(prepared: Prepared) -> Self {
        Self {
            operation: prepared.operation,
            shape: prepared.shape,
            filter: prepared.filter,
            initial: prepared.initial,
        }
    }
}

impl Ending {
    pub fn new(reason: EndReason, message: impl ToString) -> Self {
        Self {
            reason,
            message: message.to_string(),
        }
    }

    pub fn code(&self) -> ErrorCode {
        match self.reason {
            EndReason::Expired => ErrorCode::SubscriptionExpired,
            EndReason::Lagged => ErrorCode::SubscriptionLagged,
            EndReason::CursorInvalid => ErrorCode::CursorInvalid,
            EndReason::CursorExpired => ErrorCode::CursorExpired,
            EndReason::SchemaReload => ErrorCode::SubscriptionSchemaReload,
            EndReason::Revoked => ErrorCode::SubscriptionRevoked,
            _ => ErrorCode::SubscriptionRejected,
        }
    }
}

impl From<EndReason> for Ending {
    fn from(reason: EndReason) -> Self {
        let message = match reason {
            EndReason::Expired => "The subscription has expired.",
            EndReason::Revoked => "An operator ended the subscription.",
            EndReason::Lagged => "The subscriber fell too far behind. Resume from the last cursor.",
            EndReason::CursorInvalid => {
                "This is not a cursor of this subgraph's event log. \
                 Query afresh and subscribe from the head."
            }
            EndReason::CursorExpired => {
                "The event log no longer reaches back to this position. \
                 Query afresh and subscribe from the head."
            }
            EndReason::SchemaReload => "The operation is not valid in the new schema.",
            _ => "The watcher cannot serve this subscription.",
        };
        Self::new(reason, message)
    }
}

impl Subscription {
    pub fn shard(&self) -> ShardId {
        ShardId::of(self.key)
    }

    pub fn binding(&self) -> Option<&Binding> {
        match &self.state {
            State::Open(binding) => Some(binding),
            State::Closing(_) => None,
        }
    }

    pub fn is_closing(&self) -> bool {
        self.binding().is_none()
    }

    pub fn registration(&self) -> Registration {
        Registration {
            key: self.key,
            nonce: self.identity.nonce().to_owned(),
        }
    }
}

impl Engine {
    /// Drops what a subscription is owed, and sends it a `complete` with a coded error.
    pub(super) fn close(&mut self, id: SubId, ending: Ending, now: Moment) {
        self.announce(id, Some(ending.reason), now);
        self.leave_feed(id);
        let subscription = &mut self.subscriptions[id];
        subscription.backlog = None;
        subscription.state = State::Closing(Box::new(ending));
        subscription.lifecycle.start_closing(now);
        self.watch(id);
        self.advance(id, now);
    }

    /// Forgets a subscription for good, here and in Redis.
    pub(super) fn end(&mut self, id: SubId, reason: EndReason, now: Moment) {
        self.announce(id, Some(reason), now);
        let Some(subscription) = self.evict(id) else {
            return;
        };
        let reason = match &subscription.state {
            State::Closing(ending) => ending.reason,
            State::Open(_) => reason,
        };
        let (key, request_id) = (subscription.key, subscription.identity.request_id());
        debug!(%key, request_id, reason = reason.as_str(), "subscription ended");
        self.metrics.ended(reason).increment(1);
        let registration = subscription.registration();
        self.upkeep
            .spent
            .push((subscription.registered, registration.nonce.clone()));
        self.upkeep.deletions.push(registration);
        if let Some(shard) = &mut self.shards[subscription.shard().index()] {
            shard.members.remove(&subscription.key);
            shard.delisted.push(subscription.key);
        }
    }

    /// Takes a subscription out of memory, leaving Redis and its shard's members as they are.
    pub(super) fn evict(&mut self, id: SubId) -> Option<Subscription> {
        self.subscriptions.get(id)?;
        self.leave_feed(id);
        let subscription = self.subscriptions.remove(id)?;
        self.deadlines.remove(&(subscription.wake_at, id));
        self.leave_pod(subscription.pod);
        Some(subscription)
    }
}
