//! The broker restarts, and the topic grows.

use anyhow::{Context, Result};
use watcher_testkit::RedisServer;

use super::{
    rig::{PARTITIONS, RATE, Rig, Setting},
    verdict::{Cost, Outcome},
};
use crate::{stack::Topic, traffic::Sink};

const GROWN: usize = PARTITIONS + 2;

/// The new partitions get events at once, before any watcher knows of them.
pub async fn restart_and_grow(setting: &Setting<'_>) -> Result<Outcome> {
    let kafka = setting.spare_kafka.context("no Kafka to restart")?;
    let mut kafka = kafka.lock().await;
    let topic = Topic::create(&kafka.address(), &setting.id, PARTITIONS).await?;
    let redis = RedisServer::start().await?;
    let mut rig = Rig::start(setting, redis.url(), Some(topic.clone()), 2).await?;
    let mut traffic = rig.load().await?;

    rig.note("Kafka is killed");
    kafka.restart().await?;
    let back = rig.note("Kafka is back");
    rig.flowing(&traffic, back).await?;

    rig.note("partitions are added");
    topic.grow_to(GROWN).await?;
    let sink = Sink::Partitions(topic.producer()?);
    traffic.producer.start(&sink, PARTITIONS..GROWN, RATE / 2.0);
    Ok(rig.finish(&mut traffic, Cost::Repeats, back).await?.0)
}
