//! `@watch(initial: true)`: a subscription starts with the last event before its registration or,
//! with `@latest`, with a picture: the last event of each key.
//!
//! A picture that a resume or a takeover interrupts goes on as of that moment, because a position in
//! it does not say where the registration was. Any gap after that position may have followed the
//! registration, so the rest of the picture includes the last such gap.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use watcher_proto::Position;

use crate::{
    delivery::engine::subscription::Subscription,
    schema::{Index, Latest, Slot, Topic},
    shard::SubId,
    store::LoggedEvent,
};

/// These bound what one search holds in memory. Whoever and whatever is left over gets the next.
const SUBSCRIPTIONS_PER_SEARCH: usize = 4096;
const VALUES_PER_SEARCH: usize = 4 * 1024 * 1024;

/// Positions that no event has, since an entry of the log holds a few thousand at most. A
/// checkpoint hands them over like any other, and a client can resume from them.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u16)]
pub enum FirstValue {
    /// Added to the index of an event that is sent as part of a picture. What follows it is the
    /// rest of the picture.
    InPicture = 0x4000,
    /// In a registration's entry: its single first value has yet to be sent.
    Owed = 0x8000,
    /// In a registration's entry: what follows it is the log. A single first value has this cursor.
    Sent,
}

impl FirstValue {
    pub fn position(self, of: Position) -> Position {
        let index = match self {
            Self::InPicture => self as u16 | of.index,
            _ => self as u16,
        };
        Position { index, ..of }
    }

    /// Before a picture's first event.
    pub fn picture_start() -> Position {
        Self::InPicture.position(Position::default())
    }

    pub fn is_in_picture(position: Position) -> bool {
        (Self::InPicture as u16..Self::Owed as u16).contains(&position.index)
    }

    pub fn is_owed_at(position: Position) -> bool {
        position.index == Self::Owed as u16 || Self::is_in_picture(position)
    }
}

/// Finds the first values of several subscriptions. Show it the events in its slots and pictures,
/// and those of the log from the slots' mark to its end.
#[derive(Default)]
pub struct Search {
    slots: Vec<Slot>,
    index: Index<SubId>,
    pictures: BTreeMap<String, Picture>,
    wanted: BTreeMap<SubId, FirstValues>,
    /// The last gap on each topic of an interrupted picture.
    gaps: HashMap<Topic, Option<Position>>,
}

struct Picture {
    latest: Latest,
    topics: Vec<Topic>,
    index: Index<SubId>,
    newest: HashMap<u128, (Position, LoggedEvent)>,
    is_truncated: bool,
}

/// What one subscription gets first.
pub struct FirstValues {
    pub id: SubId,
    /// Its position, and where the log takes over.
    pub after: Position,
    pub before: Position,
    /// Each with its cursor's position.
    pub values: Vec<Arc<(Position, LoggedEvent)>>,
    /// Whether those are all, or a further search must go on after them.
    pub is_all: bool,
    /// Whether keys are missing for good.
    pub is_truncated: bool,
    /// Where among the values it must be told that events were lost.
    pub gap: Option<Position>,
    picture: Option<String>,
    is_interrupted: bool,
}

impl Search {
    pub(super) fn has_room(&self) -> bool {
        self.wanted.len() < SUBSCRIPTIONS_PER_SEARCH
    }

    pub(super) fn add(&mut self, id: SubId, subscription: &Subscription) {
        let (Some(binding), after) = (subscription.binding(), subscription.backlog().scanned())
        else {
            return;
        };
        let (filter, mut before) = (&binding.filter, after);
        let is_interrupted = subscription.backlog().is_picture_interrupted();
        let picture = binding
            .picture()
            .filter(|_| FirstValue::is_in_picture(after));
        if let Some((name, latest)) = picture.zip(binding.latest()) {
            let picture = self
                .pictures
                .entry(name.to_owned())
                .or_insert_with(|| Picture {
                    latest: latest.clone(),
                    topics: filter.topics().to_vec(),
                    index: Index::default(),
                    newest: HashMap::new(),
                    is_truncated: false,
                });
            picture.index.insert(id, filter);
            before = FirstValue::Owed.position(subscription.registered());
            if is_interrupted {
                (self.gaps).extend(picture.topics.iter().map(|it| (it.clone(), None)));
            }
        } else {
            (self.slots).extend(binding.initial().iter().flat_map(|it| it.slots(filter)));
            self.index.insert(id, filter);
        }
        let (values, picture) = (Vec::new(), picture.map(str::to_owned));
        (self.wanted).insert(
            id,
            FirstValues {
                id,
                after,
                before,
                values,
                is_all: true,
                is_truncated: false,
                gap: None,
                picture,
                is_interrupted,
            },
        );
    }

    pub fn take_slots(&mut self) -> Vec<Slot> {
        self.slots.sort_unstable();
        self.slots.dedup();
        std::mem::take(&mut self.slots)
    }

    pub fn pictures(&self) -> Vec<String> {
        self.pictures.keys().cloned().collect()
    }

    pub fn set_truncated(&mut self, picture: &str, is_truncated: bool) {
        if let Some(picture) = self.pictures.get_mut(picture) {
            picture.is_truncated = is_truncated;
        }
    }

    pub fn topics_to_check_for_gaps(&self) -> Vec<Topic> {
        self.gaps.keys().cloned().collect()
    }

    pub fn consider_gap(&mut self, position: Position, topic: &Topic) {
        if let Some(last) = self.gaps.get_mut(topic) {
            *last = Some(position).max(*last);
        }
    }

    /// `None` if nobody waits for it.
    pub fn end(&self) -> Option<Position> {
        self.wanted.values().map(|wanted| wanted.before).max()
    }

    pub fn consider(&mut self, position: Position, logged: &LoggedEvent) {
        let mut pictures = self
            .pictures
            .values_mut()
            .filter(|it| it.topics.contains(&logged.topic))
            .peekable();
        let is_wanted = pictures.peek().is_some() || self.index.has_topic(&logged.topic);
        let Some(Ok(event)) = is_wanted.then(|| logged.fields().parse()) else {
            return;
        };
        for picture in pictures {
            let key = picture.latest.key(&event);
            if picture.newest.get(&key).is_none_or(|it| it.0 < position) {
                picture.newest.insert(key, (position, logged.detached()));
            }
        }
        let (mut ids, mut kept) = (Vec::new(), None);
        self.index.matches(&logged.topic, &event, &mut ids);
        for id in ids {
            if let Some(FirstValues { before, values, .. }) = self.wanted.get_mut(&id)
                && position < *before
                && values.first().is_none_or(|best| best.0 < position)
            {
                let kept = kept.get_or_insert_with(|| Arc::new((position, logged.detached())));
                *values = vec![kept.clone()];
            }
        }
    }

    /// This parses every picture, so it is no work for the engine's thread. A key whose newest event
    /// came after a registration is left to the log.
    pub fn finish(mut self) -> Vec<FirstValues> {
        let max_values = VALUES_PER_SEARCH / self.wanted.len().max(1);
        for wanted in self.wanted.values_mut() {
            let picture = wanted.picture.as_ref().map(|it| &self.pictures[it]);
            wanted.is_truncated = picture.is_some_and(|it| it.is_truncated);
            if let Some(picture) = picture.filter(|_| wanted.is_interrupted) {
                let gaps = picture.topics.iter().filter_map(|it| *self.gaps.get(it)?);
                let last = gaps.max().map(|it| FirstValue::InPicture.position(it));
                // The log itself gives a later one.
                wanted.gap = last.filter(|it| *it <= wanted.before);
            }
            for value in &mut wanted.values {
                *value = Arc::new((FirstValue::Sent.position(wanted.before), value.1.clone()));
            }
        }
        for Picture { index, newest, .. } in self.pictures.into_values() {
            let mut events: Vec<_> = newest.into_values().collect();
            events.sort_unstable_by_key(|it| it.0);
            for (position, logged) in events {
                let (mut ids, at) = (Vec::new(), FirstValue::InPicture.position(position));
                if let Ok(event) = logged.fields().parse() {
                    index.matches(&logged.topic, &event, &mut ids);
                }
                let value = Arc::new((at, logged));
                for id in ids {
                    match self.wanted.get_mut(&id) {
                        Some(it) if at <= it.after || at > it.before => {}
                        Some(it) if it.values.len() < max_values => it.values.push(value.clone()),
                        Some(it) => it.is_all = false,
                        None => {}
                    }
                }
            }
        }
        self.wanted.into_values().collect()
    }
}
