//! `watcher status`: who holds what, and how far delivery is behind the log.

use anyhow::Result;
use bytesize::ByteSize;
use serde::Serialize;
use watcher_proto::Cursor;

use super::{
    output::{print_json, print_line, print_table},
    scope::Scope,
};
use crate::store::{Overview, ShardId, Store};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    subgraph: String,
    head: String,
    log_bytes: u64,
    members: Vec<Member>,
    unowned: Share,
}

#[derive(Serialize)]
struct Member {
    name: String,
    leaving: bool,
    #[serde(flatten)]
    share: Share,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Share {
    shards: Vec<usize>,
    subscriptions: u64,
    /// Of the slowest shard.
    lag_ms: u64,
}

pub async fn status(scope: &Scope) -> Result<()> {
    let mut all = Vec::new();
    for store in scope.stores().await? {
        all.push(Status::new(&store, &store.overview().await?));
    }
    if scope.json {
        return print_json(&all);
    }
    for (index, status) in all.iter().enumerate() {
        let (gap, size) = (
            if index > 0 { "\n" } else { "" },
            ByteSize(status.log_bytes),
        );
        print_line(&format!(
            "{gap}{}: {size} in the log, head {}",
            status.subgraph, status.head
        ))?;
        let members = status.members.iter().map(|member| {
            member.share.row(
                &member.name,
                if member.leaving { "leaving" } else { "serving" },
            )
        });
        let unowned =
            (!status.unowned.shards.is_empty()).then(|| status.unowned.row("(nobody)", "UNOWNED"));
        let heading = ["WATCHER", "STATE", "SHARDS", "SUBSCRIPTIONS", "LAG"];
        print_table(Some(heading), members.chain(unowned).collect())?;
    }
    Ok(())
}

impl Status {
    fn new(store: &Store, overview: &Overview) -> Self {
        let member = |(name, &leaving): (&String, _)| Member {
            name: name.clone(),
            leaving,
            share: Share::of(Some(name), overview),
        };
        let (position, log) = (overview.head, store.keys().tag());
        Self {
            subgraph: store.keys().subgraph().to_owned(),
            head: Cursor { position, log }.to_string(),
            log_bytes: overview.log_bytes,
            members: overview.members.iter().map(member).collect(),
            unowned: Share::of(None, overview),
        }
    }
}

impl Share {
    fn of(holder: Option<&String>, overview: &Overview) -> Self {
        let mut share = Self::default();
        for (id, shard) in ShardId::all().zip(&overview.shards) {
            if shard.holder.as_ref() == holder {
                share.shards.push(id.index());
                share.subscriptions += shard.subscriptions;
                share.lag_ms = share.lag_ms.max(shard.lag_ms);
            }
        }
        share
    }

    fn row(&self, name: &str, state: &str) -> [String; 5] {
        let (shards, lag) = (self.shards.len().to_string(), self.lag_ms as f64 / 1000.0);
        [
            name.to_owned(),
            state.to_owned(),
            shards,
            self.subscriptions.to_string(),
            format!("{lag:.1} s"),
        ]
    }
}
