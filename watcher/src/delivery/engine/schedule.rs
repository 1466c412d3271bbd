//! Puts subscriptions into their pods' queues when something is due. One sorted set of deadlines
//! serves them all.

use std::time::Duration;

use super::{Engine, Moment, Signal, SubId, ownership::Phase};
use crate::telemetry::EndReason;

const DEADLINES_PER_TURN: usize = 1024;
/// How often waiting pods are woken (to probe, or to use a lease that is back) and gauges are set.
const REVIEW_EVERY: Duration = Duration::from_millis(100);

impl Engine {
    /// Does what is due, and returns when to call again.
    pub fn handle_timeout(&mut self, now: Moment) -> Moment {
        self.timer_at = now;
        for _ in 0..DEADLINES_PER_TURN {
            let Some(&(_, id)) = self.deadlines.first().filter(|(at, _)| *at <= now) else {
                break;
            };
            self.deadlines.pop_first();
            self.subscriptions[id].wake_at = Moment::NEVER;
            self.advance(id, now);
        }
        self.rebind_some(now);
        if now >= self.review_at {
            self.review_at = now + REVIEW_EVERY;
            self.review(now);
        }
        if self.stale.is_empty() {
            let first = self.deadlines.first().map_or(Moment::NEVER, |(at, _)| *at);
            self.timer_at = first.min(self.review_at);
        }
        self.timer_at
    }

    fn review(&mut self, now: Moment) {
        for (id, pod) in &mut self.pods {
            if pod.has_work() {
                pod.wake(id, &mut self.signals);
            }
        }
        if !self.burials.is_empty() {
            self.signals.push_back(Signal::DeadLetter);
        }
        self.admit_gathered(now);
        let shards = self
            .shards
            .iter()
            .flatten()
            .filter(|_| self.holds_lease(now));
        let serving = shards.filter(|shard| shard.phase >= Phase::Serving).count();
        self.metrics.shards_owned.set(serving as f64);
        self.metrics
            .subscriptions
            .set(self.subscriptions.len() as f64);
        self.metrics.router_pods.set(self.pods.len() as f64);
        self.metrics.queued_bytes.set(self.queued.bytes() as f64);
    }

    /// Acts on a subscription's present state. Called after anything that may have changed it.
    pub(super) fn advance(&mut self, id: SubId, now: Moment) {
        let Some(subscription) = self.subscriptions.get_mut(id) else {
            return;
        };
        let (is_closing, pod) = (subscription.is_closing(), &mut self.pods[subscription.pod]);
        let has_message = is_closing || subscription.backlog.is_some();
        let pace = has_message.then(|| pod.pace(&subscription.identity, self.pace));
        let lifecycle = &mut subscription.lifecycle;
        if now >= lifecycle.expires_at {
            return match is_closing {
                true => self.end(id, EndReason::Expired, now),
                false => self.close(id, EndReason::Expired.into(), now),
            };
        }

        if lifecycle.poll_check(now) {
            match lifecycle.is_failing() {
                true => pod.rechecks.push_back(id),
                false => pod.checks.push_back(id),
            }
            pod.wake(subscription.pod, &mut self.signals);
        }
        if pace.is_some_and(|pace| lifecycle.poll_post(pace, now)) {
            pod.posts.push_back(id);
            pod.wake(subscription.pod, &mut self.signals);
        }
        let is_lost = (pod.is_down() || lifecycle.is_failing()) && lifecycle.has_outlived_ttl(now);

        // A deadline that moves later stays where it is: waking early costs less than moving it.
        let deadline = lifecycle.deadline(pace, now);
        if deadline < subscription.wake_at {
            self.deadlines.remove(&(subscription.wake_at, id));
            self.deadlines.insert((deadline, id));
            subscription.wake_at = deadline;
            if deadline < self.timer_at {
                self.timer_at = deadline;
                self.signals.push_back(Signal::Timer);
            }
        }
        if is_lost {
            self.abandon(id, now);
        }
    }
}
