//! `watcher dlq list` and `watcher dlq replay`.

use std::{
    collections::HashSet,
    io::{Write, stdout},
};

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use watcher_proto::Keyspace;
use watcher_redis::Redis;

use crate::{
    config::Infrastructure,
    source::dead_letter::{DeadLetter, read_all},
    store::{EventFrames, NewEntry, Registration, Store, StoreError},
};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Print the dead letters, oldest first
    List {
        #[command(flatten)]
        selection: Selection,
        /// One JSON object per line, with the event
        #[arg(long)]
        json: bool,
    },
    /// Give each dead letter to the subscription that missed it, if that still lives. It arrives
    /// once, after the events delivered so far, with a new cursor
    Replay {
        #[command(flatten)]
        selection: Selection,
    },
}

#[derive(Args, Debug)]
pub struct Selection {
    /// The letters' ids, as `dlq list` shows them [default: all]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Only this subgraph's letters
    #[arg(long, value_name = "NAME")]
    subgraph: Option<String>,
    #[command(flatten)]
    infrastructure: Infrastructure,
}

impl Command {
    pub async fn execute(&self) -> Result<()> {
        match self {
            Self::List { selection, json } => list(selection, *json).await,
            Self::Replay { selection } => replay_all(selection).await,
        }
    }
}

impl Selection {
    /// Visits the selected letters, and returns how many there were.
    async fn visit(&self, mut visit: impl AsyncFnMut(DeadLetter) -> Result<()>) -> Result<usize> {
        let mut unseen: HashSet<&String> = self.ids.iter().collect();
        let (mut count, mut unreadable) = (0, 0);
        read_all(&self.infrastructure, async |letter: Option<DeadLetter>| {
            unreadable += usize::from(letter.is_none());
            let is_selected = |letter: &DeadLetter| {
                (self.ids.is_empty() || self.ids.contains(&letter.id))
                    && self
                        .subgraph
                        .as_ref()
                        .is_none_or(|name| *name == letter.subgraph)
            };
            if let Some(letter) = letter.filter(is_selected) {
                unseen.remove(&letter.id);
                count += 1;
                visit(letter).await?;
            }
            Ok(())
        })
        .await?;
        if unreadable > 0 {
            eprintln!(
                "Passed over {unreadable} records that are not dead letters of this version."
            );
        }
        match unseen.iter().next() {
            Some(id) => bail!("there is no dead letter {id}"),
            None => Ok(count),
        }
    }
}

async fn list(selection: &Selection, as_json: bool) -> Result<()> {
    let mut heading =
        (!as_json).then_some(["ID", "TIME", "SUBGRAPH", "ORIGIN", "ATTEMPTS", "CAUSE"]);
    let print_row = |[id, time, subgraph, origin, attempts, cause]: [&str; 6]| {
        let row = format!("{id:16}  {time:24}  {subgraph:14}  {origin:36}  {attempts:8}  {cause}");
        writeln!(stdout(), "{}", row.replace(char::is_control, " "))
    };
    let print = async |letter: DeadLetter| {
        if as_json {
            return Ok(writeln!(stdout(), "{}", serde_json::to_string(&letter)?)?);
        }
        heading.take().map_or(Ok(()), print_row)?;
        let origin = format!("{}@{}", letter.origin.topic, letter.origin.offset);
        let (attempts, cause) = (letter.attempts.to_string(), &letter.detail);
        Ok(print_row([
            &letter.id,
            &letter.time,
            &letter.subgraph,
            &origin,
            &attempts,
            cause,
        ])?)
    };
    if selection.visit(print).await? == 0 && !as_json {
        writeln!(
            stdout(),
            "No dead letters in {}.",
            selection.infrastructure.dlq_topic
        )?;
    }
    Ok(())
}

async fn replay_all(selection: &Selection) -> Result<()> {
    let infrastructure = &selection.infrastructure;
    let (redis, mut replayed) = (Redis::new(&infrastructure.redis), 0);
    let replay_one = async |letter: DeadLetter| {
        let keys = Keyspace::new(&infrastructure.redis_prefix, &letter.subgraph)?;
        let outcome = replay(&Store::new(redis.clone(), keys), &letter).await?;
        replayed += usize::from(outcome.is_ok());
        match outcome {
            Ok(to) => writeln!(
                stdout(),
                "{}: replayed to subscription {}",
                letter.id,
                to.key
            )?,
            Err(why) => writeln!(stdout(), "{}: skipped, {why}", letter.id)?,
        }
        Ok(())
    };
    let count = selection.visit(replay_one).await?;
    Ok(writeln!(
        stdout(),
        "Replayed {replayed} of {count} dead letters."
    )?)
}

/// Logs the letter's event for its subscription alone, or says why there is no point.
async fn replay(store: &Store, letter: &DeadLetter) -> Result<Result<Registration, &'static str>> {
    let Some(missed_by) = &letter.subscription else {
        return Ok(Err("it never became an event; publish a corrected record"));
    };
    let target = Registration {
        key: missed_by.key.parse()?,
        nonce: missed_by.nonce.clone(),
    };
    match store.mark_replayed(&target, &letter.id, true).await? {
        None => return Ok(Err("its subscription has ended")),
        Some(false) => return Ok(Err("it has already been replayed")),
        Some(true) => {}
    }
    let mut frames = EventFrames::default();
    frames.push(&letter.fields());
    let entry = [NewEntry::Replay(letter.topic(), frames, target.clone())];
    let append = async {
        let epoch = store.head().await?.epoch;
        // An operator's few events may overfill the log for a moment.
        store.append(epoch, usize::MAX, &[], &entry).await
    };
    let appended: Result<_, StoreError> = append.await;
    if appended.is_err() {
        store.mark_replayed(&target, &letter.id, false).await?;
    }
    Ok(appended.map(|_| Ok(target))?)
}
