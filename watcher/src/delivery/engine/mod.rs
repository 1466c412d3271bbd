//! The delivery logic of one subgraph on one watcher, with no sockets and no clock.
//!
//! `handle_*` takes input, `poll_*` gives output, and `now` is a parameter. Work per call is capped
//! wherever input could make it long. [`Engine`] only coordinates: each part owns its own state.

mod admission;
mod feeds;
#[cfg(test)]
mod fixtures;
mod outbox;
mod report;
mod revocations;
mod routers;
mod schemas;
#[cfg(test)]
mod simulation;
mod subscription;
mod timers;

use std::{sync::Arc, time::Duration};

use foldhash::HashSet;
use tracing::debug;
use watcher_proto::{ErrorCode, LogTag, Position};

use self::{
    admission::{Admission, Admitted, Candidate},
    feeds::FirstValue,
    outbox::{Outbox, OwedLetter},
    report::Report,
    revocations::Revocations,
    routers::{Message, RouterPool},
    schemas::{Asked, Schemas, Version},
    subscription::{Ending, Fault, Identity, SendState, Subscription, Verdict},
    timers::Timers,
};
pub use self::{
    feeds::{Feeds, PageRequest, Search},
    outbox::LifecycleEvent,
    routers::{Answer, Origin, PodSignal, Request, Ticket},
    subscription::{Feed, PodId, Subscriptions},
};
use crate::{
    config::DeliverySettings,
    moment::Moment,
    schema::{Schema, Topic},
    shard::{Arrival, ShardTable, SubId},
    source::dead_letter::DeadLetter,
    store::{
        Checkpoint, Command, Epochs, ItemKind, Located, LogItem, RecordChange, RecordState,
        Registration, ShardId, StoredRecord,
    },
    telemetry::{EndReason, Metrics, Misfits, TracedDelivery},
};

const DEADLINES_PER_TURN: usize = 1024;

/// What stays the same for an engine's life.
pub struct Rules {
    pub subgraph: String,
    pub log: LogTag,
    pub settings: DeliverySettings,
    /// The sources that can give again what Redis forgot.
    pub replayable: HashSet<String>,
    pub revocation_topic: Option<Topic>,
}

/// A task of the driver that waits to be told of work.
#[derive(Clone, Copy, Debug)]
pub enum Task {
    Timer,
    Adoption,
    CatchUp,
    Search,
    Shaping,
    DeadLetters,
    LifecycleEvents,
}

impl Task {
    pub const COUNT: usize = Self::LifecycleEvents as usize + 1;
}

pub struct Engine {
    rules: Rules,
    metrics: Arc<Metrics>,
    admission: Admission,
    schemas: Schemas,
    subscriptions: Subscriptions,
    shards: ShardTable,
    feeds: Feeds,
    revocations: Revocations,
    routers: RouterPool,
    timers: Timers,
    outbox: Outbox,
}

impl Engine {
    pub fn new(rules: Rules, schema: Arc<Schema>, metrics: Arc<Metrics>, seed: u64) -> Self {
        let (settings, log) = (&rules.settings, rules.log);
        Self {
            admission: Admission::new(settings.allow_list(), log, rules.replayable.clone()),
            subscriptions: Subscriptions::default(),
            shards: ShardTable::default(),
            feeds: Feeds::new(log, Misfits::new(&rules.subgraph)),
            revocations: Revocations::new(rules.revocation_topic.clone()),
            routers: RouterPool::new(settings, log, metrics.clone(), seed),
            timers: Timers::default(),
            outbox: Outbox::default(),
            schemas: Schemas::new(schema),
            rules,
            metrics,
        }
    }

    /// The tasks that have new work.
    pub fn poll_tasks(&mut self) -> impl Iterator<Item = Task> + use<> {
        let all = [
            self.timers.poll_rearm().then_some(Task::Timer),
            self.shards.poll_new_lease().then_some(Task::Adoption),
            self.feeds.poll_wants_page().then_some(Task::CatchUp),
            self.feeds.poll_wants_search().then_some(Task::Search),
            (self.feeds.shaper_mut().poll_new_job()).then_some(Task::Shaping),
            self.outbox.poll_new_letter().then_some(Task::DeadLetters),
            (self.outbox.poll_new_lifecycle_event()).then_some(Task::LifecycleEvents),
        ];
        all.into_iter().flatten()
    }

    pub fn poll_pod_signal(&mut self) -> Option<(PodId, PodSignal)> {
        self.routers.poll_signal()
    }

    pub fn is_full(&self) -> bool {
        self.subscriptions.len() >= self.rules.settings.max_subscriptions
    }

    pub fn outbox(&mut self) -> &mut Outbox {
        &mut self.outbox
    }

    /// Calls the shard table, and then forgets the subscriptions of the shards that it gave up.
    pub fn with_shards<T>(&mut self, call: impl FnOnce(&mut ShardTable) -> T) -> T {
        let result = call(&mut self.shards);
        self.feeds.set_inherited(self.shards.inherited());
        for id in self.shards.poll_released() {
            self.evict(id);
        }
        result
    }

    /// Calls the feeds, and then acts on the subscriptions that they gave events to.
    pub fn with_feeds<T>(
        &mut self,
        now: Moment,
        call: impl FnOnce(&mut Feeds, &mut Subscriptions) -> T,
    ) -> T {
        let result = call(&mut self.feeds, &mut self.subscriptions);
        for id in self.feeds.poll_woken() {
            self.activate(id, now);
        }
        result
    }

    /// Takes a subscription on. `stored` is `None` if its record has expired or been replaced.
    pub fn handle_arrival(
        &mut self,
        registration: &Registration,
        arrival: Arrival,
        stored: Option<StoredRecord>,
        now: Moment,
    ) -> Option<()> {
        let (key, shard) = (registration.key, self.shards.of_mut(registration.key)?);
        let registered = shard.registered_at(arrival)?;
        if let Some(id) = shard.member(key) {
            let present = &self.subscriptions[id];
            if present.identity().nonce() == registration.nonce
                || present.registered() >= registered
            {
                return None;
            }
            self.end(id, EndReason::Replaced, now);
        } else if let (Arrival::Listed(_), None) = (arrival, &stored) {
            shard.remove(key);
        }

        let (epochs, has_room) = (self.shards.epochs(), !self.is_full());
        let candidate = Candidate {
            registration,
            arrival,
            registered,
            epochs,
            schemas: &self.schemas,
            has_room,
        };
        let Some(Admitted {
            record,
            url,
            ttl_left,
            bound,
        }) = self.admission.admit(&candidate, stored?)
        else {
            self.metrics.ended(EndReason::Rejected).increment(1);
            (self.outbox).change_record(RecordChange::Delete(registration.clone()));
            self.shards.of_mut(key)?.remove(key);
            return None;
        };

        let unix_ms = self.shards.unix_ms(now);
        let expiry = |at: u64| now + Duration::from_millis(at.saturating_sub(unix_ms));
        let expires_at = record.expires_at.map_or(Moment::NEVER, expiry);
        let send = SendState::new(
            record.callback.heartbeat_interval_ms,
            ttl_left,
            expires_at,
            now,
        );
        let (origin, path) = (
            Origin::of(&url),
            url::Position::BeforePath..url::Position::AfterQuery,
        );
        let identity = Identity::new(&record, origin.as_str(), &url[path]);
        let (pod, is_new_pod) = self.routers.join(origin);
        let mut subscription =
            Subscription::new((key, identity, pod), registered, bound, send, now);
        let is_new = matches!(arrival, Arrival::Registered(_));
        // A check's answer says whether the pod has the extension, so a new pod gets one at once.
        if is_new && !is_new_pod {
            let age = Duration::from_millis(unix_ms.saturating_sub(record.created_at));
            self.routers.defer_check(&mut subscription, age);
        }

        let start = subscription.backlog().scanned();
        if FirstValue::is_in_picture(start) && !(is_new && start == FirstValue::picture_start()) {
            subscription.backlog_mut().set_picture_interrupted();
        }
        let is_resume = is_new && start < registered;
        debug!(%key, request_id = record.request_id, is_resume, "subscription started");
        self.metrics.started.increment(1);
        let id = self.subscriptions.insert(subscription);
        self.shards.of_mut(key)?.insert(key, id, arrival);
        if is_new {
            self.announce(id, None, now);
        }
        if is_resume {
            (self.feeds).switch(id, &mut self.subscriptions[id], Feed::Gathering);
            self.feeds.release_gathered(&mut self.subscriptions, now);
        }
        self.revocations.insert(id, &self.subscriptions[id]);
        let created_at = is_new.then_some(record.created_at);
        if (self.revocations).has_revoked(&self.subscriptions[id], created_at) {
            self.close(id, EndReason::Revoked.into(), now);
        }
        self.advance(id, now);
        Some(())
    }

    /// Starts the tail at the log's end. What lies before it is read when a shard is adopted.
    pub fn handle_log_end(&mut self, end: Position) {
        self.feeds.start_tail(end);
        self.shards.claim_registrations(end);
    }

    /// Call this until it returns `true` before a reader's next item. Where another schema comes
    /// into force on the way there, it binds the reader's subscriptions to that, a few at a time.
    pub fn approach(&mut self, feed: Feed, item: &LogItem, now: Moment) -> bool {
        if !self.schemas.has_stale() {
            let at = self.feeds.reader_position(feed);
            let Some(change) = self.schemas.change_between(at, item.position) else {
                return true;
            };
            self.handle_item(feed, &LogItem::empty(change), now);
            (self.schemas).mark_stale(self.feeds.members(feed, &self.subscriptions));
        }
        self.rebind_some(now);
        false
    }

    /// Takes the next item of the tail or of the catch-up reader. Returns a measure of the work done.
    pub fn handle_item(&mut self, feed: Feed, item: &LogItem, now: Moment) -> usize {
        self.handle_revocation(item, now);
        let mut target = None;
        match (&item.kind, feed) {
            (ItemKind::Command(command, to), Feed::Live) => self.obey(*command, to, now),
            (ItemKind::Replay(_, to), _) => target = self.find(to),
            (ItemKind::Event(_), Feed::CatchUp) => self.metrics.catch_up_reads.increment(1),
            _ => {}
        }
        self.with_feeds(now, |feeds, subs| {
            feeds.handle_item(feed, item, target, subs, now)
        })
    }

    /// Ends the subscriptions that the item revokes, if any.
    pub fn handle_revocation(&mut self, item: &LogItem, now: Moment) {
        for id in self.revocations.handle_item(item, &self.subscriptions) {
            self.close(id, EndReason::Revoked.into(), now);
        }
    }

    /// Ends those whose next events are no longer in the log.
    pub fn handle_trimmed(&mut self, trimmed: Position, now: Moment) {
        for id in self.feeds.handle_trimmed(trimmed, &mut self.subscriptions) {
            self.close(id, EndReason::CursorExpired.into(), now);
        }
    }

    /// Ends those who wait for an archive that does not answer. Their cursors may still be good.
    #[cfg(any(test, feature = "postgres"))]
    pub fn handle_archive_down(&mut self, now: Moment) {
        let message = "The archive of older events is unavailable. Resume from the last cursor.";
        for id in self.feeds.waiting_for_archive() {
            self.close(id, Ending::new(EndReason::Lagged, message), now);
        }
    }

    /// Takes the history of schemas. It must have each change before a reader gets that far, and
    /// before a shard is adopted.
    pub fn handle_schemas(&mut self, versions: Vec<Version>, now: Moment) {
        if self.schemas.replace(versions, self.feeds.furthest()) {
            self.schemas.mark_stale(self.subscriptions.keys());
            self.timers.arm_by(now);
        }
    }

    /// Redis may have forgotten writes. Every position past the fork goes back to it, and all that
    /// Redis should hold is written again. Reads and writes in progress must have been abandoned.
    pub fn handle_epochs(&mut self, epochs: Epochs, now: Moment) {
        self.admission.handle_epochs(self.shards.epochs(), &epochs);
        let (mut lost, mut moved) = (Vec::new(), Vec::new());
        for (id, subscription) in &mut self.subscriptions {
            let mut position = subscription.backlog().scanned();
            if !subscription.backlog().is_idle() && !subscription.is_closing() {
                position = self.feeds.position(subscription);
                self.feeds.switch(id, subscription, Feed::None);
                let shard = self.shards.of(subscription.key());
                let is_gone = |at| matches!(epochs.locate(at), Located::Gone(_));
                let is_lost = match FirstValue::is_in_picture(position) {
                    // A picture outlives the log, but not an emptied Redis.
                    true => is_gone(subscription.registered()),
                    false => is_gone(position) && shard.is_none_or(|it| position < it.delivered()),
                };
                if is_lost { &mut lost } else { &mut moved }.push(id);
            }
            if !FirstValue::is_in_picture(position) {
                position = epochs.rewind(position);
            }
            subscription.rewind(position, &epochs);
            self.outbox.restore(id);
        }
        self.feeds.rewind_tail(&epochs);
        let tail = self.feeds.tail_position();
        self.with_shards(|shards| shards.handle_epochs(epochs, tail, now));
        for id in lost {
            self.close(id, EndReason::CursorExpired.into(), now);
        }
        moved.iter().for_each(|&id| self.advance(id, now));
        self.schemas.mark_stale(moved);
    }

    /// Does what is due, and returns when to call again.
    pub fn handle_timeout(&mut self, now: Moment) -> Moment {
        for _ in 0..DEADLINES_PER_TURN {
            let Some(id) = self.timers.poll_due(now) else {
                break;
            };
            self.advance(id, now);
        }
        self.rebind_some(now);
        if self.timers.poll_review(now) {
            self.routers.wake_all();
            self.outbox.remind();
            if !self.shards.is_loading() {
                self.revocations.forget_old(self.shards.unix_ms(now));
            }
            self.feeds.shaper_mut().remind();
            self.feeds.release_gathered(&mut self.subscriptions, now);
            let metrics = &self.metrics;
            (metrics.shards_owned).set(self.shards.count_serving(now) as f64);
            metrics.subscriptions.set(self.subscriptions.len() as f64);
            metrics.router_pods.set(self.routers.count() as f64);
            (metrics.queued_bytes).set(self.feeds.shaper().bytes() as f64);
        }
        let next = self.timers.arm();
        if self.schemas.has_stale() { now } else { next }
    }

    /// The pod's next request. Call it until it returns `None`.
    pub fn poll_request(&mut self, pod: PodId, now: Moment) -> Option<Request> {
        (self.routers).poll_request(pod, &mut self.subscriptions, &self.shards, now)
    }

    /// The request's events that continue a trace, each with the index of its message. Call it
    /// before the engine takes further input.
    pub fn traces(&self, ticket: &Ticket) -> (Vec<usize>, Vec<TracedDelivery>) {
        let trace = |(index, &(id, message)): (_, &(_, Message))| {
            Some((index, self.report(id)?.trace(message.position()?)?))
        };
        ticket.messages.iter().enumerate().filter_map(trace).unzip()
    }

    /// Call [`Self::poll_request`] afterwards: no signal says so.
    pub fn handle_answer(&mut self, ticket: &Ticket, answer: &Answer, now: Moment) {
        let (subs, time) = (&mut self.subscriptions, (now, self.shards.unix_ms(now)));
        for (id, verdict) in self.routers.handle_answer(ticket, answer, subs, time) {
            if verdict.is_alive() && self.subscriptions[id].send_mut().poll_renewal(now) {
                self.outbox.renew(id);
            }
            match verdict {
                Verdict::Gone => self.end(id, EndReason::Gone, now),
                Verdict::GiveUp(fault) => self.give_up(id, Some(fault), now),
                _ => {}
            }
            self.advance(id, now);
        }
    }

    /// The next letter to store. It then goes back to [`Self::handle_letter_stored`].
    pub fn poll_dead_letter(&mut self, now: Moment) -> Option<(OwedLetter, DeadLetter)> {
        while self.shards.holds_lease(now) {
            let owed = self.outbox.poll_letter()?;
            if let Some(letter) = self.dead_letter(owed, now) {
                return Some((owed, letter));
            }
        }
        None
    }

    pub fn handle_letter_stored(&mut self, owed: OwedLetter, now: Moment) {
        if self.dead_letter(owed, now).is_none() {
            return;
        }
        if owed.fault.is_none() {
            return self.end(owed.id, EndReason::Unreachable, now);
        }
        let message = "An event could not be delivered and was skipped.";
        let notice = (self.feeds.shaper()).notice(
            ErrorCode::EventDeadLettered.as_str(),
            message,
            owed.position,
        );
        let subscription = &mut self.subscriptions[owed.id];
        if let Some(queue) = subscription.backlog_mut().queue_mut() {
            queue.replace_first(notice);
        }
        subscription.send_mut().forget_message();
        self.advance(owed.id, now);
    }

    /// If the event has left its queue meanwhile, the subscription need not wait any longer.
    fn dead_letter(&mut self, owed: OwedLetter, now: Moment) -> Option<DeadLetter> {
        let letter = self.report(owed.id)?.dead_letter(owed);
        if letter.is_none() && self.subscriptions[owed.id].send().is_dead_lettering() {
            self.subscriptions[owed.id].send_mut().forget_faults();
            self.advance(owed.id, now);
        }
        letter
    }

    /// Up to `limit` changes to make. What they find goes to [`Self::handle_record`].
    pub fn poll_record_changes(&mut self, limit: usize) -> Vec<RecordChange> {
        let (subgraph, routers) = (&self.rules.subgraph, &self.routers);
        let record = |it: &Subscription| it.record(subgraph, routers.pod_of(it).origin().as_str());
        (self.outbox).poll_record_changes(limit, &self.subscriptions, record)
    }

    pub fn handle_record(&mut self, registration: &Registration, state: RecordState, now: Moment) {
        match (self.find(registration), state) {
            (Some(id), RecordState::Missing) => self.outbox.restore(id),
            (Some(id), RecordState::Replaced) => self.end(id, EndReason::Replaced, now),
            _ => {}
        }
    }

    pub fn start_checkpoint_round(&mut self) {
        self.shards.start_round(self.feeds.tail_position());
    }

    /// Ends the shard's laggards, and returns its checkpoint if anything has changed.
    pub fn poll_checkpoint(&mut self, shard: ShardId, now: Moment) -> Option<Checkpoint> {
        let (max_lag, unix_ms) = (self.rules.settings.max_lag, self.shards.unix_ms(now));
        let laggards: Vec<_> = (self.shards.get(shard)?.active_members())
            .filter(|&id| {
                self.subscriptions[id]
                    .backlog_mut()
                    .is_falling_back(max_lag, unix_ms, now)
            })
            .collect();
        for id in laggards {
            self.close(id, EndReason::Lagged.into(), now);
        }
        let exact = (!self.outbox.is_restoring()).then(|| self.feeds.tail_position());
        let (subs, feeds) = (&self.subscriptions, &self.feeds);
        let progress = |id| report::progress(&subs[id], feeds, unix_ms);
        self.shards.poll_checkpoint(shard, exact, progress, now)
    }

    /// Acts on a subscription's present state. Called after anything that may have changed it.
    fn advance(&mut self, id: SubId, now: Moment) {
        let Some(subscription) = self.subscriptions.get_mut(id) else {
            return;
        };
        if subscription.send().has_expired(now) {
            return match subscription.is_closing() {
                true => self.end(id, EndReason::Expired, now),
                false => self.close(id, EndReason::Expired.into(), now),
            };
        }
        if let Some(ending) = subscription.poll_finished() {
            return self.close(id, ending, now);
        }
        if (subscription.backlog()).needs_feed(self.feeds.shaper().meter()) {
            self.feeds.place(id, subscription);
        }
        (self.timers).wake_by(id, self.routers.enqueue(id, subscription, now));
        let send = subscription.send();
        let is_down = send.is_failing() || self.routers.pod_of(subscription).is_down();
        let is_lost = is_down && send.has_outlived_ttl(now) && !send.is_dead_lettering();
        let wants_response = !is_down && !send.is_held_back(now);
        (self.feeds.shaper_mut()).review(id, subscription.backlog_mut(), wants_response);
        if is_lost {
            self.give_up(id, None, now);
        }
    }

    /// As [`Self::advance`], for one that may have been idle: its checkpoints must follow it now.
    fn activate(&mut self, id: SubId, now: Moment) {
        let key = self.subscriptions.get(id).map(Subscription::key);
        if let Some(shard) = key.and_then(|key| self.shards.of_mut(key)) {
            shard.mark_active(id);
        }
        self.advance(id, now);
    }

    /// A healthy router will not take the subscription's message or, with no fault, the router has
    /// not answered for a whole TTL.
    fn give_up(&mut self, id: SubId, fault: Option<Fault>, now: Moment) {
        let subscription = &mut self.subscriptions[id];
        let candidates = if fault.is_some() { 1 } else { usize::MAX };
        let event = (subscription.backlog().items().take(candidates))
            .find_map(|item| item.event().map(|_| item.position));
        match (event, fault) {
            (Some(position), _) => {
                subscription.send_mut().start_dead_letter();
                self.outbox.push_letter(OwedLetter {
                    id,
                    position,
                    fault,
                });
            }
            (None, None) => self.end(id, EndReason::Unreachable, now),
            (None, _) if subscription.is_closing() => self.end(id, EndReason::Gone, now),
            // A notice cannot be skipped. It is tried until `--max-lag` ends the subscription.
            (None, _) => {}
        }
    }

    /// Binds some stale subscriptions to the schema at their position. One that this cannot serve
    /// still gets what is queued for it.
    fn rebind_some(&mut self, now: Moment) {
        for id in self.schemas.poll_stale() {
            let Some(subscription) = self.subscriptions.get_mut(id) else {
                continue;
            };
            let (feed, at) = (
                subscription.backlog().feed(),
                self.feeds.scanned(subscription),
            );
            let Some(asked) = Asked::by(subscription).filter(|_| feed != Feed::Finished) else {
                continue;
            };
            let bound = self.schemas.bind_at(asked, at, subscription.registered());
            self.feeds.switch(id, subscription, Feed::None);
            match bound {
                Ok(binding) => {
                    subscription.rebind(binding);
                    self.revocations.insert(id, subscription);
                    self.feeds.switch(id, subscription, feed);
                }
                Err(ending) => {
                    subscription.finish(ending);
                    self.advance(id, now);
                }
            }
        }
    }

    fn obey(&mut self, command: Command, target: &Registration, now: Moment) {
        match (command, self.find(target)) {
            (Command::Revoke, Some(id)) if !self.subscriptions[id].is_closing() => {
                self.close(id, EndReason::Revoked.into(), now);
            }
            (Command::Report, Some(id)) => {
                let status = |it: Report| it.status(&self.feeds, self.shards.unix_ms(now), now);
                let status = self.report(id).map(status).unwrap_or_default().to_string();
                (self.outbox).change_record(RecordChange::Report(target.clone(), status));
            }
            _ => {}
        }
    }

    /// Drops what a subscription is owed, and sends it a `complete`.
    fn close(&mut self, id: SubId, ending: Ending, now: Moment) {
        self.announce(id, Some(ending.reason), now);
        let subscription = &mut self.subscriptions[id];
        self.feeds.switch(id, subscription, Feed::None);
        subscription.close(ending, now);
        self.activate(id, now);
    }

    /// Forgets a subscription for good, here and in Redis.
    fn end(&mut self, id: SubId, reason: EndReason, now: Moment) {
        self.announce(id, Some(reason), now);
        let Some(subscription) = self.evict(id) else {
            return;
        };
        let reason = subscription.ending().map_or(reason, |it| it.reason);
        let (key, request_id) = (subscription.key(), subscription.identity().request_id());
        debug!(%key, request_id, reason = reason.as_str(), "subscription ended");
        self.metrics.ended(reason).increment(1);
        self.outbox.delete(&subscription);
        if let Some(shard) = self.shards.of_mut(key) {
            shard.remove(key);
        }
    }

    /// Takes a subscription out of memory, leaving Redis and its shard's members as they are.
    fn evict(&mut self, id: SubId) -> Option<Subscription> {
        let mut subscription = self.subscriptions.remove(id)?;
        self.feeds.switch(id, &mut subscription, Feed::None);
        self.timers.cancel(id);
        self.revocations.remove(id);
        self.routers.leave(subscription.pod());
        Some(subscription)
    }

    /// Tells the lifecycle topic, if there is one, that a subscription has started or ended.
    fn announce(&mut self, id: SubId, ended: Option<EndReason>, now: Moment) {
        let (subgraph, unix_ms) = (&self.rules.subgraph, self.shards.unix_ms(now));
        if self.rules.settings.lifecycle_topic.is_some()
            && let Some(event) = self
                .report(id)
                .and_then(|it| it.lifecycle_event(ended, subgraph, unix_ms))
            && !self.outbox.push_lifecycle_event(event)
        {
            self.metrics.lifecycle_dropped.increment(1);
        }
    }

    fn find(&self, Registration { key, nonce }: &Registration) -> Option<SubId> {
        let id = self.shards.of(*key)?.member(*key)?;
        (self.subscriptions[id].identity().nonce() == nonce).then_some(id)
    }

    fn report(&self, id: SubId) -> Option<Report<'_>> {
        Some(Report {
            subscription: self.subscriptions.get(id)?,
            routers: &self.routers,
            log: self.rules.log,
        })
    }
}
