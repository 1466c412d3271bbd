//! Turns records into subscriptions, and keeps them bound to the current schema.

use std::{sync::Arc, time::Duration};

use tracing::{debug, warn};
use watcher_proto::{Cursor, InvalidRecord, Position, Record, callback::CallbackDetails};

use super::{
    Engine, Moment, Signal, SubId,
    checkpoint::Listed,
    dispatch::Feed,
    identity::Identity,
    initial,
    lifecycle::Lifecycle,
    ownership::Phase,
    pod::Origin,
    subscription::{Binding, Ending, State, Subscription},
};
use crate::{
    schema::Schema,
    store::{Located, Place, Registration, ShardId, StoredRecord},
    telemetry::EndReason,
};

const REBINDS_PER_TURN: usize = 256;

/// How a subscription came to this watcher's notice.
#[derive(Clone, Copy, Debug)]
pub enum Arrival {
    /// Its registration is at this position of the log.
    Registered(Position),
    /// Its shard's checkpoint lists it.
    Listed(Place),
}

impl Engine {
    /// Takes a subscription on. `stored` is `None` if its record has expired or been replaced.
    pub fn handle_arrival(
        &mut self,
        registration: &Registration,
        arrival: Arrival,
        stored: Option<StoredRecord>,
        now: Moment,
    ) {
        let key = registration.key;
        let shard = self.shards[ShardId::of(key).index()].as_mut();
        let Some(shard) = shard.filter(|shard| shard.phase >= Phase::Loading) else {
            return;
        };
        let listed = match arrival {
            // A list that is about to be emptied says nothing.
            Arrival::Listed(place) if !shard.needs_rewrite => Listed::Yes(place),
            _ => Listed::No,
        };
        let registered = match arrival {
            Arrival::Registered(position) if position <= shard.floor => return,
            Arrival::Registered(position) => position,
            Arrival::Listed(_) => shard.floor,
        };
        if let Some(&id) = shard.members.get(&key) {
            let present = &self.subscriptions[id];
            if present.identity.nonce() == registration.nonce || present.registered >= registered {
                return;
            }
            self.end(id, EndReason::Replaced, now);
        } else if let (Arrival::Listed(_), None) = (arrival, &stored) {
            shard.delisted.push(key);
        }

        let Some(StoredRecord {
            record,
            ttl_left,
            is_revoked,
        }) = stored
        else {
            return;
        };
        let (record, flaw) = match record {
            Ok(record) => (record, None),
            Err(InvalidRecord { reason, callback }) => match callback {
                Some(callback) => (bare_record(registration, *callback), Some(reason)),
                None => return self.discard(registration, &reason),
            },
        };
        let url = match self.allowed.check(&record.callback.callback_url) {
            Ok(url) => url,
            Err(refusal) => return self.discard(registration, &refusal.to_string()),
        };
        let bound = match flaw {
            Some(reason) => Err(Ending::new(EndReason::Rejected, reason)),
            None if is_revoked => Err(EndReason::Revoked.into()),
            None => self.bind(&record, arrival, registered),
        };
        if let Err(ending) = &bound
            && ending.reason == EndReason::Rejected
            && self.refusal_log.allows()
        {
            warn!(%key, "rejected a subscription: {}", ending.message);
        }

        let unix_ms = self.unix_ms(now);
        let expiry = |at: u64| now + Duration::from_millis(at.saturating_sub(unix_ms));
        let expires_at = record.expires_at.map_or(Moment::NEVER, expiry);
        let interval_ms = record.callback.heartbeat_interval_ms;
        let mut lifecycle = Lifecycle::new(interval_ms, ttl_left, expires_at, now);
        let (pod, is_new_pod) = self.join_pod(Origin::of(&url));
        // A check's answer says whether the pod has the extension. A first value must wait to know.
        let has_initial = bound
            .as_ref()
            .is_ok_and(|(binding, _)| binding.initial.is_some());
        let asks_pod = is_new_pod || has_initial && self.pods[pod].batch_folder.is_none();
        let is_new = matches!(arrival, Arrival::Registered(_));
        if is_new && !asks_pod {
            let age = Duration::from_millis(unix_ms.saturating_sub(record.created_at));
            lifecycle.defer_check(age, &mut self.rng);
        }

        let path = &url[url::Position::BeforePath..url::Position::AfterQuery];
        let (state, scanned) = match bound {
            Ok((binding, start)) => (State::Open(binding), start),
            Err(ending) => {
                lifecycle.start_closing(now);
                (State::Closing(Box::new(ending)), registered)
            }
        };
        let subscription = Subscription {
            key,
            identity: Identity::new(&record, path),
            pod,
            state,
            lifecycle,
            wake_at: Moment::NEVER,
            registered,
            feed: Feed::None,
            scanned,
            backlog: None,
            previous: None,
            listed,
            is_watched: false,
        };
        self.insert(subscription, is_new, now);
    }

    fn insert(&mut self, subscription: Subscription, is_new: bool, now: Moment) {
        let (key, shard) = (subscription.key, subscription.shard());

        let is_resume = is_new && subscription.scanned < subscription.registered;
        let id = self.subscriptions.insert(subscription);
        if let Some(shard) = &mut self.shards[shard.index()] {
            shard.members.insert(key, id);
        }
        let request_id = self.subscriptions[id].identity.request_id();
        debug!(%key, request_id, is_resume, "subscription started");
        self.metrics.started.increment(1);
        if is_new {
            self.announce(id, None, now);
        }
        if is_resume {
            self.join_feed(id, Feed::Gathering);
            self.admit_gathered(now);
        } else {
            self.seek(id);
        }
        self.watch(id);
        self.advance(id, now);
    }

    /// Drops a record whose router cannot be told. Without heartbeats, its stream ends.
    fn discard(&mut self, registration: &Registration, reason: &str) {
        if self.refusal_log.allows() {
            warn!(key = %registration.key, "dropped a subscription: {reason}");
        }
        self.metrics.ended(EndReason::Rejected).increment(1);
        self.upkeep.deletions.push(registration.clone());
        if let Some(shard) = &mut self.shards[ShardId::of(registration.key).index()] {
            shard.delisted.push(registration.key);
        }
    }

    /// What the schema makes of a record, and the position after which its events begin.
    fn bind(
        &self,
        record: &Record,
        arrival: Arrival,
        registered: Position,
    ) -> Result<(Binding, Position), Ending> {
        let (name, forced) = (
            record.operation_name.as_deref(),
            record.forced_match.as_deref(),
        );
        let prepared = self
            .schema
            .prepare(&record.query, name, &record.variables, forced);
        if let Arrival::Listed(place) = arrival {
            let position = match place {
                Place::WithShard => registered,
                Place::At(position) => position,
                Place::Closing(reason) => return Err(reason.into()),
            };
            let prepared = prepared.map_err(|error| Ending::new(EndReason::SchemaReload, error))?;
            return match self.epochs.locate(position) {
                Located::Kept => Ok((prepared.into(), position)),
                Located::Forgotten(fork) => Ok((prepared.into(), fork)),
                Located::Gone(_) => Err(EndReason::CursorExpired.into()),
            };
        }

        if self.is_full() {
            let message = "The watcher is at its limit of subscriptions.";
            return Err(Ending::new(EndReason::Rejected, message));
        }
        let mut prepared = prepared.map_err(|error| Ending::new(EndReason::Rejected, error))?;
        let (after, binding) = (prepared.after.take(), Binding::from(prepared));
        let start = match after {
            Some(text) => self.resume(&text, &binding, registered)?,
            None if binding.initial.is_some() => initial::owed_after(registered),
            None => registered,
        };
        Ok((binding, start))
    }

    /// Where a client's cursor leads. Whether the log still reaches that far, the sweep finds out.
    fn resume(
        &self,
        text: &str,
        binding: &Binding,
        registered: Position,
    ) -> Result<Position, Ending> {
        let is_ours =
            |cursor: &Cursor| cursor.log == self.rules.log && cursor.position <= registered;
        let Some(Cursor { position, .. }) = text.parse().ok().filter(is_ours) else {
            return Err(EndReason::CursorInvalid.into());
        };
        let mut topics = binding.filter.topics().iter();
        let can_replay = topics.all(|topic| self.rules.replayable.contains(&*topic.source));
        match self.epochs.locate(position) {
            Located::Kept if self.epochs.contains(position.epoch) => Ok(position),
            Located::Forgotten(fork) if can_replay => Ok(fork),
            _ => Err(EndReason::CursorExpired.into()),
        }
    }

    /// Starts moving every subscription to a new schema, a few at each turn of the timer.
    pub fn handle_schema(&mut self, schema: Arc<Schema>) {
        self.schema = schema;
        self.stale = self.subscriptions.keys().collect();
        self.signals.push_back(Signal::Timer);
    }

    pub(super) fn rebind_some(&mut self, now: Moment) {
        let rest = self.stale.len().saturating_sub(REBINDS_PER_TURN);
        for id in self.stale.split_off(rest) {
            self.rebind(id, now);
        }
    }

    fn rebind(&mut self, id: SubId, now: Moment) {
        let Some(subscription) = self.subscriptions.get(id) else {
            return;
        };
        let Some(Binding { operation, .. }) = subscription.binding() else {
            return;
        };
        let (identity, feed) = (&subscription.identity, subscription.feed);
        let (variables, forced) = (identity.variables(), identity.forced_match());
        match self
            .schema
            .prepare(operation.query(), operation.name(), variables, forced)
        {
            Ok(prepared) => {
                self.leave_feed(id);
                self.subscriptions[id].state = State::Open(prepared.into());
                self.join_feed(id, feed);
            }
            Err(error) => self.close(id, Ending::new(EndReason::SchemaReload, error), now),
        }
    }
}

/// Enough of a record to send its subscriber a `complete`.
fn bare_record(registration: &Registration, callback: CallbackDetails) -> Record {
    Record {
        nonce: registration.nonce.clone(),
        subgraph: String::new(),
        callback,
        query: String::new(),
        operation_name: None,
        variables: String::new(),
        forced_match: None,
        created_at: 0,
        expires_at: None,
        request_id: None,
    }
}
