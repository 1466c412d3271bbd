//! What a chaos run prints.

use anyhow::Result;

use super::{
    Scenario,
    verdict::{Bound, Outcome},
};
use crate::table::{self, number};

pub struct Run {
    pub scenario: Scenario,
    pub result: Result<Outcome>,
}

impl Run {
    /// Why it failed, if it did.
    pub fn failure(&self) -> Option<String> {
        let breaches = match &self.result {
            Ok(outcome) => outcome.breaches(),
            Err(error) => return Some(format!("{error:#}")),
        };
        (!breaches.is_empty()).then(|| list(&breaches))
    }

    /// Its figures, on one line.
    pub fn summary(&self) -> Option<String> {
        let outcome = self.result.as_ref().ok()?;
        let figures = figures(outcome).map(number);
        let named = COLUMNS.iter().zip(figures);
        let named = named.map(|(name, figure)| format!("{} {figure}", name.to_lowercase()));
        let notices = outcome.tally.notices.iter();
        let notices = notices.map(|(code, count)| format!("{code} {count}"));
        let bounds = outcome.bounds.iter().map(ToString::to_string);
        Some(Vec::from_iter(named.chain(notices).chain(bounds)).join(", "))
    }
}

const COLUMNS: [&str; 6] = [
    "Deliveries due",
    "Lost",
    "Repeated",
    "Reordered",
    "Closed",
    "Recovery (s)",
];

fn figures(outcome: &Outcome) -> [f64; 6] {
    let tally = &outcome.tally;
    [
        tally.owed as f64,
        tally.lost as f64,
        tally.repeated as f64,
        tally.reordered as f64,
        tally.closed as f64,
        outcome.recovery.as_secs_f64(),
    ]
}

fn list(bounds: &[Bound]) -> String {
    Vec::from_iter(bounds.iter().map(ToString::to_string)).join("; ")
}

/// For each scenario, the highest of each figure over its runs.
pub fn worst_table(scenarios: &[Scenario], runs: &[Run]) -> String {
    let row = |&scenario: &Scenario| {
        let runs = Vec::from_iter(runs.iter().filter(|run| run.scenario == scenario));
        let outcomes = Vec::from_iter(runs.iter().filter_map(|run| run.result.as_ref().ok()));
        let passed = runs.iter().filter(|run| run.failure().is_none()).count();
        let mut row = vec![scenario.name(), format!("{passed} of {}", runs.len())];
        row.extend((0..COLUMNS.len()).map(|column| {
            let values = outcomes.iter().map(|outcome| figures(outcome)[column]);
            values.reduce(f64::max).map_or("-".to_owned(), number)
        }));
        let mut bounds: Vec<Bound> = Vec::new();
        for bound in outcomes.iter().flat_map(|outcome| &outcome.bounds) {
            match bounds.iter_mut().find(|worst| worst.what == bound.what) {
                Some(worst) => worst.value = worst.value.max(bound.value),
                None => bounds.push(bound.clone()),
            }
        }
        row.push(list(&bounds));
        row
    };
    let header = [&["Scenario", "Passed"][..], &COLUMNS, &["Other bounds"]].concat();
    table::markdown(&header, &Vec::from_iter(scenarios.iter().map(row)))
}
