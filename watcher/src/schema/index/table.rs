//! The subscriptions whose filters are hashed over the same paths.

use std::{
    collections::hash_map::Entry,
    hash::{BuildHasher, Hash},
};

use foldhash::{HashMap, quality::RandomState};
use smallvec::{SmallVec, smallvec};

use crate::schema::filter::{Condition, Filter, Selected};

type Hashes = SmallVec<[u64; 2]>;

#[derive(Debug)]
pub(super) struct Table<Id> {
    hasher: RandomState,
    /// None is empty.
    buckets: HashMap<u64, Bucket<Id>>,
}

/// Most values have one subscriber, who then costs no allocation here.
#[derive(Debug)]
enum Bucket<Id> {
    One(Id, Filter),
    Many(Box<HashMap<Id, Filter>>),
}

impl<Id: Copy + Eq + Hash + Ord> Table<Id> {
    pub fn new() -> Self {
        Self {
            hasher: RandomState::default(),
            buckets: HashMap::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.buckets.is_empty()
    }

    pub fn insert(&mut self, id: Id, filter: &Filter, filing: &[&Condition]) {
        for hash in self.filed_under(filing) {
            match self.buckets.entry(hash) {
                Entry::Occupied(bucket) => bucket.into_mut().insert(id, filter.clone()),
                Entry::Vacant(place) => drop(place.insert(Bucket::One(id, filter.clone()))),
            }
        }
    }

    pub fn remove(&mut self, id: Id, filing: &[&Condition]) {
        for hash in self.filed_under(filing) {
            let emptied = match self.buckets.get_mut(&hash) {
                None => false,
                Some(Bucket::One(only, _)) => *only == id,
                Some(Bucket::Many(members)) => {
                    members.remove(&id);
                    shrink_if_sparse(members);
                    members.is_empty()
                }
            };
            if emptied {
                self.buckets.remove(&hash);
            }
        }
        shrink_if_sparse(&mut self.buckets);
    }

    /// The size of the fullest bucket that a filter would join.
    pub fn crowding(&self, filing: &[&Condition]) -> usize {
        let hashes = self.filed_under(filing);
        let buckets = hashes.iter().filter_map(|hash| self.buckets.get(hash));
        let sizes = buckets.map(|bucket| match bucket {
            Bucket::One(..) => 1,
            Bucket::Many(members) => members.len(),
        });
        sizes.max().unwrap_or(0)
    }

    /// Everybody whom an event with these values, one set for each path, may match.
    pub fn candidates<'a>(&'a self, found: &[&Selected<'_>]) -> Candidates<'a, Id> {
        let sizes = found.iter().map(|values| values.len());
        match sizes.fold(1, usize::saturating_mul) {
            0 => Candidates(SmallVec::new()),
            // An event's lists multiply too, and reading the whole table is then the cheaper way.
            combinations if combinations > self.buckets.len() => self.everybody(),
            _ => {
                let hashes = self.combine(found.iter().map(|values| values.as_slice()));
                let buckets = hashes.iter().filter_map(|hash| self.buckets.get(hash));
                Candidates(buckets.collect())
            }
        }
    }

    pub fn everybody(&self) -> Candidates<'_, Id> {
        Candidates(self.buckets.values().collect())
    }

    fn filed_under(&self, filing: &[&Condition]) -> Hashes {
        self.combine(filing.iter().map(|condition| condition.values()))
    }

    /// A hash for each way to take one value from every set.
    fn combine<'v, V: AsRef<str> + 'v>(&self, sets: impl Iterator<Item = &'v [V]>) -> Hashes {
        sets.fold(smallvec![0], |prefixes: Hashes, values| {
            let extend = |prefix| {
                let hash = move |value: &V| self.hasher.hash_one((prefix, value.as_ref()));
                values.iter().map(hash)
            };
            prefixes.into_iter().flat_map(extend).collect()
        })
    }
}

impl<Id: Copy + Eq + Hash> Bucket<Id> {
    fn insert(&mut self, id: Id, filter: Filter) {
        match self {
            Bucket::Many(members) => drop(members.insert(id, filter)),
            Bucket::One(first, its_filter) => {
                let both = [(*first, its_filter.clone()), (id, filter)];
                *self = Bucket::Many(Box::new(both.into_iter().collect()));
            }
        }
    }

    fn for_each<'a>(&'a self, mut visit: impl FnMut(Id, &'a Filter)) {
        match self {
            Bucket::One(id, filter) => visit(*id, filter),
            Bucket::Many(members) => members.iter().for_each(|(id, filter)| visit(*id, filter)),
        }
    }
}

pub(super) struct Candidates<'a, Id>(SmallVec<[&'a Bucket<Id>; 2]>);

impl<'a, Id: Copy + Hash + Ord> Candidates<'a, Id> {
    /// Visits each id once, though a filter with a list is in several buckets.
    pub fn for_each(self, mut visit: impl FnMut(Id, &'a Filter)) {
        if let [only] = self.0[..] {
            return only.for_each(visit);
        }
        let mut all = Vec::new();
        for bucket in self.0 {
            bucket.for_each(|id, filter| all.push((id, filter)));
        }
        all.sort_unstable_by_key(|(id, _)| *id);
        all.dedup_by_key(|(id, _)| *id);
        all.into_iter().for_each(|(id, filter)| visit(id, filter));
    }
}

/// Walking a map costs its capacity, which must not stay at that of a crowd that has left.
fn shrink_if_sparse<K: Eq + Hash, V>(map: &mut HashMap<K, V>) {
    if map.len() < map.capacity() / 8 {
        map.shrink_to(2 * map.len());
    }
}
