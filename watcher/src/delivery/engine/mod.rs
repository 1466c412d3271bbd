//! The delivery logic of one subgraph on one watcher, with no sockets and no clock.
//!
//! `handle_*` takes input, `poll_*` gives output, and `now` is a parameter. Work per call is capped
//! wherever input could make it long. Each file adds one concern to [`Engine`].

mod admission;
mod answer;
mod backlog;
mod burial;
mod catch_up;
mod checkpoint;
#[cfg(feature = "postgres")]
mod detour;
mod dispatch;
mod identity;
mod initial;
mod lifecycle;
mod moment;
mod ownership;
mod pod;
mod report;
mod request;
mod schedule;
#[cfg(test)]
mod simulation;
mod subscription;
mod traced;
mod upkeep;
mod wire;

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use foldhash::{HashMap, HashSet};
use slotmap::SlotMap;
use watcher_proto::{AllowList, LogTag, Position};

pub use admission::Arrival;
pub use answer::Answer;
pub use catch_up::PageRequest;
pub use initial::Search;
pub use moment::Moment;
pub use pod::Origin;
pub use report::Announcement;
pub use request::{Request, Ticket};

use self::{
    backlog::Meter, catch_up::CatchUp, dispatch::Reader, ownership::Shard, pod::Pod,
    subscription::Subscription, upkeep::Upkeep,
};
use crate::{
    config::DeliverySettings,
    schema::Schema,
    store::{Epochs, ShardId},
    telemetry::{Metrics, Throttle},
};

slotmap::new_key_type! {
    pub struct SubId;
    pub struct PodId;
}

/// What stays the same for an engine's life.
pub struct Rules {
    pub subgraph: String,
    pub log: LogTag,
    pub settings: DeliverySettings,
    /// The sources that can give again what Redis forgot.
    pub replayable: HashSet<String>,
}

/// Tells the driver that there is something to poll for.
#[derive(Debug)]
pub enum Signal {
    PodAdded(PodId, Arc<Origin>),
    PodReady(PodId),
    PodRemoved(PodId),
    /// A deadline now comes before the one that [`Engine::handle_timeout`] returned.
    Timer,
    Adoption,
    CatchUp,
    Search,
    DeadLetter,
    Announcement,
}

pub struct Engine {
    rules: Rules,
    allowed: AllowList,
    /// The least time between deliveries to a router that cannot push back.
    pace: Duration,
    schema: Arc<Schema>,
    metrics: Arc<Metrics>,
    rng: fastrand::Rng,
    refusal_log: Throttle,
    signals: VecDeque<Signal>,

    subscriptions: SlotMap<SubId, Subscription>,
    /// Those that have yet to be bound to a new schema.
    stale: Vec<SubId>,
    pods: SlotMap<PodId, Pod>,
    pod_ids: HashMap<Arc<Origin>, PodId>,
    queued: Meter,
    burials: VecDeque<burial::Burial>,
    announcements: VecDeque<Announcement>,
    upkeep: Upkeep,

    deadlines: BTreeSet<(Moment, SubId)>,
    timer_at: Moment,
    review_at: Moment,
    /// Redis's clock in Unix milliseconds, and when it showed that.
    wall_clock: (u64, Moment),

    epochs: Epochs,
    shards: Vec<Option<Shard>>,
    lease_until: Moment,
    live: Reader,
    /// The tail has looked for registrations up to here.
    registrations_seen: Position,
    /// The furthest checkpoint that another watcher has handed over.
    inherited: Position,
    catch_up: CatchUp,
    /// Those that wait for their first value.
    seekers: VecDeque<SubId>,
    checkpoints: checkpoint::Rounds,
}

impl Engine {
    pub fn new(rules: Rules, schema: Arc<Schema>, metrics: Arc<Metrics>, seed: u64) -> Self {
        let pace = Duration::from_secs(1).checked_div(rules.settings.max_rate);
        Self {
            allowed: rules.settings.allow_list(),
            pace: pace.unwrap_or_default(),
            rules,
            schema,
            metrics,
            rng: fastrand::Rng::with_seed(seed),
            refusal_log: Throttle::default(),
            signals: VecDeque::new(),
            subscriptions: SlotMap::default(),
            stale: Vec::new(),
            pods: SlotMap::default(),
            pod_ids: HashMap::default(),
            queued: Meter::default(),
            burials: VecDeque::new(),
            announcements: VecDeque::new(),
            upkeep: Upkeep::default(),
            deadlines: BTreeSet::new(),
            timer_at: Moment::NEVER,
            review_at: Moment::default(),
            wall_clock: Default::default(),
            epochs: Epochs::default(),
            shards: ShardId::all().map(|_| None).collect(),
            lease_until: Moment::default(),
            live: Reader::default(),
            registrations_seen: Position::default(),
            inherited: Position::default(),
            catch_up: CatchUp::default(),
            seekers: VecDeque::new(),
            checkpoints: Default::default(),
        }
    }

    pub fn poll_signal(&mut self) -> Option<Signal> {
        self.signals.pop_front()
    }

    pub fn is_full(&self) -> bool {
        self.subscriptions.len() >= self.rules.settings.max_subscriptions
    }

    /// Past its lease a watcher sends only heartbeats: another may be delivering by now.
    pub fn holds_lease(&self, now: Moment) -> bool {
        now < self.lease_until
    }

    fn unix_ms(&self, now: Moment) -> u64 {
        let (unix_ms, at) = self.wall_clock;
        unix_ms + now.since(at).as_millis() as u64
    }
}
