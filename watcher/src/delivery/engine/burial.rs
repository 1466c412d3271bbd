//! Dead letters. A subscription waits while its letter is stored, so none is lost to a crash.

use watcher_proto::{Cursor, ErrorCode, Position};

use super::{Engine, Moment, Signal, SubId, backlog::Item, lifecycle::Fault};
use crate::{
    source::dead_letter::{DeadLetter, MissedBy, Reason},
    telemetry::EndReason,
};

/// A dead letter that is owed. It goes back to the engine once the letter is stored.
#[derive(Clone, Copy, Debug)]
pub struct Burial {
    id: SubId,
    position: Position,
    /// How the router refused the event, or `None` if the router is gone.
    fault: Option<Fault>,
}

impl Engine {
    /// The router is healthy, and will not take the subscription's current message.
    pub(super) fn give_up(&mut self, id: SubId, fault: Fault, now: Moment) {
        let subscription = &self.subscriptions[id];
        match subscription
            .backlog
            .as_ref()
            .and_then(|b| b.items().front())
        {
            Some(item) if item.event().is_some() => self.bury(id, item.position, Some(fault)),
            None if subscription.is_closing() => self.end(id, EndReason::Gone, now),
            // A notice cannot be skipped. It is tried until `--max-lag` ends the subscription.
            _ => {}
        }
    }

    /// The subscription's router has not answered for a whole TTL.
    pub(super) fn abandon(&mut self, id: SubId, now: Moment) {
        let subscription = &self.subscriptions[id];
        let mut items = subscription.backlog.iter().flat_map(|b| b.items());
        match items
            .find(|item| item.event().is_some())
            .map(|item| item.position)
        {
            _ if subscription.lifecycle.is_burying => {}
            Some(position) => self.bury(id, position, None),
            None => self.end(id, EndReason::Unreachable, now),
        }
    }

    fn bury(&mut self, id: SubId, position: Position, fault: Option<Fault>) {
        self.subscriptions[id].lifecycle.is_burying = true;
        self.burials.push_back(Burial {
            id,
            position,
            fault,
        });
        self.signals.push_back(Signal::DeadLetter);
    }

    pub fn poll_dead_letter(&mut self, now: Moment) -> Option<(Burial, DeadLetter)> {
        while self.holds_lease(now) {
            let burial = self.burials.pop_front()?;
            if let Some(letter) = self.write_letter(burial) {
                return Some((burial, letter));
            }
        }
        None
    }

    /// The item to bury, unless its subscription has since ended, closed or been rewound.
    fn buried_item(&self, burial: Burial) -> Option<&Item> {
        let subscription = self.subscriptions.get(burial.id)?;
        let mut items = subscription.backlog.as_ref()?.items().iter();
        let item = items.find(|item| item.position == burial.position)?;
        subscription.lifecycle.is_burying.then_some(item)
    }

    fn write_letter(&self, burial: Burial) -> Option<DeadLetter> {
        let event = self.buried_item(burial)?.event()?;
        let subscription = &self.subscriptions[burial.id];
        let (reason, detail) = match burial.fault {
            Some(Fault::Refused(status) | Fault::Failed(status)) => (
                Reason::Refused,
                format!("the router answered HTTP {status}"),
            ),
            Some(Fault::NoAnswer) => (Reason::Refused, "the router answers only checks".into()),
            None => {
                let detail = "the router went away; this and any later events were not delivered";
                (Reason::Unreachable, detail.into())
            }
        };
        let mut letter = DeadLetter::new(&event.topic, &event.fields(), reason, detail);
        letter.attempts = subscription.lifecycle.attempts.into();
        letter.subscription = Some(MissedBy {
            key: subscription.key.to_string(),
            nonce: subscription.identity.nonce().to_owned(),
            router: self.pods[subscription.pod].origin.to_string(),
            cursor: self.cursor(burial.position).to_string(),
        });
        Some(letter)
    }

    pub fn handle_buried(&mut self, burial: Burial, now: Moment) {
        if self.buried_item(burial).is_none() {
            return;
        }
        if burial.fault.is_none() {
            return self.end(burial.id, EndReason::Unreachable, now);
        }
        let message = "An event could not be delivered and was skipped.";
        let cursor = self.cursor(burial.position);
        let notice = Item::notice(ErrorCode::EventDeadLettered, message, cursor, &self.queued);
        let subscription = &mut self.subscriptions[burial.id];
        if let Some(backlog) = &mut subscription.backlog {
            backlog.replace_first(notice);
        }
        subscription.lifecycle.forget_message();
        self.advance(burial.id, now);
    }

    pub(super) fn cursor(&self, position: Position) -> Cursor {
        let log = self.rules.log;
        Cursor { position, log }
    }
}
