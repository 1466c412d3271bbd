//! Shards, and sets of them.

use std::fmt;

use watcher_proto::SubscriptionKey;

/// One of the fixed parts that a subgraph's subscriptions are split into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShardId(u8);

impl ShardId {
    /// Part of the stored format: `prelude.lua` has the same number.
    pub const COUNT: u8 = 64;
    pub const FIRST: Self = Self(0);

    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT).map(Self)
    }

    pub fn of(key: SubscriptionKey) -> Self {
        Self::wrapping(key.0[0])
    }

    pub(super) fn wrapping(number: u8) -> Self {
        Self(number % Self::COUNT)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl fmt::Display for ShardId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShardSet(u64);

impl ShardSet {
    pub fn contains(self, shard: ShardId) -> bool {
        self.0 & 1 << shard.0 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = ShardId> {
        ShardId::all().filter(move |&shard| self.contains(shard))
    }
}

impl FromIterator<ShardId> for ShardSet {
    fn from_iter<I: IntoIterator<Item = ShardId>>(shards: I) -> Self {
        Self(shards.into_iter().fold(0, |set, shard| set | 1 << shard.0))
    }
}
