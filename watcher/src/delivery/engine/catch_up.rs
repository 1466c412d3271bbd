//! One sweep over the log serves every subscription that is behind, whatever the cause: a resume,
//! a full queue or a takeover.
//!
//! It moves like a lift: upwards, picking subscriptions up as it passes their positions, and back
//! down only when it is empty. At the top its riders join the live tail.

use std::{collections::BTreeSet, time::Duration};

use foldhash::HashSet;
use slotmap::KeyData;
use watcher_proto::Position;

use super::{
    Engine, Moment, SubId,
    dispatch::{Feed, Reader},
};
use crate::{
    store::{ItemKind, LogItem},
    telemetry::EndReason,
};

/// Pages start small, since one rider's queue is soon full, and double while anyone rides.
const FIRST_PAGE: usize = 4;
const LARGEST_PAGE: usize = 128;
/// Each event swept holds new resumes back this long, several times what it took. So when many
/// clients resume from far back over some seconds, they share a few passes.
const REST_PER_EVENT: Duration = Duration::from_micros(20);
const LONGEST_REST: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct CatchUp {
    pub sweep: Reader,
    pub riders: HashSet<SubId>,
    pub waiting: BTreeSet<(Position, SubId)>,
    /// Those who wait below this are served from the archive.
    pub floor: Position,
    pub gathered: Vec<SubId>,
    gathering_since: Option<Moment>,
    rest_until: Moment,
    page: usize,
}

/// A page of the log to read.
#[derive(Clone, Copy, Debug)]
pub struct PageRequest {
    pub after: Position,
    pub entries: usize,
    /// The log was known to reach this far.
    known_end: Position,
}

impl Engine {
    /// The next page to read, if anybody is behind. Its answer goes to [`Self::handle_trimmed`],
    /// [`Self::handle_swept`] for each item, and [`Self::handle_page_end`].
    pub fn poll_page(&mut self) -> Option<PageRequest> {
        let catch_up = &mut self.catch_up;
        if catch_up.riders.is_empty() {
            let first_from = |at: Position| catch_up.waiting.range(first_at(at)..).next();
            let ahead = first_from(catch_up.sweep.at.max(catch_up.floor));
            let (start, _) = *ahead.or(first_from(catch_up.floor))?;
            (catch_up.sweep.at, catch_up.page) = (start, FIRST_PAGE);
            self.admit_from(start);
            self.board(start);
        } else {
            catch_up.page = (catch_up.page * 2).min(LARGEST_PAGE);
        }
        Some(PageRequest {
            after: self.catch_up.sweep.at,
            entries: self.catch_up.page,
            known_end: self.live_from(),
        })
    }

    /// Ends those whose next events are no longer in the log.
    pub fn handle_trimmed(&mut self, trimmed: Position, now: Moment) {
        let catch_up = &self.catch_up;
        if catch_up.sweep.at >= trimmed {
            return;
        }
        let waiting = catch_up.waiting.iter().map(|(_, id)| id);
        let behind = catch_up.riders.iter().chain(waiting).copied();
        let is_lost = |id: &SubId| self.scanned(&self.subscriptions[*id]) < trimmed;
        for id in behind.filter(is_lost).collect::<Vec<_>>() {
            self.close(id, EndReason::CursorExpired.into(), now);
        }
        self.catch_up.sweep.at = trimmed;
    }

    /// Takes a page's next item. Returns a measure of the work done.
    pub fn handle_swept(&mut self, item: &LogItem, now: Moment) -> usize {
        if item.position <= self.catch_up.sweep.at {
            return 0;
        }
        self.board(item.position);
        let work = self.dispatch(Feed::Sweep, item, now);
        let catch_up = &mut self.catch_up;
        catch_up.sweep.at = item.position;
        if let ItemKind::Event(_) = item.kind {
            self.metrics.catch_up_reads.increment(1);
            let rest_until = catch_up.rest_until.max(now) + REST_PER_EVENT;
            catch_up.rest_until = rest_until.min(now + LONGEST_REST);
        }
        work
    }

    pub fn handle_page_end(&mut self, request: PageRequest, is_last: bool) {
        if is_last && self.catch_up.sweep.at < request.known_end {
            // Only registrations lay between, and they have been trimmed.
            self.board(request.known_end);
            self.catch_up.sweep.at = request.known_end;
        }
        if self.catch_up.sweep.at >= self.live_from() {
            for id in std::mem::take(&mut self.catch_up.riders) {
                self.leave_feed(id);
                self.join_feed(id, Feed::Live);
            }
            self.catch_up.sweep.at = Position::default();
        }
    }

    /// Picks up those who wait between the sweep's position and `up_to`.
    pub(super) fn board(&mut self, up_to: Position) {
        let from = first_at(self.catch_up.sweep.at);
        while let Some(&(position, id)) = self.catch_up.waiting.range(from..).next()
            && position <= up_to
        {
            self.leave_feed(id);
            self.join_feed(id, Feed::Sweep);
        }
    }

    /// Lets new resumes wait for the sweep, unless it is resting and they have only just come.
    pub(super) fn admit_gathered(&mut self, now: Moment) {
        let catch_up = &mut self.catch_up;
        if catch_up.gathered.is_empty() {
            return;
        }
        let since = *catch_up.gathering_since.get_or_insert(now);
        if now < catch_up.rest_until.min(since + LONGEST_REST) {
            return;
        }
        self.admit_from(Position::default());
    }

    /// Lets those gathered from `start` on wait for the sweep. A trip from there passes them anyway.
    fn admit_from(&mut self, start: Position) {
        for id in std::mem::take(&mut self.catch_up.gathered) {
            match self
                .subscriptions
                .get(id)
                .filter(|it| it.feed == Feed::Gathering)
            {
                Some(subscription) if subscription.scanned >= start => self.seek(id),
                Some(_) => self.catch_up.gathered.push(id),
                None => {}
            }
        }
        if self.catch_up.gathered.is_empty() {
            self.catch_up.gathering_since = None;
        }
    }
}

/// Sorts before, or with, everything that waits at `position`.
pub(super) fn first_at(position: Position) -> (Position, SubId) {
    (position, KeyData::from_ffi(0).into())
}
