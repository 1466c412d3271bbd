//! The tasks that give the engine its input and carry out its output.
//!
//! The timer, the pods and the dead letters need no Redis, which is why heartbeats go on without
//! it. The tasks that read and write the log belong to one epoch, and start afresh with the next.

mod adoption;
mod announcements;
#[cfg(feature = "postgres")]
mod archive;
mod bookkeeping;
mod connection;
mod latest;
mod leases;
mod log;
mod pod;
mod probe;
mod reply;
mod shared;

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, future::join, stream::FuturesUnordered};
use tokio::{sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use announcements::LifecycleTopic;
pub use probe::probe;

use self::shared::{Shared, retry};
use super::engine::{Engine, Rules};
use crate::{
    config::{Settings, SourceUrl},
    schema::Schema,
    source::dead_letter::DeadLetters,
    store::{Standing, Store},
    telemetry::{Condition, Metrics},
};

const DEAD_LETTERS_AT_ONCE: usize = 256;

/// What delivery for one subgraph is built from.
pub struct DeliveryParts {
    pub store: Store,
    pub schema: Arc<Schema>,
    pub dead_letters: Arc<DeadLetters>,
    pub lifecycle: Option<LifecycleTopic>,
    pub metrics: Arc<Metrics>,
    /// Holds while Redis answers.
    pub redis: Condition,
    pub standing: watch::Sender<Standing>,
}

/// One subgraph's delivery on this watcher.
#[derive(Clone)]
pub struct Delivery {
    shared: Arc<Shared>,
}

impl Delivery {
    pub fn new(settings: &Settings, parts: DeliveryParts) -> Self {
        let sources = settings.infrastructure.sources.iter();
        let replayable = sources.filter(|source| matches!(source.url, SourceUrl::Kafka(_)));
        let rules = Rules {
            subgraph: parts.store.keys().subgraph().to_owned(),
            log: parts.store.keys().tag(),
            settings: settings.delivery.clone(),
            replayable: replayable.map(|source| source.name.clone()).collect(),
        };
        let (schema, metrics) = (parts.schema.clone(), parts.metrics.clone());
        let engine = Engine::new(rules, schema, metrics, fastrand::u64(..));
        Self {
            shared: Shared::new(engine, settings, parts),
        }
    }

    /// Delivers until `stop`, then hands every shard over. Returns whether that was done in time.
    pub async fn run(&self, stop: CancellationToken) -> bool {
        let mut tasks = JoinSet::new();
        tasks.spawn(keep_time(self.shared.clone()).in_current_span());
        tasks.spawn(bury(self.shared.clone()).in_current_span());
        let handed_over = CancellationToken::new();
        let announce = announcements::announce(self.shared.clone(), handed_over.clone());
        let serve = async {
            leases::hold(&self.shared, &stop).await;
            handed_over.cancel();
        };
        let out_of_time = async {
            stop.cancelled().await;
            tokio::time::sleep(self.shared.drain_timeout).await;
        };
        tokio::select! {
            _ = join(serve, announce) => true,
            () = out_of_time => handed_over.is_cancelled(),
        }
    }

    pub fn set_schema(&self, schema: Arc<Schema>) {
        self.shared.schema.send_replace(schema.clone());
        self.shared.with(|engine, _| engine.handle_schema(schema));
    }

    pub fn schema(&self) -> Arc<Schema> {
        self.shared.schema.borrow().clone()
    }

    pub fn is_full(&self) -> bool {
        self.shared.with(|engine, _| engine.is_full())
    }
}

async fn keep_time(shared: Arc<Shared>) {
    loop {
        let wait = shared.with(|engine, now| engine.handle_timeout(now).since(now));
        if wait == Duration::ZERO {
            tokio::task::yield_now().await;
        } else {
            let _ = tokio::time::timeout(wait, shared.wakers.timer.notified()).await;
        }
    }
}

async fn bury(shared: Arc<Shared>) {
    let shared = &*shared;
    let mut storing = FuturesUnordered::new();
    loop {
        while storing.len() < DEAD_LETTERS_AT_ONCE
            && let Some((burial, letter)) = shared.with(Engine::poll_dead_letter)
        {
            storing.push(async move {
                retry("store a dead letter", || shared.dead_letters.store(&letter)).await;
                shared.with(|engine, now| engine.handle_buried(burial, now));
            });
        }
        tokio::select! {
            Some(()) = storing.next() => {}
            () = shared.wakers.dead_letters.notified() => {}
        }
    }
}
