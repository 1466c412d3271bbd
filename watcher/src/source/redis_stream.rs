//! Reads one Redis stream. To keep its order, only the owner of the topic's shard does.
//!
//! A stream cannot say what it has lost, but it counts the entries ever added to it. The reader
//! counts too, so trimming, deletion and a changed server all show, and become gap markers.

use std::{collections::HashMap, fmt, sync::LazyLock, time::Duration};

use bytes::Bytes;
use redis::Script;
use watcher_proto::SubscriptionKey;
use watcher_redis::{Redis, RedisUrl};

use super::{
    batch::Batch,
    dead_letter::Reason,
    ingest::{Ingest, offset_field},
};
use crate::{
    schema::Topic,
    store::{EventFields, OffsetMove, ShardId, StoreError},
    telemetry::Condition,
};

const PAGE: usize = 256;
const WAIT: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_millis(100);
/// After Redis was emptied, reading starts this long before the watchers noticed.
const LOOK_BACK_MS: u64 = 5000;

static READ: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("read_stream.lua")));

pub struct Reader {
    redis: Redis,
    topic: Topic,
    field: String,
    ingest: Ingest,
    condition: Condition,
    /// The last epoch in which the topic was known to have an offset.
    anchored: Option<u64>,
}

type StreamId = (u64, u64);

/// How far the stream has been logged. Stored as `SERVER ID COUNT`.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Offset {
    server: String,
    id: StreamId,
    count: u64,
}

/// A stream's counters, and the entries after an id, all of one instant.
struct Snapshot {
    end: Offset,
    length: u64,
    entries: Vec<(String, Vec<Vec<u8>>)>,
    /// Whether further entries may follow those.
    has_more: bool,
}

impl Reader {
    pub fn new(url: &RedisUrl, topic: &Topic, ingest: &Ingest, condition: Condition) -> Self {
        Self {
            redis: Redis::new(url),
            topic: topic.clone(),
            field: offset_field(topic, "stream"),
            ingest: ingest.clone(),
            condition,
            anchored: None,
        }
    }

    pub async fn run(mut self) {
        loop {
            match self.turn().await {
                Ok(()) | Err(StoreError::Overtaken | StoreError::NewEpoch) => {}
                Err(error) => self.condition.fail(error),
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    fn is_mine(&self, epoch: u64) -> bool {
        let shard = ShardId::of(SubscriptionKey::of(&self.field));
        let standing = self.ingest.standing.borrow();
        standing.epoch == epoch && standing.owned.contains(shard)
    }

    /// Makes sure that the topic has an offset, and reads for as long as it is this watcher's turn.
    async fn turn(&mut self) -> Result<(), StoreError> {
        let epoch = self.ingest.standing.borrow().epoch;
        let is_settled = self.anchored == Some(epoch) && self.condition.holds();
        if epoch == 0 || is_settled && !self.is_mine(epoch) {
            return Ok(());
        }
        let mut stored = self.ingest.store.offsets().await?;
        if self.anchored.is_some_and(|earlier| earlier != epoch)
            && stored.get(&self.first_start_field()) == Some(&epoch.to_string())
        {
            self.correct_first_start(epoch).await?;
        }
        let mut offset = match stored.remove(&self.field) {
            Some(text) => Offset::parse(&text).ok_or(StoreError::Unreadable("stream offset"))?,
            None => self.anchor(epoch).await?,
        };
        self.anchored = Some(epoch);
        if !self.is_mine(epoch) {
            self.snapshot(offset.id, 0).await?;
            self.condition.pass();
        }
        while self.is_mine(epoch) {
            offset = self.read(epoch, offset).await?;
        }
        Ok(())
    }

    /// A first start begins at the stream's end. An offset that was there and is not has been lost.
    async fn anchor(&self, epoch: u64) -> Result<Offset, StoreError> {
        let Snapshot { end, length, .. } = self.snapshot((0, 0), 0).await?;
        let (mut offset, mut batch) = (end, self.ingest.batch());
        if self.anchored.is_some() {
            batch.push_gap(&self.topic, "Redis was emptied");
            // An epoch's number is the time at which it opened.
            let look_back = (epoch.saturating_sub(LOOK_BACK_MS), 0);
            if look_back < offset.id {
                offset.id = look_back;
                offset.count = offset.count.saturating_sub(length);
            }
        }
        let mut moves = vec![self.offset_move(None, &offset)];
        if self.anchored.is_none() {
            let (field, new) = (self.first_start_field(), epoch.to_string());
            moves.push(OffsetMove {
                field,
                expected: None,
                new,
            });
        }
        self.append(epoch, &mut batch, &moves).await?;
        Ok(offset)
    }

    /// Holds the epoch in which a reader took the missing offset for a first start.
    fn first_start_field(&self) -> String {
        offset_field(&self.topic, "first-start")
    }

    /// A new watcher came first to an emptied Redis. Only one that remembers can tell of the gap.
    async fn correct_first_start(&self, epoch: u64) -> Result<(), StoreError> {
        let mut batch = self.ingest.batch();
        batch.push_gap(&self.topic, "Redis was emptied");
        let correction = OffsetMove {
            field: self.first_start_field(),
            expected: Some(epoch.to_string()),
            new: "corrected".to_owned(),
        };
        self.append(epoch, &mut batch, &[correction]).await
    }

    fn offset_move(&self, from: Option<&Offset>, to: &Offset) -> OffsetMove {
        OffsetMove {
            field: self.field.clone(),
            expected: from.map(Offset::to_string),
            new: to.to_string(),
        }
    }

    async fn read(&self, epoch: u64, offset: Offset) -> Result<Offset, StoreError> {
        let snapshot = self.snapshot(offset.id, PAGE).await?;
        let (next, gap) = offset.after(&snapshot);
        let mut batch = self.ingest.batch();
        if let Some(reason) = gap {
            batch.push_gap(&self.topic, reason);
        }
        for (id, fields) in &snapshot.entries {
            self.push(&mut batch, id, fields);
        }
        if next != offset {
            let moves = [self.offset_move(Some(&offset), &next)];
            self.append(epoch, &mut batch, &moves).await?;
        }
        self.condition.pass();

        if !snapshot.has_more {
            let mut wait = redis::cmd("XREAD");
            wait.arg(("COUNT", 1, "BLOCK", WAIT.as_millis() as u64, "STREAMS"));
            wait.arg(&*self.topic.name).arg(id_text(next.id));
            wait.exec_async(&mut self.redis.clone()).await?;
        }
        Ok(next)
    }

    /// The event is the `data` field and its key the `key` field. Other fields are headers.
    fn push(&self, batch: &mut Batch, id: &str, fields: &[Vec<u8>]) {
        let mut record = EventFields {
            origin: id.as_bytes(),
            ..EventFields::default()
        };
        let mut has_data = false;
        for pair in fields.chunks_exact(2) {
            let copy = |index: usize| Bytes::copy_from_slice(&pair[index]);
            match &pair[0][..] {
                b"data" => (record.data, has_data) = (&pair[1], true),
                b"key" => record.key = Some(&pair[1]),
                _ => record.headers.push((copy(0), copy(1))),
            }
        }
        if has_data {
            batch.push(&self.topic, &record);
        } else {
            let detail = "the entry has no `data` field".to_owned();
            batch.reject(&self.topic, &record, Reason::Undecodable, detail);
        }
    }

    async fn append(
        &self,
        epoch: u64,
        batch: &mut Batch,
        moves: &[OffsetMove],
    ) -> Result<(), StoreError> {
        loop {
            match self.ingest.append(epoch, batch, moves).await {
                Err(error) if error.is_pause() => self.ingest.pause().await,
                result => return result.map(drop),
            }
        }
    }

    async fn snapshot(&self, after: StreamId, entries: usize) -> Result<Snapshot, StoreError> {
        Snapshot::take(&self.redis, &self.topic.name, after, entries).await
    }
}

/// How many entries have been added to a stream since the log's `offsets`, and are still there.
pub async fn backlog(
    redis: &Redis,
    topic: &Topic,
    offsets: &HashMap<String, String>,
) -> Result<u64, StoreError> {
    let Snapshot { end, length, .. } = Snapshot::take(redis, &topic.name, (0, 0), 0).await?;
    let logged = offsets.get(&offset_field(topic, "stream"));
    let logged = logged.and_then(|text| Offset::parse(text));
    Ok(logged.map_or(0, |at| end.count.saturating_sub(at.count).min(length)))
}

/// Reads a stream's counters as its reader would. Returns whether anything was ever added to it.
pub async fn exists(redis: &Redis, stream: &str) -> Result<bool, StoreError> {
    Ok(Snapshot::take(redis, stream, (0, 0), 0).await?.end.count > 0)
}

impl Snapshot {
    async fn take(
        redis: &Redis,
        stream: &str,
        after: StreamId,
        entries: usize,
    ) -> Result<Self, StoreError> {
        let mut call = READ.key(stream);
        call.arg(id_text(after)).arg(entries);
        let (server, last_id, count, length, entries, has_more): (_, String, _, _, _, _) =
            call.invoke_async(&mut redis.clone()).await?;
        let id = parse_id(&last_id).ok_or(StoreError::Unreadable("stream id"))?;
        Ok(Self {
            end: Offset { server, id, count },
            length,
            entries,
            has_more,
        })
    }
}

impl Offset {
    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(' ');
        Some(Self {
            server: parts.next()?.to_owned(),
            id: parse_id(parts.next()?)?,
            count: parts.next()?.parse().ok()?,
        })
    }

    /// The offset past a snapshot's entries, and why some before them may be missing.
    fn after(&self, snapshot: &Snapshot) -> (Self, Option<&'static str>) {
        let Snapshot { end, entries, .. } = snapshot;
        let removed = end.count.saturating_sub(snapshot.length);
        let counted = self.count.max(removed) + entries.len() as u64;
        let last_id = entries
            .last()
            .filter(|_| snapshot.has_more)
            .and_then(|(id, _)| parse_id(id));
        let next = last_id.map_or(end.clone(), |id| Self {
            id,
            count: counted,
            server: end.server.clone(),
        });
        let gap = if self.server != end.server {
            Some("the stream's Redis restarted or failed over")
        } else if removed > self.count {
            Some("the stream was trimmed before it was read")
        } else if counted != next.count || next.id < self.id {
            Some("the stream, or entries of it, were deleted")
        } else {
            None
        };
        (next, gap)
    }
}

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.server, id_text(self.id), self.count)
    }
}

fn parse_id(text: &str) -> Option<StreamId> {
    let (millis, sequence) = text.split_once('-')?;
    millis.parse().ok().zip(sequence.parse().ok())
}

fn id_text((millis, sequence): StreamId) -> String {
    format!("{millis}-{sequence}")
}
