//! The engine behind its lock, and what its tasks have in common.

use std::{
    sync::{Arc, LazyLock, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use slotmap::SecondaryMap;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span, warn};

use super::{DeliveryParts, LifecycleTopic, pod};
use crate::{
    config::{ArchiveSettings, LogLimits, Settings},
    delivery::engine::{Engine, Moment, PodId, Signal},
    schema::Schema,
    shard,
    source::dead_letter::DeadLetters,
    store::{Standing, Store, StoreError},
    telemetry::{Condition, Metrics, Throttle},
};

/// How long Redis has for a read or write that may be large.
pub const BULK_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Shared {
    pub member: String,
    pub store: Store,
    pub dead_letters: Arc<DeadLetters>,
    pub lifecycle: Option<LifecycleTopic>,
    pub metrics: Arc<Metrics>,
    pub redis: Condition,
    pub standing: watch::Sender<Standing>,
    pub schema: watch::Sender<Arc<Schema>>,
    pub limits: LogLimits,
    pub archive: ArchiveSettings,
    pub callback_timeout: Duration,
    pub drain_timeout: Duration,
    pub is_tracing: bool,
    pub wakers: Wakers,
    state: Mutex<State>,
    started: Instant,
    span: Span,
    this: Weak<Self>,
}

#[derive(Default)]
pub struct Wakers {
    pub timer: Notify,
    pub adoption: Notify,
    pub catch_up: Notify,
    pub search: Notify,
    pub dead_letters: Notify,
    pub announcements: Notify,
    pub leases: Notify,
}

struct State {
    engine: Engine,
    pods: SecondaryMap<PodId, (Arc<Notify>, AbortOnDropHandle<()>)>,
}

impl Shared {
    pub fn new(engine: Engine, settings: &Settings, parts: DeliveryParts) -> Arc<Self> {
        let pods = SecondaryMap::new();
        Arc::new_cyclic(|this| Self {
            member: shard::member_name(),
            store: parts.store,
            dead_letters: parts.dead_letters,
            lifecycle: parts.lifecycle,
            metrics: parts.metrics,
            redis: parts.redis,
            standing: parts.standing,
            schema: watch::Sender::new(parts.schema),
            limits: settings.log,
            archive: settings.archive.clone(),
            callback_timeout: settings.delivery.callback_timeout,
            drain_timeout: settings.drain_timeout,
            is_tracing: settings.otlp_endpoint.is_some(),
            wakers: Wakers::default(),
            state: Mutex::new(State { engine, pods }),
            started: Instant::now(),
            span: Span::current(),
            this: this.clone(),
        })
    }

    /// Calls the engine, then wakes the tasks that it has work for.
    pub fn with<T>(&self, call: impl FnOnce(&mut Engine, Moment) -> T) -> T {
        let State { engine, pods } = &mut *self.state.lock();
        let result = call(engine, Moment::default() + self.started.elapsed());
        while let Some(signal) = engine.poll_signal() {
            match signal {
                Signal::PodAdded(id, origin) => {
                    let (shared, ready) = (self.this.upgrade(), Arc::new(Notify::new()));
                    if let Some(shared) = shared {
                        let serve = pod::serve(shared, id, origin, ready.clone());
                        let task = tokio::spawn(serve.instrument(self.span.clone()));
                        pods.insert(id, (ready, AbortOnDropHandle::new(task)));
                    }
                }
                Signal::PodReady(id) => pods.get(id).iter().for_each(|pod| pod.0.notify_one()),
                Signal::PodRemoved(id) => drop(pods.remove(id)),
                Signal::Timer => self.wakers.timer.notify_one(),
                Signal::Adoption => self.wakers.adoption.notify_one(),
                Signal::CatchUp => self.wakers.catch_up.notify_one(),
                Signal::Search => self.wakers.search.notify_one(),
                Signal::Announcement => self.wakers.announcements.notify_one(),
                Signal::DeadLetter => self.wakers.dead_letters.notify_one(),
            }
        }
        result
    }

    /// Feeds `inputs` to the engine, and lets other tasks run whenever the work that `handle`
    /// reports adds up, so that a large fan-out cannot hold heartbeats back.
    pub async fn feed<T>(
        &self,
        inputs: impl IntoIterator<Item = T>,
        mut handle: impl FnMut(&mut Engine, T, Moment) -> usize,
    ) {
        const WORK_PER_TURN: usize = 2048;
        let mut inputs = inputs.into_iter();
        loop {
            let mut work = 0;
            self.with(|engine, now| {
                while work < WORK_PER_TURN
                    && let Some(input) = inputs.next()
                {
                    work += handle(engine, input, now);
                }
            });
            if work < WORK_PER_TURN {
                return;
            }
            tokio::task::yield_now().await;
        }
    }
}

/// Tries until it works. A new epoch ends the caller, and with it the trying.
pub async fn retry<T, F>(what: &str, mut attempt: impl FnMut() -> F) -> T
where
    F: Future<Output = Result<T, StoreError>>,
{
    static REMINDER: LazyLock<Throttle> = LazyLock::new(Throttle::default);
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(StoreError::NewEpoch) => {}
            Err(error) if REMINDER.allows() => warn!("cannot {what}: {error}; retrying"),
            Err(_) => {}
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
