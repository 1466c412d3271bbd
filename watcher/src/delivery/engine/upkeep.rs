//! Keeps the records in Redis in step with the subscriptions in memory.

use foldhash::HashSet;
use watcher_proto::Position;

use super::{Engine, Moment, SubId};
use crate::{
    store::{RecordChange, RecordState, Registration},
    telemetry::EndReason,
};

#[derive(Default)]
pub struct Upkeep {
    pub deletions: Vec<Registration>,
    /// Where the log may have the registrations of those, by nonce.
    pub spent: Vec<(Position, String)>,
    pub reports: Vec<(Registration, String)>,
    pub renewals: HashSet<SubId>,
    /// Those whose records Redis may have forgotten. No shard is handed over until this is empty.
    pub restorations: Vec<SubId>,
}

impl Engine {
    /// Up to `limit` changes to make. What they find goes to [`Self::handle_record`].
    pub fn poll_record_changes(&mut self, limit: usize) -> Vec<RecordChange> {
        let upkeep = &mut self.upkeep;
        let rest = upkeep.deletions.len().saturating_sub(limit);
        let mut changes: Vec<_> = upkeep
            .deletions
            .drain(rest..)
            .map(RecordChange::Delete)
            .collect();

        let reports = upkeep.reports.drain(..);
        changes.extend(reports.map(|(target, json)| RecordChange::Report(target, json)));

        while changes.len() < limit
            && let Some(id) = upkeep.restorations.pop()
        {
            if let Some(subscription) = self.subscriptions.get(id)
                && let Some(binding) = subscription.binding()
            {
                let (identity, interval_ms) =
                    (&subscription.identity, subscription.lifecycle.interval_ms);
                let record =
                    identity.to_record(&self.rules.subgraph, &binding.operation, interval_ms);
                changes.push(RecordChange::Restore(
                    subscription.registration(),
                    record.into(),
                ));
            }
        }

        let due = upkeep
            .renewals
            .extract_if(|_| true)
            .take(limit.saturating_sub(changes.len()));
        let due = due.filter_map(|id| self.subscriptions.get(id));
        changes.extend(due.map(|s| RecordChange::Renew(s.registration(), s.lifecycle.ttl())));
        changes
    }

    /// Up to `limit` registrations to take out of the log.
    pub fn poll_spent(&mut self, limit: usize) -> Vec<(Position, String)> {
        let spent = &mut self.upkeep.spent;
        spent.split_off(spent.len().saturating_sub(limit))
    }

    pub fn handle_record(&mut self, registration: &Registration, state: RecordState, now: Moment) {
        match (self.find(registration), state) {
            (Some(id), RecordState::Missing) => self.upkeep.restorations.push(id),
            (Some(id), RecordState::Replaced) => self.end(id, EndReason::Replaced, now),
            _ => {}
        }
    }
}
