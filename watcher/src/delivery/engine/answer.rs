//! Applies a router's answer to each message of a request.

use std::time::Duration;

use watcher_proto::{Position, batch::BatchReply};

use super::{
    Engine, Moment, SubId, Ticket,
    dispatch::Feed,
    lifecycle::{Fault, Outcome, Verdict},
    request::Message,
};
use crate::telemetry::EndReason;

/// What came back for a request.
#[derive(Debug)]
pub enum Answer {
    Status {
        status: u16,
        retry_after: Option<Duration>,
        /// Whether the reply announced the batch extension.
        takes_batches: bool,
    },
    Batch(BatchReply),
    /// Why no answer came.
    Failed(String),
}

impl Answer {
    /// What it means for the request's message at `index`.
    fn outcome(&self, ticket: &Ticket, index: usize) -> Outcome {
        match self {
            Self::Failed(_) => Outcome::Faulted(Fault::NoAnswer),
            Self::Batch(reply) => match reply.statuses.get(index) {
                Some(&status) => {
                    Outcome::of(status, reply.retry_after_ms.map(Duration::from_millis))
                }
                None => Outcome::Unsent,
            },
            Self::Status {
                status,
                retry_after,
                ..
            } => match Outcome::of(*status, *retry_after) {
                // Whatever answers now does not understand batches, so this says nothing of them.
                Outcome::Accepted | Outcome::Gone | Outcome::Faulted(Fault::Refused(_))
                    if ticket.is_batch =>
                {
                    Outcome::Unsent
                }
                outcome => outcome,
            },
        }
    }

    /// The status of the request's message at `index`, or why it has none.
    pub fn status(&self, index: usize) -> Result<u16, String> {
        match self {
            Self::Status { status, .. } => Ok(*status),
            Self::Batch(reply) => reply
                .statuses
                .get(index)
                .copied()
                .ok_or_else(|| "no status".into()),
            Self::Failed(cause) => Err(cause.clone()),
        }
    }

    fn cause(&self) -> String {
        match self {
            Self::Failed(cause) => cause.clone(),
            Self::Status { status, .. } => format!("HTTP {status}"),
            Self::Batch(_) => "a check in a batch failed".to_owned(),
        }
    }
}

impl Engine {
    /// Call [`Self::poll_request`] afterwards: no signal says so.
    pub fn handle_answer(&mut self, ticket: &Ticket, answer: &Answer, now: Moment) {
        let Some(pod) = self.pods.get_mut(ticket.pod) else {
            return;
        };
        pod.is_awake = true;
        pod.requests_in_flight -= 1;
        pod.batches_in_flight -= usize::from(ticket.is_batch);
        let first = answer.outcome(ticket, 0);
        if first == Outcome::Unsent {
            pod.batch_folder = None;
        }
        self.record_request(ticket, first, now);

        let mut index = 0;
        for run in ticket.messages.chunk_by(|a, b| a.0 == b.0) {
            let id = run[0].0;
            for (offset, &(_, message)) in run.iter().enumerate() {
                if !self.subscriptions.contains_key(id) {
                    break;
                }
                let outcome = answer.outcome(ticket, index + offset);
                match message {
                    Message::Check => self.handle_check(id, outcome, answer, now),
                    Message::Next(position) => self.handle_next(id, position, outcome, now),
                    Message::Complete => self.handle_complete(id, outcome, now),
                }
                if outcome != Outcome::Accepted {
                    let is_busy = matches!(outcome, Outcome::Busy(_));
                    self.metrics.backpressure.increment(is_busy.into());
                    break;
                }
            }
            index += run.len();
            self.advance(id, now);
        }
    }

    fn record_request(&self, ticket: &Ticket, first: Outcome, now: Moment) {
        self.metrics.callbacks.increment(1);
        match (ticket.messages[0].1, first) {
            (_, Outcome::Faulted(Fault::Failed(_) | Fault::NoAnswer)) => {
                self.metrics.callback_failures.increment(1);
            }
            (Message::Check, _) => self
                .metrics
                .heartbeat_seconds
                .record(now.since(ticket.sent_at)),
            (Message::Next(position), Outcome::Accepted) => {
                let age = self.unix_ms(now).saturating_sub(position.millis);
                self.metrics.delivery_seconds.record(age as f64 / 1000.0);
            }
            _ => {}
        }
    }

    fn handle_check(&mut self, id: SubId, outcome: Outcome, answer: &Answer, now: Moment) {
        let subscription = &mut self.subscriptions[id];
        let (pod, lifecycle) = (
            &mut self.pods[subscription.pod],
            &mut subscription.lifecycle,
        );
        let (is_late, max_retries) = (lifecycle.is_late(now), self.rules.settings.max_retries);
        let verdict = lifecycle.handle_check(outcome, max_retries, &mut self.rng, now);
        if let Verdict::Down { first } = verdict {
            let has_opened = pod.handle_down(first, &answer.cause(), now);
            return self.metrics.breaker_openings.increment(has_opened.into());
        }
        pod.handle_up();
        if outcome == Outcome::Accepted {
            self.metrics.heartbeats.increment(1);
            self.metrics.late_heartbeats.increment(is_late.into());
            if lifecycle.poll_renewal(now) {
                self.upkeep.renewals.insert(id);
            }
            if let Answer::Status {
                takes_batches: true,
                ..
            } = answer
                && pod.batch_folder.is_none()
            {
                pod.batch_folder = Some(subscription.identity.folder().into());
            }
        }
        match verdict {
            Verdict::Gone => self.end(id, EndReason::Gone, now),
            Verdict::Retry => self.metrics.retries.increment(1),
            Verdict::GiveUp(fault) => self.give_up(id, fault, now),
            Verdict::Alive | Verdict::Undecided | Verdict::Down { .. } => {}
        }
    }

    fn handle_next(&mut self, id: SubId, position: Position, outcome: Outcome, now: Moment) {
        if outcome == Outcome::Gone {
            return self.end(id, EndReason::Gone, now);
        }
        let subscription = &mut self.subscriptions[id];
        let first = subscription
            .backlog
            .as_ref()
            .and_then(|b| b.items().front());
        // While it was in flight the subscription may have closed, or been rewound.
        if first.is_none_or(|item| item.position != position) {
            return subscription.lifecycle.handle_post(Outcome::Unsent, now);
        }
        subscription.lifecycle.handle_post(outcome, now);
        let (Outcome::Accepted, Some(backlog)) = (outcome, &mut subscription.backlog) else {
            return;
        };

        if backlog.settle().is_some_and(|item| item.event().is_some()) {
            subscription.previous = Some(position);
            self.metrics.deliveries.increment(1);
        }
        let wants_more = subscription.feed == Feed::None && backlog.is_half_empty(&self.queued);
        if backlog.items().is_empty() {
            subscription.backlog = None;
        }
        if wants_more {
            self.seek(id);
        }
    }

    fn handle_complete(&mut self, id: SubId, outcome: Outcome, now: Moment) {
        match outcome {
            Outcome::Accepted | Outcome::Gone => self.end(id, EndReason::Gone, now),
            _ => self.subscriptions[id].lifecycle.handle_post(outcome, now),
        }
    }
}
