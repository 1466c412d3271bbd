//! The sweep's detours through the archive.
//!
//! Those who are behind the start of Redis's log wait below the sweep's floor, where it does not
//! go by itself. It comes down only for a page that has already been fetched, and then returns. So
//! neither a resume from last week nor an archive that is down holds anybody else up.

use watcher_proto::Position;

use super::{Engine, Moment, SubId, catch_up::first_at, subscription::Ending};
use crate::telemetry::EndReason;

impl Engine {
    /// Redis's log begins after `floor`, and the archive may have what is before.
    pub fn handle_floor(&mut self, floor: Position) {
        self.move_sweep(floor);
        self.catch_up.floor = floor;
    }

    /// Where to read the archive, if anybody waits for it, and the floor. Like the sweep, this
    /// goes on upwards from where it `reached` before it goes back down.
    pub fn poll_detour(&self, reached: Position) -> Option<(Position, Position)> {
        let (waiting, floor) = (&self.catch_up.waiting, self.catch_up.floor);
        let candidates = [waiting.range(first_at(reached)..).next(), waiting.first()];
        let (after, _) = candidates.into_iter().flatten().find(|it| it.0 < floor)?;
        Some((*after, floor))
    }

    /// Takes the sweep down to `after`, between two of its own pages. Returns where it was. The
    /// archive's page goes to [`Self::handle_swept`] or [`Self::handle_trimmed`].
    pub fn start_detour(&mut self, after: Position) -> Position {
        let was_at = self.move_sweep(after);
        self.board(after);
        was_at
    }

    pub fn end_detour(&mut self, reached: Position, was_at: Position) {
        self.board(reached);
        self.catch_up.sweep.at = reached.max(self.catch_up.sweep.at);
        self.move_sweep(was_at);
        if was_at >= self.catch_up.floor {
            self.board(was_at);
        }
    }

    /// Ends those who wait for an archive that does not answer. Their cursors may still be good.
    pub fn handle_archive_down(&mut self, now: Moment) {
        let stranded = self.catch_up.waiting.range(..first_at(self.catch_up.floor));
        for id in stranded.map(|(_, id)| *id).collect::<Vec<SubId>>() {
            let message =
                "The archive of older events is unavailable. Resume from the last cursor.";
            self.close(id, Ending::new(EndReason::Lagged, message), now);
        }
    }

    /// Sets its riders down first. Returns where it was.
    fn move_sweep(&mut self, to: Position) -> Position {
        for id in std::mem::take(&mut self.catch_up.riders) {
            self.leave_feed(id);
            self.seek(id);
        }
        std::mem::replace(&mut self.catch_up.sweep.at, to)
    }
}
