//! Moves stored events to the broker: at least once, and in order.
//!
//! An event leaves the outbox only after the broker has it. Replicas take turns, so if one dies,
//! another publishes what it stored.

use std::{convert::Infallible, sync::LazyLock, time::Duration};

use anyhow::Result;
use example_broker::Publisher;
use redis::Script;
use tokio::{sync::Notify, time::timeout};
use ulid::Ulid;
use watcher_subgraph::Redis;

/// With this many events waiting, further changes are refused.
pub(crate) const MAX_BACKLOG: usize = 100_000;
/// How long a dead replica holds up the others.
const TURN_MS: u64 = 3000;
const POLL_INTERVAL: Duration = Duration::from_millis(500);

static NEXT_EVENT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("next_event.lua")));

pub(crate) struct Outbox {
    pub stream: String,
    turn: String,
    redis: Redis,
    filled: Notify,
}

impl Outbox {
    pub fn new(redis: Redis, root: &str) -> Self {
        Self {
            stream: format!("{root}outbox"),
            turn: format!("{root}outbox-turn"),
            redis,
            filled: Notify::new(),
        }
    }

    /// Has this replica's relay look now.
    pub fn wake(&self) {
        self.filled.notify_one();
    }

    pub async fn relay(&self, publisher: &Publisher) -> Infallible {
        let relay = Ulid::generate().to_string();
        loop {
            if let Err(error) = self.drain(publisher, &relay).await {
                tracing::warn!("cannot publish stored events, will retry: {error:#}");
            }
            let _ = timeout(POLL_INTERVAL, self.filled.notified()).await;
        }
    }

    async fn drain(&self, publisher: &Publisher, relay: &str) -> Result<()> {
        let mut published = None;
        loop {
            let next: Option<(String, String, String, Vec<u8>)> = NEXT_EVENT
                .key(&[&self.stream, &self.turn])
                .arg((relay, TURN_MS))
                .arg(&published)
                .invoke_async(&mut self.redis.clone())
                .await?;
            let Some((id, topic, key, event)) = next else {
                return Ok(());
            };
            publisher.publish(&topic, &key, &event).await?;
            published = Some(id);
        }
    }
}
