//! A router pod: its queues, its breaker, and whether it takes batches.
//!
//! Pods share nothing, so one that hangs holds up only its own subscriptions.

use std::{collections::VecDeque, fmt, sync::Arc, time::Duration};

use tracing::{info, warn};
use url::{Host, Url};

use super::{Engine, Moment, PodId, Signal, SubId, identity::Identity};

const FIRST_PROBE_WAIT: Duration = Duration::from_millis(50);
const LONGEST_PROBE_WAIT: Duration = Duration::from_millis(500);

/// Where a router pod listens.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub tls: bool,
    /// A name, or an address without brackets.
    pub host: String,
    pub port: u16,
    /// What goes into the `Host` header.
    pub authority: String,
}

impl Origin {
    pub fn of(url: &Url) -> Self {
        Self {
            tls: url.scheme() == "https",
            host: match url.host() {
                Some(Host::Ipv6(address)) => address.to_string(),
                _ => url.host_str().unwrap_or_default().to_owned(),
            },
            port: url.port_or_known_default().unwrap_or_default(),
            authority: url[url::Position::BeforeHost..url::Position::AfterPort].to_owned(),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls { "https" } else { "http" };
        write!(f, "{scheme}://{}", self.authority)
    }
}

/// A subscription is in each queue at most once. One that has ended is skipped when its turn comes.
pub struct Pod {
    pub origin: Arc<Origin>,
    pub checks: VecDeque<SubId>,
    /// The checks of subscriptions whose last one failed. They must not crowd the others out.
    pub rechecks: VecDeque<SubId>,
    pub posts: VecDeque<SubId>,
    pub requests_in_flight: usize,
    pub batches_in_flight: usize,
    /// The folder of the callback URL that announced the batch extension.
    pub batch_folder: Option<Box<str>>,
    /// Set while its driver is sure to poll again.
    pub is_awake: bool,
    breaker: Option<Breaker>,
    subscriptions: usize,
}

/// While it is open the pod gets nothing but a check now and then.
struct Breaker {
    probe_at: Moment,
    wait: Duration,
    /// A single failing subscription opens it too, briefly. That is not worth a line in the log.
    is_reported: bool,
}

impl Pod {
    pub fn has_work(&self) -> bool {
        !(self.checks.is_empty() && self.rechecks.is_empty() && self.posts.is_empty())
    }

    pub fn wake(&mut self, id: PodId, signals: &mut VecDeque<Signal>) {
        if !std::mem::replace(&mut self.is_awake, true) {
            signals.push_back(Signal::PodReady(id));
        }
    }

    pub fn takes_batches(&self, identity: &Identity) -> bool {
        let folder = self.batch_folder.as_deref();
        folder.is_some_and(|folder| folder == identity.folder())
    }

    /// A router with the extension pushes back, so it needs no pacing.
    pub fn pace(&self, identity: &Identity, usual: Duration) -> Duration {
        if usual.is_zero() || self.takes_batches(identity) {
            Duration::ZERO
        } else {
            usual
        }
    }

    pub fn is_down(&self) -> bool {
        self.breaker.is_some()
    }

    pub fn may_probe(&self, now: Moment) -> bool {
        self.breaker.as_ref().is_some_and(|b| now >= b.probe_at)
    }

    pub fn handle_probe_sent(&mut self, now: Moment) {
        if let Some(breaker) = &mut self.breaker {
            breaker.probe_at = now + breaker.wait;
            breaker.wait = (breaker.wait * 2).min(LONGEST_PROBE_WAIT);
        }
    }

    /// Takes note of a failed check. Only a subscription's first opens the breaker, so one that
    /// keeps failing does not hold up the rest. Returns whether it opened.
    pub fn handle_down(&mut self, is_first: bool, cause: &str, now: Moment) -> bool {
        match &mut self.breaker {
            Some(breaker) if breaker.wait > FIRST_PROBE_WAIT && !breaker.is_reported => {
                breaker.is_reported = true;
                warn!(router = %self.origin, "router is down ({cause}); holding its events");
                false
            }
            None if is_first => {
                self.breaker = Some(Breaker {
                    probe_at: now,
                    wait: FIRST_PROBE_WAIT,
                    is_reported: false,
                });
                true
            }
            _ => false,
        }
    }

    pub fn handle_up(&mut self) {
        if self.breaker.take().is_some_and(|b| b.is_reported) {
            info!(router = %self.origin, "router is back");
        }
    }
}

impl Engine {
    /// Counts a subscription in. Also returns whether the pod is new.
    pub(super) fn join_pod(&mut self, origin: Origin) -> (PodId, bool) {
        if let Some(&id) = self.pod_ids.get(&origin) {
            self.pods[id].subscriptions += 1;
            return (id, false);
        }
        let origin = Arc::new(origin);
        let id = self.pods.insert(Pod {
            origin: origin.clone(),
            checks: VecDeque::new(),
            rechecks: VecDeque::new(),
            posts: VecDeque::new(),
            requests_in_flight: 0,
            batches_in_flight: 0,
            batch_folder: None,
            is_awake: false,
            breaker: None,
            subscriptions: 1,
        });
        self.pod_ids.insert(origin.clone(), id);
        self.signals.push_back(Signal::PodAdded(id, origin));
        (id, true)
    }

    pub(super) fn leave_pod(&mut self, id: PodId) {
        self.pods[id].subscriptions -= 1;
        if self.pods[id].subscriptions == 0
            && let Some(pod) = self.pods.remove(id)
        {
            self.pod_ids.remove(&pod.origin);
            self.signals.push_back(Signal::PodRemoved(id));
        }
    }
}
