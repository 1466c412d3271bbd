//! The bounds that a scenario must keep, and whether it did.

use std::{fmt, time::Duration};

use watcher_proto::ErrorCode;

use crate::{table::number, traffic::Tally};

/// A measured figure and the most that it may be.
#[derive(Clone)]
pub struct Bound {
    pub what: &'static str,
    pub value: f64,
    pub limit: f64,
}

impl Bound {
    pub fn at_most(what: &'static str, value: f64, limit: f64) -> Self {
        Self { what, value, limit }
    }

    pub fn zero(what: &'static str, count: usize) -> Self {
        Self::at_most(what, count as f64, 0.0)
    }

    /// `None` is something that never happened.
    pub fn seconds(what: &'static str, time: Option<Duration>, limit: f64) -> Self {
        let seconds = time.map_or(f64::INFINITY, |time| time.as_secs_f64());
        Self::at_most(what, seconds, limit)
    }

    pub fn holds(&self) -> bool {
        self.value <= self.limit
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (value, limit) = (number(self.value), number(self.limit));
        let sign = if self.holds() { '≤' } else { '>' };
        write!(f, "{}: {value} {sign} {limit}", self.what)
    }
}

/// What a fault may cost. Silent loss, reordering and another key's events are never allowed.
#[derive(Clone, Copy, PartialEq)]
pub enum Cost {
    /// Subscribers notice nothing.
    Nothing,
    /// Events may come again, under the same cursor.
    Repeats,
    /// Streams may end, and events come again.
    Reconnects,
    /// Redis forgot part of the log: events may come again, under new cursors.
    Replays,
    /// The source forgot events, and every subscriber must get `EVENTS_LOST`.
    AnnouncedLoss,
}

impl Cost {
    /// Whether clients have all that they are due.
    pub fn is_settled(self, tally: &Tally) -> bool {
        match self {
            Self::AnnouncedLoss => tally.lost_silently == 0 && tally.untold == 0,
            _ => tally.lost == 0,
        }
    }

    fn bounds(self, tally: &Tally) -> Vec<Bound> {
        let mut errors = tally.notices.clone();
        let mut zeros = vec![("reordered", tally.reordered), ("strays", tally.strays)];
        if self == Self::AnnouncedLoss {
            errors.remove(ErrorCode::EventsLost.as_str());
            zeros.push(("lost silently", tally.lost_silently));
            zeros.push(("clients without EVENTS_LOST", tally.untold));
        } else {
            zeros.push(("lost", tally.lost));
        }
        zeros.push(("errors sent to clients", errors.values().sum()));
        if self != Self::Reconnects {
            zeros.push(("closed", tally.closed));
        }
        match self {
            Self::Nothing => zeros.push(("repeated", tally.repeated)),
            Self::Repeats | Self::Reconnects => zeros.push(("changed cursors", tally.recursored)),
            Self::Replays | Self::AnnouncedLoss => {}
        }
        zeros.push(("runs without traffic", usize::from(tally.owed == 0)));
        let bounds = zeros.into_iter();
        bounds.map(|(what, n)| Bound::zero(what, n)).collect()
    }
}

/// How one run of a scenario went.
pub struct Outcome {
    pub tally: Tally,
    pub recovery: Duration,
    pub cost: Cost,
    /// The bounds that are particular to the scenario.
    pub bounds: Vec<Bound>,
}

impl Outcome {
    pub fn with(mut self, bounds: impl IntoIterator<Item = Bound>) -> Self {
        self.bounds.extend(bounds);
        self
    }

    pub fn breaches(&self) -> Vec<Bound> {
        let mut bounds = self.cost.bounds(&self.tally);
        bounds.extend_from_slice(&self.bounds);
        bounds.retain(|bound| !bound.holds());
        bounds
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::traffic::{
        History,
        history::tests::{STEP, history},
    };

    const ALL: [usize; 10] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9];
    const WITHOUT_4: [usize; 9] = [0, 1, 2, 3, 5, 6, 7, 8, 9];
    const NONE: [&str; 0] = [];

    fn outcome(history: &History, cost: Cost) -> Outcome {
        Outcome {
            tally: history.tally(),
            recovery: Duration::ZERO,
            cost,
            bounds: Vec::new(),
        }
    }

    fn breaches(history: &History, cost: Cost) -> Vec<&'static str> {
        let breaches = outcome(history, cost).breaches();
        breaches.iter().map(|bound| bound.what).collect()
    }

    fn told(mut history: History, code: ErrorCode, after_event: usize) -> History {
        let at = history.sent[after_event].at + STEP / 2;
        history.inboxes[0].notices.push((code.to_string(), at));
        history
    }

    #[test]
    fn a_faultless_run_passes_and_an_empty_one_does_not() {
        assert_eq!(breaches(&history(&ALL), Cost::Nothing), NONE);
        let mut idle = history(&[]);
        idle.sent.clear();
        assert_eq!(breaches(&idle, Cost::Nothing), ["runs without traffic"]);
    }

    #[test]
    fn loss_reordering_and_strays_fail_whatever_the_fault() {
        for cost in [
            Cost::Nothing,
            Cost::Repeats,
            Cost::Reconnects,
            Cost::Replays,
        ] {
            assert_eq!(breaches(&history(&WITHOUT_4), cost), ["lost"]);
            assert_eq!(breaches(&history(&ALL[..9]), cost), ["lost"]);
            let swapped = history(&[2, 1, 0, 3, 4, 5, 6, 7, 8, 9]);
            assert_eq!(breaches(&swapped, cost), ["reordered"]);
            let mut foreign = history(&ALL);
            foreign.sent[3].key = 1;
            assert_eq!(breaches(&foreign, cost), ["strays"]);
        }
    }

    #[test]
    fn a_repeat_needs_a_fault_and_a_new_cursor_needs_lost_data() {
        let mut history = history(&[&ALL[..], &[9]].concat());
        assert_eq!(breaches(&history, Cost::Nothing), ["repeated"]);
        assert_eq!(breaches(&history, Cost::Repeats), NONE);
        history.inboxes[0].receipts[10].cursor += 1;
        assert_eq!(breaches(&history, Cost::Repeats), ["changed cursors"]);
        assert_eq!(breaches(&history, Cost::Replays), NONE);
    }

    #[test]
    fn only_a_dead_router_may_close_a_stream() {
        let mut history = history(&ALL);
        history.inboxes[0].closes = 1;
        assert_eq!(breaches(&history, Cost::Replays), ["closed"]);
        assert_eq!(breaches(&history, Cost::Reconnects), NONE);
    }

    #[test]
    fn a_notice_covers_only_what_was_lost_before_it() {
        let lossy = |notice| told(history(&WITHOUT_4), ErrorCode::EventsLost, notice);
        assert_eq!(breaches(&lossy(4), Cost::AnnouncedLoss), NONE);
        assert_eq!(breaches(&lossy(3), Cost::AnnouncedLoss), ["lost silently"]);
        let untold = breaches(&history(&ALL), Cost::AnnouncedLoss);
        assert_eq!(untold, ["clients without EVENTS_LOST"]);
        let needless = breaches(&lossy(4), Cost::Replays);
        assert_eq!(needless, ["lost", "errors sent to clients"]);
    }

    #[test]
    fn a_bound_fails_when_it_is_passed_or_never_met() {
        for (time, broken) in [(Some(STEP * 30), 0), (Some(STEP * 31), 1), (None, 1)] {
            let bound = Bound::seconds("served", time, 3.0);
            let outcome = outcome(&history(&ALL), Cost::Nothing).with([bound]);
            assert_eq!(outcome.breaches().len(), broken);
        }
    }
}
