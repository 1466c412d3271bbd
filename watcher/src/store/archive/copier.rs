//! Copies the log into the archive, and prunes the archive.

use std::{sync::LazyLock, time::Duration};

use redis::Script;
use tokio_postgres::types::Type;
use watcher_proto::Position;

use super::{ArchiveError, Marks, database::Database, entry::Entry, position};
use crate::{
    config::ArchiveUrl,
    store::{Epochs, Located, Store, item, script},
};

const ENTRIES_PER_COPY: usize = 128;
const ENTRIES_PER_PRUNE: i64 = 1024;

static TELL: LazyLock<Script> =
    LazyLock::new(|| script("flags=allow-oom", include_str!("../scripts/archived.lua")));

/// Belongs to one epoch.
pub struct Copier {
    database: Database,
    store: Store,
    epochs: Epochs,
    /// As last written. `None` before the first step, and after one that failed.
    marks: Option<Marks>,
}

/// What one step of copying did.
#[derive(Debug, Default)]
pub struct Copied {
    pub events: u64,
    /// Redis had trimmed events that were not copied yet.
    pub left_hole: bool,
    pub is_caught_up: bool,
}

/// A change to a log's rows and marks, made whole or not at all.
struct Step {
    to: Marks,
    drop_after: Option<Position>,
    entries: Vec<Entry>,
}

impl Copier {
    pub fn new(url: &ArchiveUrl, store: Store, epochs: Epochs) -> Self {
        Self {
            database: Database::new(url),
            store,
            epochs,
            marks: None,
        }
    }

    /// Copies one page of the log.
    pub async fn copy(&mut self) -> Result<Copied, ArchiveError> {
        let (from, is_new) = match self.marks.take() {
            Some(marks) => (marks, false),
            None => self.take_over().await?,
        };
        let read = (self.store).raw_page(&self.epochs, from.copied, ENTRIES_PER_COPY);
        let (raw, trimmed) = read.await?;
        let (mut to, mut entries) = (from, Vec::new());
        if trimmed > from.copied {
            (to.trimmed, to.copied) = (trimmed, trimmed);
        }
        for (id, fields) in &raw {
            let first = item::position_of(id, &self.epochs)?;
            if first > to.copied {
                let entry = Entry::pack(first, fields);
                to.copied = entry.as_ref().map_or(first, |entry| entry.last);
                entries.extend(entry);
            }
        }

        let copied = Copied {
            events: entries.iter().map(|it| u64::from(it.last.index) + 1).sum(),
            left_hole: trimmed > from.copied && !is_new,
            is_caught_up: raw.len() < ENTRIES_PER_COPY,
        };
        if to != from {
            let step = Step {
                to,
                drop_after: None,
                entries,
            };
            to = self.advance(from, step).await?;
        }
        self.marks = Some(to);
        Ok(copied)
    }

    /// Drops some of what is older than `retention`. Returns whether that was all.
    pub async fn prune(&mut self, retention: Duration) -> Result<bool, ArchiveError> {
        let parameters = [
            (&self.store.keys.log() as _, Type::TEXT),
            (&retention.as_secs_f64() as _, Type::FLOAT8),
            (&ENTRIES_PER_PRUNE as _, Type::INT8),
        ];
        let query = include_str!("queries/prune.sql");
        let rows = self.database.query(query, &parameters).await?;
        let (Some(row), Some(marks)) = (rows.first(), &mut self.marks) else {
            // The log's row has been removed, and the next copy must add it again.
            self.marks = None;
            return Ok(true);
        };
        marks.trimmed = position(row.try_get(0)?)?;
        let marks = *marks;
        self.tell_redis(marks).await?;
        Ok(row.try_get::<_, i64>(1)? < ENTRIES_PER_PRUNE)
    }

    /// Brings the archive into this epoch. Also returns whether its stretch starts anew.
    async fn take_over(&mut self) -> Result<(Marks, bool), ArchiveError> {
        let parameters = [
            (&self.store.keys.log() as _, Type::TEXT),
            (&Position::default().to_string() as _, Type::TEXT),
        ];
        let query = include_str!("queries/marks.sql");
        let rows = self.database.query(query, &parameters).await?;
        let from = Marks::read(rows.first().ok_or(ArchiveError::Overtaken)?)?;
        if from.epoch > self.epochs.current() {
            return Err(ArchiveError::LaterEpoch);
        }
        let step = Step::into_epoch(from, &self.epochs);
        let is_new = step.to.trimmed != from.trimmed;
        Ok((self.advance(from, step).await?, is_new))
    }

    async fn advance(&mut self, from: Marks, step: Step) -> Result<Marks, ArchiveError> {
        let Step { to, entries, .. } = &step;
        let positions: Vec<_> = entries.iter().map(|it| it.last.to_string()).collect();
        let millis: Vec<_> = entries.iter().map(|it| it.last.millis as i64).collect();
        let fields: Vec<_> = entries.iter().map(|it| &it.fields).collect();
        let parameters = [
            (&self.store.keys.log() as _, Type::TEXT),
            (&from.epoch.cast_signed() as _, Type::INT8),
            (&from.copied.to_string() as _, Type::TEXT),
            (&to.epoch.cast_signed() as _, Type::INT8),
            (&to.trimmed.to_string() as _, Type::TEXT),
            (&to.copied.to_string() as _, Type::TEXT),
            (&step.drop_after.map(|at| at.to_string()) as _, Type::TEXT),
            (&positions as _, Type::TEXT_ARRAY),
            (&millis as _, Type::INT8_ARRAY),
            (&fields as _, Type::BYTEA_ARRAY),
        ];
        let query = include_str!("queries/advance.sql");
        let rows = self.database.query(query, &parameters).await?;
        let trimmed = position(rows.first().ok_or(ArchiveError::Overtaken)?.try_get(0)?)?;
        let marks = Marks { trimmed, ..*to };
        self.tell_redis(marks).await?;
        Ok(marks)
    }

    async fn tell_redis(&self, marks: Marks) -> Result<(), ArchiveError> {
        let mut call = self.store.call(&TELL, marks.epoch);
        call.arg((marks.trimmed.to_string(), marks.copied.to_string()));
        Ok(self.store.invoke(&call).await?)
    }
}

impl Step {
    /// Makes the archive agree with what Redis remembers.
    fn into_epoch(from: Marks, epochs: &Epochs) -> Self {
        let (mut to, mut drop_after) = (from, None);
        to.epoch = epochs.current();
        match epochs.locate(from.copied) {
            Located::Kept if epochs.contains(from.epoch) => {}
            Located::Forgotten(start) if epochs.contains(from.epoch) => {
                let fork = epochs.position_of(start.millis, start.sequence);
                drop_after = Some(Position {
                    index: u16::MAX,
                    ..fork
                });
                to.copied = start;
            }
            // Nothing shows how what the archive holds leads up to this log.
            _ => (to.trimmed, to.copied) = (epochs.current_start(), epochs.current_start()),
        }
        Self {
            to,
            drop_after,
            entries: Vec::new(),
        }
    }
}
