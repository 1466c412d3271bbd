//! Moves a recording into the log, when nobody else does.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use tokio::time::{sleep, timeout};

use super::{Recording, tape::Place};
use crate::{
    source::ingest::offset_field,
    store::{EventFields, LEASE, OffsetMove, StoreError},
};

/// A watcher steps in for what has stayed unlogged from one of its polls to the next.
const POLL: Duration = Duration::from_millis(150);
const PAGE: usize = 2048;

pub struct Scribe<'a> {
    recording: &'a Recording<'a>,
    field: String,
    /// The log's offset when last seen, and since when it has been that.
    offset: Option<Place>,
    since: Instant,
    /// Whether to log what follows that offset, as the last to move it or because nobody has.
    is_due: bool,
}

impl<'a> Scribe<'a> {
    pub fn new(recording: &'a Recording<'a>) -> Self {
        Self {
            recording,
            field: offset_field(&recording.reader.topic, "pubsub"),
            offset: None,
            since: Instant::now(),
            is_due: false,
        }
    }

    /// May be cancelled anywhere: the offset says what was logged.
    pub async fn run(&mut self) -> Infallible {
        let reader = self.recording.reader;
        loop {
            match self.turn().await {
                Ok(true) => continue,
                Ok(false) | Err(StoreError::Overtaken | StoreError::NewEpoch) => {}
                Err(error) if error.is_pause() => reader.ingest.pause().await,
                Err(error) => reader.condition.fail(error),
            }
            sleep(POLL).await;
        }
    }

    /// Logs the rest of the tape, in case this was the last watcher to have it.
    pub async fn finish(&mut self) -> Result<(), StoreError> {
        if self.catch_up().await? {
            while self.append(None).await? {}
        }
        Ok(())
    }

    /// Returns whether this watcher is the one that logs.
    async fn turn(&mut self) -> Result<bool, StoreError> {
        let Recording {
            reader, tape, news, ..
        } = self.recording;
        if !self.catch_up().await? {
            // Whoever has heard what follows the offset gets as long as a lease to log it.
            if self.offset.is_some() && self.since.elapsed() < LEASE {
                return Ok(false);
            }
            // The offset may also be ahead of this listener.
            self.recording.mark().await?;
            if !self.wind() {
                self.append(Some("no watcher was listening to the channel"))
                    .await?;
            }
        }
        reader.condition.pass();
        if !self.is_due {
            self.is_due = !tape.lock().is_empty();
            return Ok(false);
        }
        while self.append(None).await? || timeout(POLL, news.notified()).await.is_ok() {}
        Ok(true)
    }

    /// Reads the offset, and returns whether the tape goes on from it.
    async fn catch_up(&mut self) -> Result<bool, StoreError> {
        let offsets = self.recording.reader.ingest.store.offsets().await?;
        let offset = offsets
            .get(&self.field)
            .map(|text| text.parse())
            .transpose();
        let offset = offset.map_err(|_| StoreError::Unreadable("channel offset"))?;
        if offset != self.offset {
            // A listener that is always a little behind knows the last offset, if never this one.
            if self.wind() {
                self.recording.reader.condition.pass();
            }
            (self.offset, self.since, self.is_due) = (offset, Instant::now(), false);
        }
        Ok(self.wind())
    }

    fn wind(&self) -> bool {
        self.offset
            .is_some_and(|at| self.recording.tape.lock().wind_to(at))
    }

    /// Appends one batch from the tape's start. Returns whether there was any.
    async fn append(&mut self, gap: Option<&'static str>) -> Result<bool, StoreError> {
        let (topic, ingest) = (&self.recording.reader.topic, &self.recording.reader.ingest);
        let (mut batch, mut reached) = (ingest.batch(), None);
        match gap {
            Some(reason) => batch.push_gap(topic, reason),
            None if self.wind() => {}
            // The tape has overflowed. Another watcher's may not have.
            None => return Err(StoreError::Overtaken),
        }
        let heard = self.recording.tape.lock().oldest(PAGE);
        for (place, message) in heard {
            if batch.is_full() {
                break;
            }
            reached = Some(place);
            if let Some(message) = message {
                let origin = place.to_string();
                let record = EventFields {
                    origin: origin.as_bytes(),
                    data: &message.data,
                    key: Some(&message.channel),
                    headers: Vec::new(),
                };
                batch.push(topic, &record);
            }
        }
        let Some(reached) = reached else {
            return Ok(false);
        };
        let change = OffsetMove {
            field: self.field.clone(),
            expected: self.offset.map(|place| place.to_string()),
            new: reached.to_string(),
        };
        let epoch = ingest.standing.borrow().epoch;
        ingest.append(epoch, &mut batch, &[change]).await?;
        (self.offset, self.since, self.is_due) = (Some(reached), Instant::now(), true);
        Ok(true)
    }
}
