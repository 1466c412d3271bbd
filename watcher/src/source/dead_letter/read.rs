//! Reading dead letters back, for the operator's commands.

use std::collections::HashMap;

use anyhow::{Context, Result};
use tokio::sync::mpsc;
use watcher_redis::{Redis, RedisUrl};

use super::{DeadLetter, places};
use crate::{
    config::{Infrastructure, SourceUrl},
    source::kafka::Observer,
};

const PAGE: usize = 256;

type Fields = HashMap<Vec<u8>, Vec<u8>>;

/// Calls `visit` with each record of the dead-letter topic on every source, oldest first: with
/// the letter, or with `None` for a record that is not one.
pub async fn read_all(
    infrastructure: &Infrastructure,
    mut visit: impl AsyncFnMut(Option<DeadLetter>) -> Result<()>,
) -> Result<()> {
    let topic = &infrastructure.dlq_topic;
    for place in places(infrastructure) {
        let failure = || format!("cannot read {topic} from {place}");
        match &place {
            SourceUrl::RedisStreams(url) | SourceUrl::RedisPubSub(url) => {
                read_stream(url, topic, &mut visit).await?;
            }
            SourceUrl::Kafka(url) => {
                let (sender, mut letters) = mpsc::channel(PAGE);
                let (url, topic) = (url.clone(), topic.clone());
                let send =
                    move |json: &[u8]| Ok(sender.blocking_send(DeadLetter::from_json(json))?);
                let reader = move || Observer::read(&url, &topic, send);
                let reader = tokio::task::spawn_blocking(reader);
                while let Some(letter) = letters.recv().await {
                    visit(letter).await?;
                }
                reader.await?.with_context(failure)?;
            }
            #[cfg(feature = "rabbitmq")]
            SourceUrl::RabbitMq(url) => {
                let letters = crate::source::rabbitmq::browse(url, topic).await;
                for json in letters.with_context(failure)? {
                    visit(DeadLetter::from_json(&json)).await?;
                }
            }
        }
    }
    Ok(())
}

async fn read_stream(
    url: &RedisUrl,
    topic: &str,
    visit: &mut impl AsyncFnMut(Option<DeadLetter>) -> Result<()>,
) -> Result<()> {
    let (mut redis, mut start) = (Redis::new(url), "-".to_owned());
    // A replay can add letters, which must not be visited in turn.
    let newest = redis::cmd("XREVRANGE")
        .arg((topic, "+", "-", "COUNT", 1))
        .query_async(&mut redis)
        .await;
    let newest: Vec<(String, Fields)> =
        newest.with_context(|| format!("cannot read {topic} from {url}"))?;
    let Some((end, _)) = newest.first() else {
        return Ok(());
    };
    loop {
        let page: Vec<(String, Fields)> = redis::cmd("XRANGE")
            .arg((topic, &start, end, "COUNT", PAGE))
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
