//! Finds the subscriptions that an event matches without visiting the others.
//!
//! A filter is filed under a hash of all its values together, in a table shared by the filters
//! that test the same paths. An event then costs one look-up per table, however many filters
//! share any one of their values. A list is filed once for each value. Where several lists would
//! multiply too far, only the least crowded one joins the hash. Hashes merely find candidates:
//! each is then checked against its whole filter.

mod table;

use std::{hash::Hash, sync::Arc};

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use self::table::Table;
use super::{
    Topic,
    event::Event,
    filter::{Condition, Filter, Selected, Selector},
};

/// How many combinations of several lists' values a filter may be filed under.
const MAX_COMBINATIONS: usize = 32;

/// Subscriptions by topic and match value. An id has one filter at a time.
#[derive(Debug)]
pub struct Index<Id> {
    topics: HashMap<Topic, Subscribers<Id>>,
}

impl<Id> Default for Index<Id> {
    fn default() -> Self {
        let topics = HashMap::default();
        Self { topics }
    }
}

impl<Id: Copy + Eq + Hash + Ord> Index<Id> {
    pub fn insert(&mut self, id: Id, filter: &Filter) {
        for topic in filter.topics() {
            let subscribers = self.topics.entry(topic.clone());
            subscribers
                .or_insert_with(Subscribers::new)
                .insert(id, filter);
        }
    }

    /// Takes the filter that `id` was inserted with. Does nothing if `id` is absent.
    pub fn remove(&mut self, id: Id, filter: &Filter) {
        for topic in filter.topics() {
            if let Some(subscribers) = self.topics.get_mut(topic) {
                subscribers.remove(id, filter);
                if subscribers.tables.is_empty() && subscribers.unmatchable.is_empty() {
                    self.topics.remove(topic);
                }
            }
        }
    }

    pub fn has_topic(&self, topic: &Topic) -> bool {
        self.topics.contains_key(topic)
    }

    /// Appends the ids whose whole filter holds, each once, in no particular order.
    pub fn matches(&self, topic: &Topic, event: &Event, out: &mut Vec<Id>) {
        let Some(subscribers) = self.topics.get(topic) else {
            return;
        };
        let mut reading = Reading::new(event);
        for (selectors, table) in &subscribers.tables {
            let candidates = table.candidates(&reading.select_all(selectors));
            candidates.for_each(|id, filter| {
                if reading.satisfies(filter) {
                    out.push(id);
                }
            });
        }
    }

    /// Appends every id on the topic, each once, whatever its filter.
    pub fn on_topic(&self, topic: &Topic, out: &mut Vec<Id>) {
        if let Some(subscribers) = self.topics.get(topic) {
            out.extend(&subscribers.unmatchable);
            for table in subscribers.tables.values() {
                table.everybody().for_each(|id, _| out.push(id));
            }
        }
    }
}

/// The conditions that make up a filter's hashes.
type Filing<'a> = SmallVec<[&'a Condition; 4]>;

#[derive(Debug)]
struct Subscribers<Id> {
    tables: HashMap<Vec<Arc<Selector>>, Table<Id>>,
    /// Those with an empty list, which no event satisfies.
    unmatchable: HashSet<Id>,
}

impl<Id: Copy + Eq + Hash + Ord> Subscribers<Id> {
    fn new() -> Self {
        Self {
            tables: HashMap::default(),
            unmatchable: HashSet::default(),
        }
    }

    fn insert(&mut self, id: Id, filter: &Filter) {
        let mut filings = filings(filter);
        if filings.len() > 1 {
            // A repeated insert might choose differently, and the id must be in one table only.
            self.remove(id, filter);
            filings.sort_by_cached_key(|filing| {
                let table = self.tables.get(&selectors(filing));
                table.map_or(0, |table| table.crowding(filing))
            });
        }
        if let Some(filing) = filings.first() {
            let table = self.tables.entry(selectors(filing));
            table.or_insert_with(Table::new).insert(id, filter, filing);
        } else {
            self.unmatchable.insert(id);
        }
    }

    fn remove(&mut self, id: Id, filter: &Filter) {
        self.unmatchable.remove(&id);
        for filing in filings(filter) {
            let selectors = selectors(&filing);
            if let Some(table) = self.tables.get_mut(&selectors) {
                table.remove(id, &filing);
                if table.is_empty() {
                    self.tables.remove(&selectors);
                }
            }
        }
    }
}

/// The ways in which a filter may be filed: none if it cannot match.
fn filings(filter: &Filter) -> SmallVec<[Filing<'_>; 1]> {
    let conditions = filter.conditions();
    let sizes = conditions.iter().map(|condition| condition.values().len());
    let is_list = |condition: &Condition| condition.values().len() > 1;
    match sizes.fold(1, usize::saturating_mul) {
        0 => SmallVec::new(),
        1..=MAX_COMBINATIONS => [conditions.iter().collect()].into(),
        _ => (conditions.iter().filter(|list| is_list(list)))
            .map(|list| {
                let joins = |other: &&Condition| !is_list(other) || std::ptr::eq(*other, list);
                conditions.iter().filter(joins).collect()
            })
            .collect(),
    }
}

fn selectors(filing: &[&Condition]) -> Vec<Arc<Selector>> {
    filing.iter().map(|it| it.selector.clone()).collect()
}

/// An event, and what each selector has found in it so far.
struct Reading<'a> {
    event: &'a Event,
    found: SmallVec<[(&'a Arc<Selector>, Selected<'a>); 4]>,
}

impl<'a> Reading<'a> {
    fn new(event: &'a Event) -> Self {
        let found = SmallVec::new();
        Self { event, found }
    }

    /// Where in `found` the selector's values are.
    fn select(&mut self, selector: &'a Arc<Selector>) -> usize {
        let known = self.found.iter().position(|(known, _)| *known == selector);
        known.unwrap_or_else(|| {
            self.found.push((selector, selector.select(self.event)));
            self.found.len() - 1
        })
    }

    fn select_all(&mut self, selectors: &'a [Arc<Selector>]) -> SmallVec<[&Selected<'a>; 4]> {
        let places: SmallVec<[usize; 4]> = selectors.iter().map(|it| self.select(it)).collect();
        places.iter().map(|&place| &self.found[place].1).collect()
    }

    fn satisfies(&mut self, filter: &'a Filter) -> bool {
        filter.conditions().iter().all(|condition| {
            let place = self.select(&condition.selector);
            condition.holds(&self.found[place].1)
        })
    }
}

#[cfg(test)]
impl<Id: Copy + Eq + Hash + Ord> Index<Id> {
    /// How many filters [`Index::matches`] checks, on any one topic.
    pub(super) fn count_candidates(&self, event: &Event) -> usize {
        let mut reading = Reading::new(event);
        let mut count = 0;
        for (selectors, table) in self.topics.values().take(1).flat_map(|it| &it.tables) {
            let candidates = table.candidates(&reading.select_all(selectors));
            candidates.for_each(|_, _| count += 1);
        }
        count
    }
}
