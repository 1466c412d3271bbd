//! Reading dead letters back, for the operator's commands.

use std::collections::HashMap;

use anyhow::{Context, Result};
use rdkafka::{
    Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    error::KafkaError,
};
use tokio::sync::mpsc;
use watcher_redis::{Redis, RedisUrl};

use super::DeadLetter;
use crate::{
    config::{Infrastructure, KafkaUrl, SourceUrl},
    source::kafka::{TIMEOUT, client_config, partitions},
};

const PAGE: usize = 256;

/// Calls `visit` with each record of the dead-letter topic on every source, oldest first: with
/// the letter, or with `None` for a record that is not one.
pub async fn read_all(
    infrastructure: &Infrastructure,
    mut visit: impl AsyncFnMut(Option<DeadLetter>) -> Result<()>,
) -> Result<()> {
    let topic = &infrastructure.dlq_topic;
    let mut streams = vec![&infrastructure.redis];
    for source in &infrastructure.sources {
        match &source.url {
            SourceUrl::RedisStreams(url) if streams.contains(&url) => {}
            SourceUrl::RedisStreams(url) => streams.push(url),
            SourceUrl::Kafka(url) => {
                let (sender, mut letters) = mpsc::channel(PAGE);
                let arguments = (url.clone(), topic.clone());
                let reader = move || read_topic(&arguments.0, &arguments.1, &sender);
                let reader = tokio::task::spawn_blocking(reader);
                while let Some(letter) = letters.recv().await {
                    visit(letter).await?;
                }
                let read = reader.await?;
                read.with_context(|| format!("cannot read {topic} from {url:?}"))?;
            }
        }
    }
    for url in streams {
        read_stream(url, topic, &mut visit).await?;
    }
    Ok(())
}

async fn read_stream(
    url: &RedisUrl,
    topic: &str,
    visit: &mut impl AsyncFnMut(Option<DeadLetter>) -> Result<()>,
) -> Result<()> {
    let (mut redis, mut start) = (Redis::new(url), "-".to_owned());
    loop {
        let page: Vec<(String, HashMap<Vec<u8>, Vec<u8>>)> = redis::cmd("XRANGE")
            .arg((topic, &start, "+", "COUNT", PAGE))
            .query_async(&mut redis)
            .await
            .with_context(|| format!("cannot read {topic} from {url}"))?;
        if page.is_empty() {
            return Ok(());
        }
        for (id, fields) in page {
            let data = fields.get(&b"data"[..]);
            visit(data.and_then(|json| DeadLetter::from_json(json))).await?;
            start = format!("({id}");
        }
    }
}

fn read_topic(
    url: &KafkaUrl,
    topic: &str,
    letters: &mpsc::Sender<Option<DeadLetter>>,
) -> Result<()> {
    // librdkafka wants a group's name, though this consumer joins none and commits nothing.
    let consumer: BaseConsumer = client_config(url, &[("group.id", "watcher.dlq")])
        .set("enable.auto.commit", "false")
        .set("enable.partition.eof", "true")
        .create()?;
    for partition in partitions(&consumer, topic)?.unwrap_or_default() {
        let mut assignment = TopicPartitionList::new();
        assignment.add_partition_offset(topic, partition, Offset::Beginning)?;
        consumer.assign(&assignment)?;
        loop {
            match consumer
                .poll(TIMEOUT * 5)
                .context("Kafka does not answer")?
            {
                Err(KafkaError::PartitionEOF(_)) => break,
                message => {
                    letters.blocking_send(message?.payload().and_then(DeadLetter::from_json))?
                }
            }
        }
    }
    Ok(())
}
