//! Chooses a pod's next request. Heartbeats come first, and have connections kept for them.

use smallvec::{SmallVec, smallvec};
use watcher_proto::{Cursor, Position, REQUEST_ID_HEADER};

use super::{
    Engine, Moment, PodId, SubId,
    lifecycle::Flight,
    ownership::Phase,
    subscription::State,
    wire::{self, BatchBody},
};

/// Few enough that under load messages pile up into large batches.
const MAX_BATCHES_IN_FLIGHT: usize = 4;
/// How many of one subscription's events a batch takes before it is the next one's turn.
const MAX_RUN: usize = 64;

pub struct Request {
    pub path: String,
    /// Beyond those of the protocol.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub ticket: Ticket,
}

/// What a request carries. It goes back to the engine with the answer.
pub struct Ticket {
    pub is_batch: bool,
    pub(super) pod: PodId,
    pub(super) sent_at: Moment,
    /// One subscription's messages are adjacent.
    pub(super) messages: SmallVec<[(SubId, Message); 1]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message {
    Check,
    Next(Position),
    Complete,
}

impl Ticket {
    /// Whether it holds only checks, which can be sent twice without harm.
    pub fn is_check(&self) -> bool {
        self.messages[0].1 == Message::Check
    }
}

impl Engine {
    /// The pod's next request. Call it until it returns `None`.
    pub fn poll_request(&mut self, pod: PodId, now: Moment) -> Option<Request> {
        let request = self.next_request(pod, now);
        let pod = self.pods.get_mut(pod)?;
        match &request {
            Some(Request { ticket, .. }) => {
                pod.requests_in_flight += 1;
                pod.batches_in_flight += usize::from(ticket.is_batch);
            }
            None => pod.is_awake = false,
        }
        request
    }

    fn next_request(&mut self, id: PodId, now: Moment) -> Option<Request> {
        let (pod, limit) = (
            self.pods.get(id)?,
            usize::from(self.rules.settings.max_connections),
        );
        let (in_flight, batches) = (pod.requests_in_flight, pod.batches_in_flight);
        if in_flight >= limit {
            return None;
        }
        if pod.is_down() {
            return self.probe(id, now);
        }
        if let Some(first) = self.first_check(id) {
            return Some(match self.is_batchable(first) {
                true => self.batch_checks(first, now),
                false => self.plain_check(first, now),
            });
        }
        if in_flight >= limit - limit.div_ceil(8) || !self.holds_lease(now) {
            return None;
        }
        let first = self.first_post(id)?;
        if !self.is_batchable(first) || self.subscriptions[first].is_closing() {
            self.plain_post(first, now)
        } else {
            (batches < MAX_BATCHES_IN_FLIGHT).then(|| self.batch_posts(first, now))
        }
    }

    /// A check for a pod that is down, from a subscription that has not failed if there is one.
    fn probe(&mut self, id: PodId, now: Moment) -> Option<Request> {
        if !self.pods[id].may_probe(now) {
            return None;
        }
        if self.pods[id].checks.is_empty()
            && let Some(waiting) = self.first_post(id)
        {
            self.subscriptions[waiting].lifecycle.check = Flight::Queued;
            self.pods[id].checks.push_back(waiting);
        }
        let first = self.first_check(id)?;
        self.pods[id].handle_probe_sent(now);
        Some(self.plain_check(first, now))
    }

    /// Whose check is next. It stays at the front of `checks`.
    fn first_check(&mut self, pod: PodId) -> Option<SubId> {
        let pod = &mut self.pods[pod];
        loop {
            let id = pod
                .checks
                .pop_front()
                .or_else(|| pod.rechecks.pop_front())?;
            if self.subscriptions.contains_key(id) {
                pod.checks.push_front(id);
                return Some(id);
            }
        }
    }

    /// Whose message is next. It stays at the front of `posts`.
    fn first_post(&mut self, pod: PodId) -> Option<SubId> {
        let posts = &mut self.pods[pod].posts;
        loop {
            let id = *posts.front()?;
            if let Some(subscription) = self.subscriptions.get_mut(id) {
                let shard = self.shards[subscription.shard().index()].as_ref();
                let is_served = shard.is_some_and(|shard| shard.phase <= Phase::Serving);
                let has_message = subscription.is_closing() || subscription.backlog.is_some();
                if is_served && has_message && subscription.lifecycle.is_clear() {
                    return Some(id);
                }
                // Whatever is in its way queues it again when it is over.
                subscription.lifecycle.post = Flight::Idle;
            }
            posts.pop_front();
        }
    }

    /// A message that is being retried travels alone, so that only it can be blamed.
    fn is_batchable(&self, id: SubId) -> bool {
        let subscription = &self.subscriptions[id];
        subscription.lifecycle.attempts == 0
            && self.pods[subscription.pod].takes_batches(&subscription.identity)
    }

    fn request(&self, id: SubId, body: Vec<u8>, message: Message, now: Moment) -> Request {
        let subscription = &self.subscriptions[id];
        let request_id = subscription.identity.request_id();
        Request {
            path: subscription.identity.path().to_owned(),
            headers: request_id
                .iter()
                .map(|&id| (REQUEST_ID_HEADER.into(), id.into()))
                .collect(),
            body,
            ticket: Ticket {
                is_batch: false,
                pod: subscription.pod,
                sent_at: now,
                messages: smallvec![(id, message)],
            },
        }
    }

    fn plain_check(&mut self, id: SubId, now: Moment) -> Request {
        let subscription = &mut self.subscriptions[id];
        self.pods[subscription.pod].checks.pop_front();
        subscription.lifecycle.check = Flight::Sent;
        let body = wire::check(&subscription.identity);
        self.request(id, body, Message::Check, now)
    }

    fn plain_post(&mut self, id: SubId, now: Moment) -> Option<Request> {
        let subscription = &mut self.subscriptions[id];
        let (pod, identity) = (&mut self.pods[subscription.pod], &subscription.identity);
        let (body, message) = match &subscription.state {
            State::Closing(ending) => (wire::complete(identity, ending), Message::Complete),
            State::Open(binding) => {
                let initial = binding.initial.is_some() && pod.takes_batches(identity);
                let (item, log) = (
                    subscription.backlog.as_ref()?.items().front()?,
                    self.rules.log,
                );
                let previous = subscription
                    .previous
                    .map(|position| Cursor { position, log });
                (
                    wire::next(identity, item, previous, initial),
                    Message::Next(item.position),
                )
            }
        };
        pod.posts.pop_front();
        let pace = pod.pace(identity, self.pace);
        subscription.lifecycle.handle_sent(pace, now);
        Some(self.request(id, body, message, now))
    }

    /// An empty batch, addressed to the callback URL of `first`.
    fn batch(&self, first: SubId, now: Moment) -> Request {
        let mut request = self.request(first, Vec::new(), Message::Check, now);
        request.ticket.is_batch = true;
        request.ticket.messages.clear();
        request.headers.clear();
        request
    }

    fn batch_checks(&mut self, first: SubId, now: Moment) -> Request {
        let (mut request, mut body) = (self.batch(first, now), BatchBody::default());
        let ticket = &mut request.ticket;
        while body.has_room()
            && let Some(id) = self.first_check(ticket.pod)
            && self.is_batchable(id)
        {
            self.pods[ticket.pod].checks.pop_front();
            let subscription = &mut self.subscriptions[id];
            subscription.lifecycle.check = Flight::Sent;
            body.push_check(&subscription.identity);
            ticket.messages.push((id, Message::Check));
        }
        request.body = body.finish();
        request
    }

    fn batch_posts(&mut self, first: SubId, now: Moment) -> Request {
        let (mut request, mut body) = (self.batch(first, now), BatchBody::default());
        let (ticket, log) = (&mut request.ticket, self.rules.log);
        while body.has_room()
            && let Some(id) = self.first_post(ticket.pod)
            && self.is_batchable(id)
            && let subscription = &mut self.subscriptions[id]
            && let Some(backlog) = &subscription.backlog
        {
            self.pods[ticket.pod].posts.pop_front();
            subscription.lifecycle.post = Flight::Sent;
            let initial = subscription
                .binding()
                .is_some_and(|it| it.initial.is_some());
            let mut previous = subscription.previous;
            for item in backlog.items().iter().take(MAX_RUN) {
                let cursor = previous.map(|position| Cursor { position, log });
                body.push_next(&subscription.identity, item, cursor, initial);
                ticket.messages.push((id, Message::Next(item.position)));
                previous = item.event().map(|_| item.position).or(previous);
                if !body.has_room() {
                    break;
                }
            }
        }
        request.body = body.finish();
        request
    }
}
