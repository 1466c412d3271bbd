//! The events that wait for one client.
//!
//! Waking a client's task costs a third as much as the write that it then makes. So a task with
//! nothing to write may lend its [`Outlet`] to the mailbox, and a [`Flush`] writes in its place.
//! The mailbox's lock orders the two: the task writes only once it has the outlet back.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use parking_lot::{Mutex, MutexGuard};

use super::{Ending, Event, Flush};

/// How much a client takes out at once, which is about what one write should carry.
const TAKE_BYTES: usize = 64 * 1024;
/// With more than this waiting, the client's own task writes, and starts at once.
pub(super) const LENT_BYTES: usize = 16 * 1024;

/// A client's connection, to which any task can write without waiting.
pub trait Outlet: Send + Sync {
    /// Takes all of `events`, and returns whether they went out whole. If not, it keeps the rest
    /// for the client's task. `scratch` is an empty buffer that it may use.
    fn write_now(&self, events: &[Event], scratch: &mut String) -> bool;
}

pub enum Delivery {
    /// It is empty if all that is left to do is the rest of a write to the [`Outlet`].
    Events(VecDeque<Event>),
    End(Ending),
}

#[derive(Default)]
pub struct Mailbox(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    events: VecDeque<Event>,
    bytes: usize,
    /// Events still to come that were accepted before the client arrived.
    to_skip: usize,
    ending: Option<Ending>,
    reader: Option<Waker>,
    lent: Option<Arc<dyn Outlet>>,
    /// The outlet holds the rest of a write, and the reader has not been told.
    unfinished: bool,
}

impl Mailbox {
    /// Whether it still takes events, and holds less than `capacity`.
    pub(super) fn has_room(&self, capacity: usize) -> bool {
        let contents = self.0.lock();
        contents.ending.is_none() && contents.bytes < capacity
    }

    pub(super) fn skip(&self, events: usize) {
        self.0.lock().to_skip = events;
    }

    /// Adds `event`, or ends the stream as lagged if `limit` is reached. Returns whether the
    /// stream goes on. With a `flush`, the event may be left for that to write.
    pub(super) fn push(
        self: &Arc<Self>,
        event: &Event,
        limit: usize,
        flush: Option<&mut Flush<'_>>,
    ) -> bool {
        let mut contents = self.0.lock();
        if contents.ending.is_some() {
            return false;
        }
        if contents.to_skip > 0 {
            contents.to_skip -= 1;
            return true;
        }
        if contents.bytes >= limit {
            // What the client has taken is a gapless prefix. It resumes for the rest.
            (contents.events, contents.bytes) = (VecDeque::new(), 0);
            contents.ending = Some(Ending::lagged());
            wake(contents);
            return false;
        }
        contents.bytes += event.weight();
        contents.events.push_back(event.clone());
        match flush.filter(|_| contents.lent.is_some() && contents.bytes <= LENT_BYTES) {
            Some(flush) if contents.events.len() == 1 => flush.add(self.clone()),
            // It is in a flush already, for the event before.
            Some(_) => {}
            None => wake(contents),
        }
        true
    }

    /// Writes what waits to the outlet, if that is still lent. Returns how many events it took.
    pub(super) fn flush(&self, scratch: &mut String) -> usize {
        let mut guard = self.0.lock();
        let contents = &mut *guard;
        let Some(outlet) = (contents.lent.as_ref()).filter(|_| !contents.events.is_empty()) else {
            return 0;
        };
        let mut events = std::mem::take(&mut contents.events);
        contents.bytes = 0;
        if !outlet.write_now(events.make_contiguous(), scratch) {
            contents.unfinished = true;
            wake(guard);
        }
        events.len()
    }

    /// Ends the stream behind the events that wait. The first ending counts.
    pub fn end(&self, ending: &Ending) {
        let mut contents = self.0.lock();
        contents.ending.get_or_insert_with(|| ending.clone());
        wake(contents);
    }

    pub(super) fn end_reason(&self) -> Option<&'static str> {
        self.0.lock().ending.as_ref().map(|ending| ending.reason)
    }

    /// If there is nothing to take, `outlet` is lent until the reader is woken or recalls it.
    pub(super) fn poll_take(
        &self,
        context: &mut Context<'_>,
        outlet: Option<&Arc<dyn Outlet>>,
    ) -> Poll<Delivery> {
        let mut contents = self.0.lock();
        contents.lent = None;
        let unfinished = std::mem::take(&mut contents.unfinished);
        if contents.events.is_empty() && !unfinished {
            if let Some(ending) = &contents.ending {
                return Poll::Ready(Delivery::End(ending.clone()));
            }
            contents.reader = Some(context.waker().clone());
            contents.lent = outlet.cloned();
            return Poll::Pending;
        }
        let (mut count, mut bytes) = (0, 0);
        while bytes < TAKE_BYTES && count < contents.events.len() {
            bytes += contents.events[count].weight();
            count += 1;
        }
        contents.bytes -= bytes;
        Poll::Ready(Delivery::Events(if count == contents.events.len() {
            // The allocation goes too, so an idle client holds none.
            std::mem::take(&mut contents.events)
        } else {
            contents.events.drain(..count).collect()
        }))
    }

    /// Once this returns, no flush writes to the outlet.
    pub(super) fn recall(&self) {
        self.0.lock().lent = None;
    }
}

/// Leaves all further writing to the client's task.
fn wake(mut contents: MutexGuard<'_, Contents>) {
    contents.lent = None;
    let reader = contents.reader.take();
    drop(contents);
    if let Some(reader) = reader {
        reader.wake();
    }
}

#[cfg(test)]
mod tests {
    use metrics::Counter;

    use super::*;

    /// Notes each write, and finishes it or not.
    struct Notes(Mutex<Vec<usize>>, bool);

    impl Outlet for Notes {
        fn write_now(&self, events: &[Event], _: &mut String) -> bool {
            self.0.lock().push(events.len());
            self.1
        }
    }

    fn idle(finishes: bool) -> (Arc<Mailbox>, Arc<Notes>) {
        let mailbox = Arc::new(Mailbox::default());
        let notes = Arc::new(Notes(Mutex::default(), finishes));
        assert_eq!(take(&mailbox, &notes), None);
        (mailbox, notes)
    }

    fn take(mailbox: &Mailbox, notes: &Arc<Notes>) -> Option<usize> {
        let outlet: Arc<dyn Outlet> = notes.clone();
        match mailbox.poll_take(&mut Context::from_waker(Waker::noop()), Some(&outlet)) {
            Poll::Ready(Delivery::Events(events)) => Some(events.len()),
            _ => None,
        }
    }

    async fn deliver(mailbox: &Arc<Mailbox>, events: usize, before_flush: impl FnOnce()) {
        let counter = Counter::noop();
        let mut flush = Flush::new(&counter);
        for _ in 0..events {
            mailbox.push(&Event::new("{}"), usize::MAX, Some(&mut flush));
        }
        before_flush();
        drop(flush);
        tokio::task::yield_now().await;
    }

    #[tokio::test]
    async fn the_events_of_one_callback_go_out_in_one_write() {
        let (mailbox, notes) = idle(true);
        deliver(&mailbox, 3, || {}).await;
        deliver(&mailbox, 1, || {}).await;
        assert_eq!(*notes.0.lock(), [3, 1]);
        assert_eq!(take(&mailbox, &notes), None);
    }

    #[tokio::test]
    async fn nothing_overtakes_the_rest_of_a_write() {
        let (mailbox, notes) = idle(false);
        deliver(&mailbox, 1, || {}).await;
        assert_eq!(take(&mailbox, &notes), Some(0));
        deliver(&mailbox, 2, || {}).await;
        assert_eq!(*notes.0.lock(), [1]);
        assert_eq!(take(&mailbox, &notes), Some(2));
    }

    #[tokio::test]
    async fn a_recalled_outlet_is_left_alone() {
        let (mailbox, notes) = idle(true);
        deliver(&mailbox, 2, || mailbox.recall()).await;
        assert!(notes.0.lock().is_empty());
        assert_eq!(take(&mailbox, &notes), Some(2));
    }
}
