//! Where the latest events are kept for `@watch(initial: true)`.
//!
//! A slot stands for one field with one value for some of its `@match` arguments. An event fills a
//! slot for every way in which a subscriber could ask for it, so a subscriber reads only its own.

use std::sync::Arc;

use serde_json::json;
use watcher_proto::SubscriptionKey;

use super::{Event, Filter, Schema, Topic, bindings::Watch, limits::MAX_SLOTS};

/// A digest, so that neither the length nor the characters of a value reach Redis.
pub type Slot = String;

/// A field whose subscribers start with the latest event.
#[derive(Clone)]
pub struct Initial(pub(super) Arc<Watch>);

impl Initial {
    /// The slots that may hold the latest event for `filter`. A forced match on an argument's path
    /// counts as that argument.
    pub fn slots(&self, filter: &Filter) -> Vec<Slot> {
        let choices = self.0.matches.iter().map(|(_, selector)| {
            let conditions = filter.conditions().iter();
            let on_path = conditions.filter(|condition| condition.selector.path == selector.path);
            match on_path.min_by_key(|condition| condition.values().len()) {
                Some(condition) => condition.values().iter().map(|it| Some(&**it)).collect(),
                None => vec![None],
            }
        });
        slots(&self.0, choices)
    }
}

impl Schema {
    fn initial_watches(&self) -> impl Iterator<Item = &Watch> {
        let watches = self.bindings.watches.values();
        watches.filter(|watch| watch.initial).map(|watch| &**watch)
    }

    pub fn keeps_latest(&self, topic: &Topic) -> bool {
        self.initial_watches()
            .any(|watch| watch.topics.contains(topic))
    }

    /// The slots in which `event` is now the latest.
    pub fn slots_filled_by(&self, topic: &Topic, event: &Event) -> Vec<Slot> {
        let watches = self
            .initial_watches()
            .filter(|watch| watch.topics.contains(topic));
        let filled = watches.flat_map(|watch| {
            let found: Vec<_> = watch
                .matches
                .iter()
                .map(|(_, it)| it.select(event))
                .collect();
            let choices = found
                .iter()
                .zip(&watch.optional)
                .map(|(values, &optional)| {
                    let values = values.iter().map(|value| Some(&**value));
                    optional.then_some(None).into_iter().chain(values).collect()
                });
            slots(watch, choices)
        });
        filled.collect()
    }

    /// Changes whenever the slots that an event fills may. `None` if no field has any.
    pub fn slot_layout(&self) -> Option<String> {
        let describe =
            |it: &Watch| format!("{} {:?}", it.field, (&it.topics, &it.matches, &it.optional));
        let mut fields: Vec<String> = self.initial_watches().map(describe).collect();
        fields.sort();
        (!fields.is_empty()).then(|| digest(&fields.concat()))
    }
}

/// One slot for each combination of a choice per argument. `None` is the argument left out.
fn slots<'a>(watch: &Watch, choices: impl Iterator<Item = Vec<Option<&'a str>>>) -> Vec<Slot> {
    let combinations = choices.fold(vec![Vec::new()], |combinations, choices| {
        let extend = |start: Vec<_>| choices.iter().map(move |&it| [&start[..], &[it]].concat());
        combinations
            .into_iter()
            .flat_map(extend)
            .take(MAX_SLOTS)
            .collect()
    });
    let slot = |values| digest(&json!([watch.field.as_str(), values]).to_string());
    combinations.iter().map(slot).collect()
}

fn digest(text: &str) -> String {
    SubscriptionKey::of(text).to_string()
}

impl std::fmt::Debug for Initial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Initial").field(&self.0.field).finish()
    }
}
