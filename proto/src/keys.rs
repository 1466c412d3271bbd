//! The Redis keys that subgraphs and watchers share.

use std::{fmt, str::FromStr};

use sha2::{Digest, Sha256};

use crate::LogTag;

/// The field of [`Keyspace::meta`] that holds the log's head cursor.
pub const HEAD_FIELD: &str = "head";

/// Names a subscription: the first half of its callback URL's SHA-256.
///
/// The URL, not the id, because Apollo Router repeats one id across pods.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubscriptionKey(pub [u8; 16]);

impl SubscriptionKey {
    /// The key of the subscription that is called back at `callback_url`, as the router wrote it.
    pub fn of(callback_url: &str) -> Self {
        let mut key = [0; 16];
        key.copy_from_slice(&Sha256::digest(callback_url)[..16]);
        Self(key)
    }
}

impl fmt::Display for SubscriptionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for SubscriptionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for SubscriptionKey {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

/// A name or prefix that would break the keys' Cluster hash tag.
#[derive(Debug, thiserror::Error)]
pub enum InvalidName {
    #[error("the subgraph name {0:?} must be 1 to 128 letters, digits, '.', '_' or '-'")]
    Subgraph(String),
    #[error("the Redis prefix {0:?} must not contain braces: Redis Cluster reads them as a tag")]
    Prefix(String),
}

/// The keys of one subgraph.
#[derive(Clone, Debug)]
pub struct Keyspace {
    prefix: String,
    subgraph: String,
}

impl Keyspace {
    /// `prefix` goes before every key and may be empty.
    pub fn new(prefix: &str, subgraph: &str) -> Result<Self, InvalidName> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if !(1..=128).contains(&subgraph.len()) || !subgraph.chars().all(plain) {
            return Err(InvalidName::Subgraph(subgraph.to_owned()));
        }
        if prefix.contains(['{', '}']) {
            return Err(InvalidName::Prefix(prefix.to_owned()));
        }
        Ok(Self {
            prefix: prefix.to_owned(),
            subgraph: subgraph.to_owned(),
        })
    }

    /// The subgraph's name.
    pub fn subgraph(&self) -> &str {
        &self.subgraph
    }

    /// The hash that holds a subscription's record.
    pub fn record(&self, key: SubscriptionKey) -> String {
        format!("{}sub:{key}", self.prefix)
    }

    /// The stream that is the subgraph's event log.
    pub fn log(&self) -> String {
        self.own("log")
    }

    /// The hash that describes the log. Subgraphs read only its [`HEAD_FIELD`].
    pub fn meta(&self) -> String {
        self.own("meta")
    }

    /// One of the watcher's own keys, all of which share a Cluster slot.
    pub fn own(&self, name: &str) -> String {
        format!("{}watcher:{{{}}}:{name}", self.prefix, self.subgraph)
    }

    /// What tells this log's cursors from another's.
    pub fn tag(&self) -> LogTag {
        let digest = Sha256::digest(self.log());
        LogTag(u32::from_be_bytes([0, digest[0], digest[1], digest[2]]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_follow_the_contract() {
        let keys = Keyspace::new("app:", "orders").unwrap();
        let key = SubscriptionKey::of("abc");
        assert_eq!(keys.record(key), "app:sub:ba7816bf8f01cfea414140de5dae2223");
        assert_eq!(keys.log(), "app:watcher:{orders}:log");
        assert_eq!(key.to_string().parse(), Ok(key));
    }

    #[test]
    fn names_cannot_escape_the_hash_tag() {
        assert!(Keyspace::new("", "a}:b").is_err());
        assert!(Keyspace::new("", "").is_err());
        assert!(Keyspace::new("{}", "orders").is_err());
    }
}
