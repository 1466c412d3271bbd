//! Decides whether a record can be served, with which filter and shape, and from where in the log.

use std::time::Duration;

use foldhash::HashSet;
use tracing::warn;
use url::Url;
use watcher_proto::{
    AllowList, Cursor, InvalidRecord, LogTag, Position, Record, callback::CallbackDetails,
};

use super::{
    feeds::FirstValue,
    schemas::{Asked, Schemas},
    subscription::{Binding, Ending},
};
use crate::{
    schema::Prepared,
    shard::Arrival,
    store::{Epochs, Located, Place, Registration, StoredRecord},
    telemetry::{EndReason, Throttle},
};

pub struct Admission {
    allowed: AllowList,
    log: LogTag,
    /// The sources that can give again what Redis forgot.
    replayable: HashSet<String>,
    /// When this watcher last saw Redis emptied, in Unix milliseconds.
    emptied_at: u64,
    refusal_log: Throttle,
}

/// What is known of a registration besides its record.
pub struct Candidate<'a> {
    pub registration: &'a Registration,
    pub arrival: Arrival,
    pub registered: Position,
    pub epochs: &'a Epochs,
    pub schemas: &'a Schemas,
    pub has_room: bool,
}

/// A record whose router can be called back, if only to refuse it.
pub struct Admitted {
    pub record: Record,
    pub url: Url,
    pub ttl_left: Duration,
    /// With the position after which its events begin.
    pub bound: Result<(Binding, Position), Ending>,
}

impl Admission {
    pub fn new(allowed: AllowList, log: LogTag, replayable: HashSet<String>) -> Self {
        let refusal_log = Throttle::default();
        Self {
            allowed,
            log,
            replayable,
            emptied_at: 0,
            refusal_log,
        }
    }

    pub fn handle_epochs(&mut self, old: &Epochs, new: &Epochs) {
        if old.current() > 0 && !new.contains(old.current()) {
            // An epoch's number is the time at which it opened.
            self.emptied_at = new.current();
        }
    }

    /// `None` if the record's router cannot be told. Without heartbeats, its stream ends.
    pub fn admit(&self, candidate: &Candidate, stored: StoredRecord) -> Option<Admitted> {
        let Registration { key, nonce } = candidate.registration;
        let refuse = |how: &str, reason: &str| {
            if self.refusal_log.allows() {
                warn!(%key, "{how} a subscription: {reason}");
            }
        };
        let (record, flaw) = match stored.record {
            Ok(record) => (record, None),
            Err(InvalidRecord { reason, callback }) => {
                let Some(callback) = callback else {
                    refuse("dropped", &reason);
                    return None;
                };
                (bare_record(nonce, *callback), Some(reason))
            }
        };
        let url = self.allowed.check(&record.callback.callback_url);
        let url = url.map_err(|it| refuse("dropped", &it.to_string())).ok()?;
        let bound = match flaw {
            Some(reason) => Err(Ending::new(EndReason::Rejected, reason)),
            None if stored.is_revoked => Err(EndReason::Revoked.into()),
            None => self.bind(&record, candidate),
        };
        if let Err(ending) = &bound
            && ending.reason == EndReason::Rejected
        {
            refuse("rejected", &ending.message);
        }
        let ttl_left = stored.ttl_left;
        Some(Admitted {
            record,
            url,
            ttl_left,
            bound,
        })
    }

    fn bind(&self, record: &Record, candidate: &Candidate) -> Result<(Binding, Position), Ending> {
        let (asked, schemas) = (Asked::from(record), candidate.schemas);
        let Candidate {
            registered, epochs, ..
        } = *candidate;
        let start = match candidate.arrival {
            Arrival::Listed(Place::Closing(reason)) => return Err(reason.into()),
            Arrival::Listed(Place::WithShard) => registered,
            Arrival::Listed(Place::At(position)) => match epochs.locate(position) {
                // A picture outlives the log.
                _ if FirstValue::is_in_picture(position) => position,
                Located::Kept => position,
                Located::Forgotten(fork) => fork,
                Located::Gone(_) => return Err(EndReason::CursorExpired.into()),
            },
            Arrival::Registered(_) if !candidate.has_room => {
                let message = "The watcher is at its limit of subscriptions.";
                return Err(Ending::new(EndReason::Rejected, message));
            }
            Arrival::Registered(_) => {
                let prepared = schemas.validate(asked, registered)?;
                match (&prepared.after, prepared.since) {
                    (Some(cursor), _) => self.resume(cursor, &prepared, candidate)?,
                    (_, Some(since)) if since < self.emptied_at => {
                        return Err(EndReason::CursorExpired.into());
                    }
                    (_, Some(since)) => epochs.position_before(since).min(registered),
                    (None, None) => return Ok(start_now(prepared.into(), registered)),
                }
            }
        };
        Ok((schemas.bind_at(asked, start, registered)?, start))
    }

    /// Where a client's cursor leads. Whether the log still reaches that far, its reader finds out.
    fn resume(
        &self,
        text: &str,
        prepared: &Prepared,
        candidate: &Candidate,
    ) -> Result<Position, Ending> {
        let is_ours = |it: &Cursor| it.log == self.log && it.position <= candidate.registered;
        let Some(Cursor { position, .. }) = text.parse().ok().filter(is_ours) else {
            return Err(EndReason::CursorInvalid.into());
        };
        let mut topics = prepared.filter.topics().iter();
        let can_replay = topics.all(|topic| self.replayable.contains(&*topic.source));
        match candidate.epochs.locate(position) {
            Located::Kept if candidate.epochs.contains(position.epoch) => Ok(position),
            Located::Forgotten(fork) if can_replay => Ok(fork),
            _ => Err(EndReason::CursorExpired.into()),
        }
    }
}

/// Where a subscription that names no cursor or time begins.
fn start_now(binding: Binding, registered: Position) -> (Binding, Position) {
    let start = match (binding.picture(), binding.initial()) {
        (Some(_), _) => FirstValue::picture_start(),
        (_, Some(_)) => FirstValue::Owed.position(registered),
        _ => registered,
    };
    (binding, start)
}

/// Enough of a record to send its subscriber a `complete`.
fn bare_record(nonce: &str, callback: CallbackDetails) -> Record {
    Record {
        nonce: nonce.to_owned(),
        subgraph: String::new(),
        callback,
        query: String::new(),
        operation_name: None,
        variables: String::new(),
        forced_match: None,
        created_at: 0,
        expires_at: None,
        request_id: None,
    }
}
