//! The log's older entries, in PostgreSQL.
//!
//! For each log the archive holds one unbroken stretch, and knows both of its ends. So it serves a
//! cursor exactly or refuses it, as Redis does. Where Redis trims what was never copied, the stretch
//! starts anew: no resume could cross that hole. Every change is one statement that names the state
//! it expects, so a second copier does no harm, and a frozen one holds no lock.

mod copier;
mod database;
mod entry;

use tokio_postgres::{Row, types::Type};
use watcher_proto::Position;

pub use self::copier::{Copied, Copier};
use self::{database::Database, entry::Entry};
use super::{Epochs, LogItem, Store, StoreError, item};
use crate::config::ArchiveUrl;

const PAGE_ENTRIES: i64 = 1024;
const PAGE_BYTES: i64 = 256 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("{}", database::describe(.0))]
    Postgres(#[from] tokio_postgres::Error),
    #[error("PostgreSQL did not answer in time")]
    TimedOut(#[from] tokio::time::error::Elapsed),
    #[error("its tables are of version {0}, which a newer watcher made")]
    NewerTables(i32),
    #[error("it holds a {0} that this watcher cannot read")]
    Unreadable(&'static str),
    #[error("it has yet to be brought in step with Redis")]
    EarlierEpoch,
    #[error("it holds a later log of this name; two deployments need two databases or schemas")]
    LaterEpoch,
    #[error("another watcher has copied these events")]
    Overtaken,
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What the archive has for a position that Redis has trimmed.
#[derive(Debug)]
pub enum ArchivePage {
    /// All that follows the position, as far as `reached`.
    Items {
        items: Vec<LogItem>,
        reached: Position,
    },
    /// Nothing before this position can be served.
    Expired(Position),
}

/// A row of `watcher_logs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Marks {
    epoch: u64,
    trimmed: Position,
    copied: Position,
}

impl Marks {
    fn read(row: &Row) -> Result<Self, ArchiveError> {
        Ok(Self {
            epoch: row.try_get::<_, i64>("epoch")?.cast_unsigned(),
            trimmed: position(row.try_get("trimmed")?)?,
            copied: position(row.try_get("copied")?)?,
        })
    }
}

/// Reads one subgraph's archive, on a connection of its own.
pub struct ArchiveReader {
    database: Database,
    log: String,
}

impl ArchiveReader {
    pub fn new(url: &ArchiveUrl, store: &Store) -> Self {
        Self {
            database: Database::new(url),
            log: store.keys.log(),
        }
    }

    /// Reads what follows `after`, which lies before `joins_at`, where Redis's log begins.
    pub async fn page(
        &mut self,
        epochs: &Epochs,
        after: Position,
        joins_at: Position,
    ) -> Result<ArchivePage, ArchiveError> {
        let parameters = [
            (&self.log as _, Type::TEXT),
            (&after.to_string() as _, Type::TEXT),
            (&PAGE_ENTRIES as _, Type::INT8),
            (&PAGE_BYTES as _, Type::INT8),
        ];
        let query = include_str!("queries/page.sql");
        let rows = self.database.query(query, &parameters).await?;
        let marks = Marks::read(rows.first().ok_or(ArchiveError::EarlierEpoch)?)?;
        // Until this epoch's copier has been, the archive may hold events that Redis forgot.
        if marks.epoch < epochs.current() {
            return Err(ArchiveError::EarlierEpoch);
        } else if marks.epoch > epochs.current() {
            return Err(ArchiveError::LaterEpoch);
        } else if marks.copied < joins_at {
            return Ok(ArchivePage::Expired(joins_at));
        } else if after < marks.trimmed {
            return Ok(ArchivePage::Expired(marks.trimmed.min(joins_at)));
        }

        let (mut entries, mut reached) = (Vec::new(), marks.copied);
        for row in &rows {
            if let Some(last) = row.try_get("position")? {
                let entry = Entry {
                    last: position(last)?,
                    fields: row.try_get("fields")?,
                };
                entries.push(entry.unpack()?);
                reached = entry.last;
            }
        }
        let items = item::decode(entries, epochs, after)?;
        Ok(ArchivePage::Items { items, reached })
    }
}

fn position(text: &str) -> Result<Position, ArchiveError> {
    text.parse().or(Err(ArchiveError::Unreadable("position")))
}
