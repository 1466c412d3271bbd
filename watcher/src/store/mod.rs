//! Every Redis key and script of one subgraph. `docs/ARCHITECTURE.md` lists the keys.
//!
//! All keys but the records share one Cluster slot, so each script is atomic. Every script names
//! the epoch that its caller knows and refuses to run in another, so nothing that was decided
//! before Redis forgot writes takes effect after.

#[cfg(feature = "postgres")]
pub mod archive;
mod checkpoint;
mod epochs;
mod event;
mod item;
mod latest;
mod lease;
mod log;
mod operator;
mod own_appends;
mod read_size;
mod record;
mod retry;
mod schemas;
mod shard_id;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use redis::{FromRedisValue, RedisError, Script, ScriptInvocation};
use watcher_proto::Keyspace;
use watcher_redis::Redis;

pub use checkpoint::{Checkpoint, Listing, Place, ShardMarks};
pub use epochs::{Epochs, Located};
pub use event::{EventFields, EventFrames, LoggedEvent};
pub use item::{Command, ItemKind, LogItem, Registration};
pub use latest::{Filling, SlotMark, picture_slot};
pub use lease::{Bid, LEASE, Lease, LeaseReply, LeaseStatus};
pub use log::{NewEntry, OffsetMove, Page};
pub use operator::{Overview, subgraphs};
pub use record::{RecordChange, RecordState, StoredRecord};
pub use retry::{BULK_TIMEOUT, retry};
pub use schemas::{SchemaText, SchemaWrite, StoredSchemas};
pub use shard_id::{ShardId, ShardSet};

/// Why the store did not do as asked.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Redis(RedisError),
    #[error("Redis has a new primary or was emptied")]
    NewEpoch,
    #[error("another watcher has already logged these events")]
    Overtaken,
    #[error("the event log is full (--log-max-bytes) of events that a shard has yet to read")]
    LogFull,
    #[error("{0}")]
    Registry(String),
    #[error("Redis holds a {0} that this watcher cannot read")]
    Unreadable(&'static str),
}

impl StoreError {
    /// Whether ingest should wait, and offer the same batch again.
    pub fn is_pause(&self) -> bool {
        matches!(self, Self::LogFull | Self::Registry(_))
    }
}

impl From<RedisError> for StoreError {
    fn from(error: RedisError) -> Self {
        match error.code() {
            Some("EPOCH") => Self::NewEpoch,
            Some("OVERTAKEN") => Self::Overtaken,
            Some("FULL") => Self::LogFull,
            Some("FORMAT") => Self::Unreadable("log of a newer format"),
            _ => Self::Redis(error),
        }
    }
}

/// One subgraph's state in Redis.
#[derive(Clone)]
pub struct Store {
    redis: Redis,
    keys: Arc<Keyspace>,
    /// The count of lease renewals that Redis last gave. A lower one means that it forgot writes.
    round: Arc<AtomicU64>,
    read_size: Arc<read_size::ReadSize>,
    own_appends: Arc<own_appends::OwnAppends>,
}

impl Store {
    pub fn new(redis: Redis, keys: Keyspace) -> Self {
        Self {
            redis,
            keys: Arc::new(keys),
            round: Arc::default(),
            own_appends: Arc::default(),
            read_size: Arc::default(),
        }
    }

    /// The same store on a connection of its own, so that slow reads hold nothing else up.
    pub fn dedicated(&self, timeout: Duration) -> Self {
        Self {
            redis: self.redis.dedicated(timeout),
            keys: self.keys.clone(),
            round: self.round.clone(),
            own_appends: self.own_appends.clone(),
            read_size: Arc::default(),
        }
    }

    pub fn keys(&self) -> &Keyspace {
        &self.keys
    }

    /// Redis's `maxmemory-policy`, if it will say. Anything but `noeviction` lets it drop keys
    /// unannounced.
    pub async fn eviction_policy(&self) -> Result<Option<String>, StoreError> {
        let key = self.keys.meta();
        Ok(self.redis.info(&key, "memory", "maxmemory_policy").await?)
    }

    /// Starts a call with the keys and arguments that `prelude.lua` expects.
    fn call<'a>(&self, script: &'a Script, epoch: u64) -> ScriptInvocation<'a> {
        let mut call = script.prepare_invoke();
        for key in ["log", "meta", "epochs", "offsets", "members", "leases"] {
            call.key(self.keys.own(key));
        }
        call.key(self.keys.own("checkpoints"));
        call.arg((epoch, self.round.load(Relaxed), self.keys.tag().to_string()));
        call
    }

    async fn invoke<T: FromRedisValue>(
        &self,
        call: &ScriptInvocation<'_>,
    ) -> Result<T, StoreError> {
        Ok(call.invoke_async(&mut self.redis.clone()).await?)
    }

    async fn query<T: FromRedisValue>(&self, command: &redis::Cmd) -> Result<T, StoreError> {
        Ok(command.query_async(&mut self.redis.clone()).await?)
    }
}

/// A script with the shared prelude. `flags` are Redis's script flags.
fn script(flags: &str, body: &str) -> Script {
    let prelude = include_str!("scripts/prelude.lua");
    Script::new(&format!("#!lua {flags}\n{prelude}\n{body}"))
}
