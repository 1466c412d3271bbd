//! The active subscriptions.
//!
//! A [`Registration`] faces a subgraph and takes its callbacks. A [`ClientStream`] faces one
//! client. Equal subscriptions are streams of one registration, which leaves the registry with
//! the last of them. Every stream gets a gapless run of the events that were accepted since it
//! joined, and then an [`Ending`].
//!
//! Locks are taken in this order: the registry's, a registration's, its queue's or a mailbox's.

mod description;
mod event;
mod flush;
mod last_cursor;
mod mailbox;
mod queue;
mod registration;

use std::{
    collections::hash_map::Entry,
    convert::Infallible,
    future::{pending, poll_fn},
    sync::Arc,
    time::SystemTime,
};

use foldhash::HashMap;
use parking_lot::RwLock;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use ulid::Ulid;
use watcher_proto::batch::Description;

pub use self::{
    event::{Ending, Event},
    flush::Flush,
    mailbox::{Delivery, Mailbox, Outlet},
    queue::JoinQueue,
    registration::{Buffers, Published, Registration, Sharing},
};
use crate::{
    metrics::{Counted, Metrics},
    operation::{Fingerprint, SubscriptionPlan},
    refusal::{Code, Refusal},
};

#[derive(Default)]
struct Tables {
    by_id: HashMap<Ulid, Arc<Registration>>,
    /// By [`Sharing::own`].
    own: HashMap<Fingerprint, Arc<Registration>>,
    /// By [`Sharing::public`]: the last that was called public, or else the first of its kind.
    public: HashMap<Fingerprint, Arc<Registration>>,
}

pub struct Registry {
    tables: RwLock<Tables>,
    buffers: Buffers,
    metrics: Arc<Metrics>,
}

/// One client's place in a registration. Dropping it is how the client leaves.
pub struct ClientStream {
    id: Ulid,
    mailbox: Arc<Mailbox>,
    registration: Arc<Registration>,
    registry: Arc<Registry>,
    /// The cursor of the last event before it joined.
    joined_after: Option<Arc<str>>,
    _expiry: Option<AbortOnDropHandle<()>>,
    _counted: Counted,
}

pub enum Joined {
    /// The registration is new, and the caller must take it to the subgraph.
    First(ClientStream),
    Later(ClientStream),
}

impl Registry {
    pub fn new(buffers: Buffers, metrics: Arc<Metrics>) -> Self {
        Self {
            tables: RwLock::default(),
            buffers,
            metrics,
        }
    }

    /// Opens a stream, which ends at `expires_at`. Without `sharing`, it gets a registration that
    /// nobody else can join.
    pub async fn join(
        self: &Arc<Self>,
        plan: &SubscriptionPlan,
        sharing: Option<Sharing>,
        expires_at: Option<SystemTime>,
    ) -> Result<Joined, Refusal> {
        let (id, mailbox) = (Ulid::generate(), Arc::new(Mailbox::default()));
        let stream = |registration, joined_after| ClientStream {
            id,
            mailbox: mailbox.clone(),
            registration,
            registry: self.clone(),
            joined_after,
            _expiry: expires_at.map(|time| expire(mailbox.clone(), time)),
            _counted: Counted::new(&self.metrics.client_streams),
        };
        let fresh = Registration::new(plan, sharing, id, mailbox.clone()).map_err(|error| {
            Code::INTERNAL.refuse(format_args!("no randomness for a verifier: {error}"))
        })?;

        let mut may_wait = true;
        loop {
            let undecided = {
                let mut tables = self.tables.write();
                let own = sharing.and_then(|it| tables.own.get(&it.own));
                let other = sharing.and_then(|it| tables.public.get(&it.public?));
                // Once only, or callers who are all refused would take turns.
                let undecided = other.filter(|it| may_wait && it.described.is_expected());
                for equal in own
                    .into_iter()
                    .chain(other.filter(|it| it.described.is_public()))
                {
                    // Read first: an earlier cursor could repeat an event, but never skip one.
                    let last_cursor = equal.last_cursor();
                    if equal.admit(id, &mailbox, self.buffers) {
                        self.metrics.shared_subscriptions.increment(1);
                        return Ok(Joined::Later(stream(equal.clone(), last_cursor)));
                    }
                }
                let Some(undecided) = undecided.cloned() else {
                    self.metrics.subgraph_subscriptions.increment(1);
                    return Ok(Joined::First(stream(tables.insert(fresh), None)));
                };
                undecided
            };
            undecided.await_description().await;
            may_wait = false;
        }
    }

    /// Takes the emitter's description, if `registration` has none yet.
    pub fn describe(
        &self,
        registration: &Arc<Registration>,
        read: impl FnOnce() -> Option<Description>,
    ) {
        let is_public = registration.described.set(read) && registration.described.is_public();
        let public = registration.sharing.and_then(|sharing| sharing.public);
        if let Some(fingerprint) = public.filter(|_| is_public) {
            let mut tables = self.tables.write();
            if tables.by_id.contains_key(&registration.id) {
                tables.public.insert(fingerprint, registration.clone());
            }
        }
    }

    pub fn find(&self, id: &str) -> Option<Arc<Registration>> {
        let id = Ulid::from_string(id).ok()?;
        self.tables.read().by_id.get(&id).cloned()
    }

    pub fn registrations(&self) -> Vec<Arc<Registration>> {
        self.tables.read().by_id.values().cloned().collect()
    }

    pub fn publish(
        &self,
        registration: &Registration,
        event: &Event,
        flush: &mut Flush<'_>,
    ) -> Published {
        registration.publish(event, self.buffers, flush)
    }

    /// Hands the clients events from the registration's queue, each once one of them has room.
    pub async fn publish_joined(&self, registration: &Registration, events: &[Event]) {
        // A flush does not report the room that it makes, so what it takes must not fill a buffer.
        let mut flush = (self.buffers.full > mailbox::LENT_BYTES)
            .then(|| Flush::new(&self.metrics.client_events));
        for event in events {
            while let Published::Full = registration.fan_out(event, self.buffers, flush.as_mut())
                && let Some(queue) = &registration.queue
            {
                queue.changed.notified().await;
            }
        }
    }

    /// Ends every stream of `registration`, behind the events that it has accepted.
    pub fn end(&self, registration: &Registration, ending: &Ending) {
        registration.end(ending);
        self.remove(registration);
    }

    fn remove(&self, registration: &Registration) {
        registration.described.close();
        if self.tables.write().remove(registration) {
            self.metrics.subgraph_subscriptions.decrement(1);
        }
    }
}

impl Tables {
    fn insert(&mut self, registration: Registration) -> Arc<Registration> {
        let registration = Arc::new(registration);
        self.by_id.insert(registration.id, registration.clone());
        if let Some(Sharing { own, public }) = registration.sharing {
            self.own.insert(own, registration.clone());
            if let Some(public) = public {
                self.public.entry(public).or_insert(registration.clone());
            }
        }
        registration
    }

    /// Returns whether it was there.
    fn remove(&mut self, registration: &Registration) -> bool {
        let own = registration.sharing.map(|sharing| sharing.own);
        let public = registration.sharing.and_then(|sharing| sharing.public);
        for (table, fingerprint) in [(&mut self.own, own), (&mut self.public, public)] {
            // A successor may have the fingerprint by now.
            if let Some(Entry::Occupied(entry)) = fingerprint.map(|it| table.entry(it))
                && entry.get().id == registration.id
            {
                entry.remove();
            }
        }
        self.by_id.remove(&registration.id).is_some()
    }
}

/// On a task of its own, so that no event is added after `time` while the client is not reading.
fn expire(mailbox: Arc<Mailbox>, time: SystemTime) -> AbortOnDropHandle<()> {
    let left = time.duration_since(SystemTime::now()).unwrap_or_default();
    AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::time::sleep(left).await;
        mailbox.end(&Ending::expired());
    }))
}

impl ClientStream {
    pub fn registration(&self) -> &Arc<Registration> {
        &self.registration
    }

    /// The cursor after which its events begin, if that is known before the first of them.
    pub async fn start(&self) -> Option<&str> {
        match &self.joined_after {
            Some(cursor) => Some(cursor),
            None => self.registration.described.start().await,
        }
    }

    /// Once `shutdown` is cancelled, ends the stream behind the events that wait. Never returns.
    pub async fn end_at(&self, shutdown: &CancellationToken) -> Infallible {
        shutdown.cancelled().await;
        self.mailbox.end(&Ending::shutting_down());
        pending().await
    }

    /// Waits for events or for the end. Dropping the future loses nothing.
    ///
    /// Until it is done or dropped, events may be written straight to `outlet`.
    pub async fn next(&self, outlet: Option<&Arc<dyn Outlet>>) -> Delivery {
        let _recall = Recall(&self.mailbox);
        let delivery = poll_fn(|context| self.mailbox.poll_take(context, outlet)).await;
        if let Delivery::Events(events) = &delivery {
            self.registry
                .metrics
                .client_events
                .increment(events.len() as u64);
            if let Some(queue) = &self.registration.queue {
                queue.changed.notify_one();
            }
        }
        delivery
    }
}

struct Recall<'a>(&'a Mailbox);

impl Drop for Recall<'_> {
    fn drop(&mut self) {
        self.0.recall();
    }
}

impl Drop for ClientStream {
    fn drop(&mut self) {
        if self.registration.leave(self.id) {
            self.registry.remove(&self.registration);
            self.registration.deserted.cancel();
        }
        let reason = self.mailbox.end_reason().unwrap_or("client_left");
        self.registry.metrics.stream_ended(reason);
        tracing::debug!(stream = %self.id, subscription = %self.registration.id, reason, "ended");
    }
}
