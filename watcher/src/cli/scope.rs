//! Which subgraphs an operator's command is about.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use watcher_proto::Keyspace;
use watcher_redis::Redis;

use crate::{
    config::{Infrastructure, SchemaFile},
    store::{self, Store},
};

#[derive(Args, Debug)]
pub struct Scope {
    /// Repeatable [default: those of --schema, or else all that Redis has]
    #[arg(long = "subgraph", value_name = "NAME")]
    subgraphs: Vec<String>,
    /// As for `watcher run`. Only the subgraph's name is used
    #[arg(
        long = "schema",
        env = "WATCHER_SCHEMA",
        value_name = "[NAME=]FILE",
        value_delimiter = ','
    )]
    schemas: Vec<SchemaFile>,
    /// Print JSON instead of a table
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    infrastructure: Infrastructure,
}

impl Scope {
    pub async fn stores(&self) -> Result<Vec<Store>> {
        let Infrastructure {
            redis: url,
            redis_prefix: prefix,
            ..
        } = &self.infrastructure;
        let redis = Redis::new(url).dedicated(Duration::from_secs(10));
        let ping = redis::cmd("PING").exec_async(&mut redis.clone()).await;
        ping.map_err(|error| anyhow!("cannot reach Redis at {url}: {error}"))?;

        let mut names = self.subgraphs.clone();
        if names.is_empty() {
            names.extend(self.schemas.iter().map(|file| file.subgraph.clone()));
        }
        if names.is_empty() {
            let found = store::subgraphs(&redis, prefix).await;
            names.extend(
                found.context("cannot search Redis for subgraphs; name them with --subgraph")?,
            );
        }
        let hint = "check --redis and --redis-prefix";
        ensure!(
            !names.is_empty(),
            "no watcher has used Redis at {url}: {hint}"
        );

        let mut stores = Vec::new();
        for name in names {
            let store = Store::new(redis.clone(), Keyspace::new(prefix, &name)?);
            ensure!(
                store.sdl().await?.is_some(),
                "no watcher has served {name} from {url}: {hint}"
            );
            stores.push(store);
        }
        Ok(stores)
    }
}
