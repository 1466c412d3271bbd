//! The source is RabbitMQ. Each run has a broker of its own.

use anyhow::Result;
use watcher_testkit::{RabbitMqServer, RedisServer};

use super::{
    rig::{Rig, Setting},
    verdict::{Cost, Outcome},
    watchers,
};

/// The first watcher to start is the one that reads the queue.
const READER: usize = 0;

async fn start(
    setting: &Setting<'_>,
    watchers: usize,
) -> Result<(RabbitMqServer, RedisServer, Rig)> {
    let (broker, redis) = tokio::try_join!(RabbitMqServer::start(), RedisServer::start())?;
    let rig = Rig::on_broker(setting, redis.url(), broker.url(), watchers).await?;
    Ok((broker, redis, rig))
}

pub async fn scale(setting: &Setting<'_>) -> Result<Outcome> {
    let (_broker, _redis, rig) = start(setting, 1).await?;
    watchers::scale_and_replace(rig).await
}

pub async fn kill(setting: &Setting<'_>) -> Result<Outcome> {
    let (_broker, _redis, rig) = start(setting, 2).await?;
    watchers::kill_one(setting, rig, READER).await
}

/// A killed broker may forget acknowledgements, and give those events again.
pub async fn restart(setting: &Setting<'_>) -> Result<Outcome> {
    let (mut broker, _redis, mut rig) = start(setting, 2).await?;
    let mut traffic = rig.load().await?;

    rig.note("RabbitMQ is killed");
    broker.restart().await?;
    let back = rig.note("RabbitMQ is back");
    Ok(rig.finish(&mut traffic, Cost::Replays, back).await?.0)
}
