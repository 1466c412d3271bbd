//! The latest event of each slot, for `@watch(initial: true)`. These outlive the log's retention.
//!
//! A value is `POSITION SOURCE TOPIC`, a newline, and the event as a log entry has it. The slots
//! of a picture are named `PICTURE:KEY`. `gap:SOURCE TOPIC` is the position of a topic's last gap.

use std::{collections::HashMap, sync::LazyLock};

use bytes::Bytes;
use redis::{Script, cmd};
use watcher_proto::Position;

use super::{EventFrames, LoggedEvent, Store, StoreError, script};
use crate::schema::{Slot, Topic};

// Trimming waits for this, so it must go on under `maxmemory`. It has a limit of its own.
static WRITE: LazyLock<Script> =
    LazyLock::new(|| script("flags=allow-oom", include_str!("scripts/latest.lua")));

/// How far the log has been read into the slots of one layout. Stored as `LAYOUT POSITION`.
#[derive(Clone, Debug, Default)]
pub struct SlotMark(String);

impl SlotMark {
    pub fn new(layout: &str, position: Position) -> Self {
        Self(format!("{layout} {position}"))
    }

    /// For another layout, that is the log's beginning.
    pub fn position(&self, layout: &str) -> Position {
        let position = self
            .0
            .strip_prefix(layout)
            .and_then(|rest| rest.trim().parse().ok());
        position.unwrap_or_default()
    }
}

pub fn picture_slot((picture, key): (&str, u128)) -> Slot {
    format!("{picture}:{key:032x}")
}

/// What a stretch of the log leaves behind.
#[derive(Default)]
pub struct Filling<'a> {
    pub slots: HashMap<Slot, (Position, &'a LoggedEvent)>,
    pub gaps: HashMap<&'a Topic, Position>,
}

fn gap_field(Topic { source, name }: &Topic) -> String {
    format!("gap:{source} {name}")
}

impl Store {
    pub async fn slot_mark(&self) -> Result<SlotMark, StoreError> {
        let mut read = cmd("HGET");
        let mark: Option<String> = self
            .query(read.arg((self.keys.own("latest"), "mark")))
            .await?;
        Ok(SlotMark(mark.unwrap_or_default()))
    }

    /// The events in those of `slots` that have one.
    pub async fn latest(&self, slots: &[Slot]) -> Result<Vec<(Position, LoggedEvent)>, StoreError> {
        let mut read = cmd("HMGET");
        let values: Vec<Option<Vec<u8>>> = self
            .query(read.arg(self.keys.own("latest")).arg(slots))
            .await?;
        Ok(values
            .into_iter()
            .flatten()
            .filter_map(|value| decode(value.into()))
            .collect())
    }

    /// Some of a picture's events, and where to go on from. A scan starts at 0, and may repeat some.
    pub async fn picture_page(
        &self,
        picture: &str,
        from: u64,
    ) -> Result<(Option<u64>, Vec<(Position, LoggedEvent)>), StoreError> {
        let mut scan = cmd("HSCAN");
        scan.arg((
            self.keys.own("latest"),
            from,
            "MATCH",
            format!("{picture}:*"),
            "COUNT",
            1000,
        ));
        let (next, slots): (u64, Vec<(String, Vec<u8>)>) = self.query(&scan).await?;
        let events = slots
            .into_iter()
            .filter_map(|(_, value)| decode(value.into()));
        Ok(((next != 0).then_some(next), events.collect()))
    }

    /// Whether keys have been dropped from a picture for want of room.
    pub async fn is_truncated(&self, picture: &str) -> Result<bool, StoreError> {
        let field = format!("truncated:{picture}");
        self.query(cmd("HEXISTS").arg((self.keys.own("latest"), field)))
            .await
    }

    /// Where the log last had a gap on `topic`, as far as it has been read into the slots.
    pub async fn last_gap(&self, topic: &Topic) -> Result<Option<Position>, StoreError> {
        let mut read = cmd("HGET");
        read.arg((self.keys.own("latest"), gap_field(topic)));
        let position: Option<String> = self.query(&read).await?;
        Ok(position.and_then(|it| it.parse().ok()))
    }

    /// A picture's events up to here may have been superseded while no schema had the picture.
    pub async fn picture_stale_until(&self, picture: &str) -> Result<Position, StoreError> {
        type Text = Option<String>;
        let (trimmed, (filled, stale)): (Text, (Text, Text)) = redis::pipe()
            .hget(self.keys.meta(), "trimmed")
            .cmd("HMGET")
            .arg((
                self.keys.own("latest"),
                format!("filled:{picture}"),
                format!("stale:{picture}"),
            ))
            .query_async(&mut self.redis.clone())
            .await?;
        let stale = if filled < trimmed { trimmed } else { stale };
        Ok(stale.and_then(|it| it.parse().ok()).unwrap_or_default())
    }

    /// Fills slots and moves the mark. Returns how many slots were forgotten to make room.
    pub async fn fill_slots(
        &self,
        epoch: u64,
        (expected, mark): (&SlotMark, &SlotMark),
        max_bytes: usize,
        pictures: &[&str],
        filling: &Filling<'_>,
    ) -> Result<u64, StoreError> {
        let mut call = self.call(&WRITE, epoch);
        call.key(&["latest", "latest-ages", "clock"].map(|name| self.keys.own(name)));
        call.arg((&expected.0, &mark.0, max_bytes, pictures.join(" ")));
        call.arg(filling.gaps.len());
        for (topic, position) in &filling.gaps {
            call.arg((gap_field(topic), position.to_string()));
        }
        for (slot, (position, event)) in &filling.slots {
            call.arg(slot).arg(encode(*position, event));
        }
        self.invoke(&call).await
    }
}

fn encode(position: Position, event: &LoggedEvent) -> Vec<u8> {
    let (Topic { source, name }, mut frames) = (&event.topic, EventFrames::default());
    frames.push(&event.fields());
    [
        format!("{position} {source} {name}\n").into_bytes(),
        frames.bytes,
    ]
    .concat()
}

fn decode(mut value: Bytes) -> Option<(Position, LoggedEvent)> {
    let heading = value.split_to(value.iter().position(|&byte| byte == b'\n')? + 1);
    let mut parts = str::from_utf8(&heading).ok()?.trim_end().splitn(3, ' ');
    let (position, source, name) = (parts.next()?, parts.next()?.into(), parts.next()?.into());
    let event = LoggedEvent::split(&Topic { source, name }, value)?.pop()?;
    Some((position.parse().ok()?, event))
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &[u8] = b"000000000001000000000002000000030004 default my prices\n\
                            \x01\0\0\0\x0e\0\0\0\0\0\0\0\x02{}\0\0\0\0";

    #[test]
    fn version_one_is_stable() {
        let (position, event) = decode(Bytes::from_static(STORED)).unwrap();
        assert_eq!((position.index, &*event.topic.name), (4, "my prices"));
        assert_eq!(encode(position, &event), STORED);
    }
}
