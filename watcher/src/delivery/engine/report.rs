//! What the engine tells others about a subscription: an operator who asks, and the lifecycle topic.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use super::{Engine, Moment, Signal, SubId, dispatch::Feed, lifecycle::Fault, subscription::State};
use crate::{
    store::{Command, Registration},
    telemetry::EndReason,
};

/// While the topic cannot be reached, further lifecycle events are dropped and counted.
const MAX_ANNOUNCEMENTS: usize = 100_000;

/// A lifecycle event. Those of one subscription share a key, which keeps them in order.
pub struct Announcement {
    pub key: String,
    pub json: String,
}

impl Engine {
    pub(super) fn obey(&mut self, command: Command, target: &Registration, now: Moment) {
        let Some(id) = self.find(target) else {
            return;
        };
        match command {
            Command::Revoke if self.subscriptions[id].is_closing() => {}
            Command::Revoke => self.close(id, EndReason::Revoked.into(), now),
            Command::Report => {
                let report = self.report(id, now).to_string();
                self.upkeep.reports.push((target.clone(), report));
            }
        }
    }

    fn report(&self, id: SubId, now: Moment) -> Value {
        let subscription = &self.subscriptions[id];
        let (lifecycle, backlog) = (&subscription.lifecycle, subscription.backlog.as_ref());
        let state = match (&subscription.state, subscription.feed) {
            (State::Closing(ending), _) => format!("closing with {}", ending.code()),
            _ if lifecycle.is_failing() || self.pods[subscription.pod].is_down() => {
                "router is down".into()
            }
            _ if lifecycle.attempts > 0 => {
                format!("retrying, after {} attempts", lifecycle.attempts)
            }
            (_, Feed::Live) => "live".into(),
            _ => "catching up".into(),
        };
        let time = |at: Moment| {
            timestamp(
                self.unix_ms(now)
                    .saturating_sub(now.since(at).as_millis() as u64),
            )
        };
        let describe = |(fault, at)| match fault {
            Fault::Refused(status) | Fault::Failed(status) => {
                format!("HTTP {status} at {}", time(at))
            }
            Fault::NoAnswer => format!("no answer at {}", time(at)),
        };
        json!({
            "state": state,
            "position": self.cursor(self.position(subscription)).to_string(),
            "lastDelivered": subscription.previous.map(|at| self.cursor(at).to_string()),
            "queued": backlog.map_or(0, |backlog| backlog.items().len()),
            "lagMs": backlog.map_or(0, |backlog| backlog.lag(self.unix_ms(now)).as_millis()),
            "lastHeartbeat": lifecycle.last_heartbeat().map(time),
            "lastError": lifecycle.last_fault.map(describe),
        })
    }

    /// Says that an open subscription has started or, given a reason, that it has ended.
    pub(super) fn announce(&mut self, id: SubId, ended: Option<EndReason>, now: Moment) {
        let subscription = self
            .subscriptions
            .get(id)
            .filter(|_| self.rules.settings.lifecycle_topic.is_some());
        let Some((subscription, binding)) = subscription.and_then(|s| Some((s, s.binding()?)))
        else {
            return;
        };
        if self.announcements.len() >= MAX_ANNOUNCEMENTS {
            return self.metrics.lifecycle_dropped.increment(1);
        }
        let (key, topics) = (subscription.key.to_string(), binding.filter.topics().iter());
        let event = json!({
            "v": 1,
            "event": if ended.is_some() { "ended" } else { "started" },
            "reason": ended.map(EndReason::as_str),
            "time": timestamp(self.unix_ms(now)),
            "subgraph": self.rules.subgraph,
            "key": key,
            "nonce": subscription.identity.nonce(),
            "router": self.pods[subscription.pod].origin.to_string(),
            "operationName": binding.operation.name(),
            "topics": topics.map(|topic| &*topic.name).collect::<Vec<_>>(),
            "match": binding.filter.matches(),
        });
        self.announcements.push_back(Announcement {
            key,
            json: event.to_string(),
        });
        self.signals.push_back(Signal::Announcement);
    }

    /// The next lifecycle event, if the caller wants it now.
    pub fn poll_announcement(
        &mut self,
        is_wanted: impl FnOnce(&Announcement) -> bool,
    ) -> Option<Announcement> {
        self.announcements.front().filter(|next| is_wanted(next))?;
        self.announcements.pop_front()
    }
}

fn timestamp(unix_ms: u64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(unix_ms)).to_string()
}
