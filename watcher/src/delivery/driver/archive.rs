//! The sweep of a watcher that has an archive, and the copying that fills it.
//!
//! Nothing else waits for PostgreSQL, and so `/ready` does not speak of it.

use std::time::{Duration, Instant};

use tokio::sync::{Mutex, Notify};
use tracing::warn;
use watcher_proto::Position;

use super::{
    log::sweep_page,
    shared::{BULK_TIMEOUT, Shared, retry},
};
use crate::{
    config::ArchiveUrl,
    store::{
        Epochs, ShardId, StoreError,
        archive::{ArchiveError, ArchivePage, ArchiveReader, Copied, Copier},
    },
    telemetry::{Condition, Health},
};

const COPY_EVERY: Duration = Duration::from_millis(200);
const PRUNE_EVERY: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(500);
/// How long resumes wait for an archive that fails. They hold the broker's offsets back meanwhile.
const PATIENCE: Duration = Duration::from_secs(10);

struct Archive<'a> {
    shared: &'a Shared,
    epochs: &'a Epochs,
    url: &'a ArchiveUrl,
    /// Held while the sweep is on one page.
    sweep: Mutex<()>,
    maybe_detour: Notify,
}

pub async fn run(shared: &Shared, epochs: &Epochs, url: &ArchiveUrl) {
    let archive = Archive {
        shared,
        epochs,
        url,
        sweep: Mutex::new(()),
        maybe_detour: Notify::new(),
    };
    // A new primary may have trimmed less than the old one had.
    shared.with(|engine, _| engine.handle_floor(Position::default()));
    tokio::join!(archive.sweep_log(), archive.make_detours(), archive.copy());
}

impl Archive<'_> {
    async fn sweep_log(&self) {
        let (shared, store) = (self.shared, self.shared.store.dedicated(BULK_TIMEOUT));
        loop {
            self.maybe_detour.notify_one();
            let turn = self.sweep.lock().await;
            let Some(request) = shared.with(|engine, _| engine.poll_page()) else {
                drop(turn);
                shared.wakers.catch_up.notified().await;
                continue;
            };
            let read = || store.page(self.epochs, request.after, request.entries);
            let page = retry("read the log", read).await;
            if request.after < page.trimmed {
                shared.with(|engine, _| engine.handle_floor(page.trimmed));
            } else {
                sweep_page(shared, request, &page).await;
            }
        }
    }

    async fn make_detours(&self) {
        let (shared, condition) = (self.shared, self.condition("reading"));
        let mut reader = ArchiveReader::new(self.url, &shared.store);
        let (mut reached, mut failing_since) = (Position::default(), None);
        loop {
            let Some((after, floor)) = shared.with(|engine, _| engine.poll_detour(reached)) else {
                failing_since = None;
                self.maybe_detour.notified().await;
                continue;
            };
            let asked_at = Instant::now();
            match reader.page(self.epochs, after, floor).await {
                Ok(page) => {
                    condition.pass();
                    (reached, failing_since) = (self.detour(after, page).await, None);
                }
                Err(error) => {
                    self.report(&condition, error);
                    if failing_since.get_or_insert(asked_at).elapsed() >= PATIENCE {
                        shared.with(|engine, now| engine.handle_archive_down(now));
                    } else {
                        tokio::time::sleep(RETRY).await;
                    }
                }
            }
        }
    }

    /// Returns how far the page took its riders.
    async fn detour(&self, after: Position, page: ArchivePage) -> Position {
        let (shared, _turn) = (self.shared, self.sweep.lock().await);
        let was_at = shared.with(|engine, _| engine.start_detour(after));
        let reached = match page {
            ArchivePage::Expired(before) => {
                shared.with(|engine, now| engine.handle_trimmed(before, now));
                before
            }
            ArchivePage::Items { items, reached } => {
                shared.metrics.archive_reads.increment(items.len() as u64);
                let fed = shared.feed(&items, |engine, item, now| engine.handle_swept(item, now));
                fed.await;
                reached
            }
        };
        shared.with(|engine, _| engine.end_detour(reached, was_at));
        shared.wakers.catch_up.notify_one();
        reached
    }

    /// The owner of the first shard does this for all.
    async fn copy(&self) {
        let is_mine = || (self.shared.standing.borrow().owned).contains(ShardId::FIRST);
        loop {
            if is_mine() {
                self.copy_while(is_mine).await;
                self.shared.metrics.archive_lag.set(0);
            }
            tokio::time::sleep(COPY_EVERY).await;
        }
    }

    async fn copy_while(&self, is_mine: impl Fn() -> bool) {
        let (shared, condition) = (self.shared, self.condition("copying to"));
        let store = shared.store.dedicated(BULK_TIMEOUT);
        let mut copier = Copier::new(self.url, store, self.epochs.clone());
        let (mut caught_up_at, mut prune_at) = (Instant::now(), Instant::now());
        while is_mine() {
            let round = async {
                let is_caught_up = self.count(&copier.copy().await?);
                if is_caught_up {
                    caught_up_at = Instant::now();
                }
                if Instant::now() >= prune_at && copier.prune(shared.archive.retention).await? {
                    prune_at = Instant::now() + PRUNE_EVERY;
                }
                Ok(is_caught_up && Instant::now() < prune_at)
            };
            let outcome = round.await;
            shared.metrics.archive_lag.set(caught_up_at.elapsed());
            match outcome {
                Ok(false) => {}
                Ok(true) => {
                    condition.pass();
                    tokio::time::sleep(COPY_EVERY).await;
                }
                Err(error) => {
                    self.report(&condition, error);
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }

    /// Returns whether the copy has caught up.
    fn count(&self, copied: &Copied) -> bool {
        self.shared.metrics.archived.increment(copied.events);
        if copied.left_hole {
            self.shared.metrics.archive_holes.increment(1);
            warn!("the log was trimmed before it was archived; cursors from before that expire");
        }
        copied.is_caught_up
    }

    fn report(&self, condition: &Condition, error: ArchiveError) {
        match error {
            ArchiveError::Overtaken | ArchiveError::Store(StoreError::NewEpoch) => {}
            error => {
                self.shared.metrics.archive_failures.increment(1);
                condition.fail(error);
            }
        }
    }

    /// It is only logged.
    fn condition(&self, doing: &str) -> Condition {
        Health::default().condition(format!("{doing} the archive at {:?}", self.url))
    }
}
