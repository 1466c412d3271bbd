//! The loop that moves messages from one queue into the log.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures_util::{FutureExt, StreamExt};
use lapin::{Channel, Consumer, message::Delivery, options::BasicAckOptions};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use watcher_proto::Position;

use super::{
    acks::Acks,
    link::{Link, close, describe, promptly, short},
    message,
    queue::Queue,
    recent::{self, Fingerprint, Recent},
};
use crate::{
    config::AmqpUrl,
    schema::Topic,
    source::{
        batch::Batch,
        ingest::{Ingest, offset_field},
    },
    store::{OffsetMove, StoreError},
    telemetry::Condition,
};

const POLL: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_millis(500);
/// No consumer is told that its queue has been unbound.
const REBIND_EVERY: Duration = Duration::from_secs(5);
/// A reader that cannot write to the log for this long leaves the queue to another.
const GIVE_UP_AFTER: Duration = Duration::from_secs(10);

pub struct Reader {
    link: Link,
    queue: Queue,
    ingest: Ingest,
    condition: Condition,
}

impl Reader {
    pub fn new(
        url: &AmqpUrl,
        group: &str,
        topic: &Topic,
        ingest: &Ingest,
        condition: Condition,
    ) -> Self {
        Self {
            link: Link::new(url),
            queue: Queue::new(group, topic),
            ingest: ingest.clone(),
            condition,
        }
    }

    pub async fn run(mut self, stop: CancellationToken) {
        while let Err(error) = self.consume(&stop).await {
            let pause = match error.downcast_ref() {
                Some(StoreError::Overtaken | StoreError::NewEpoch) => POLL,
                _ => {
                    self.condition.fail(format!("{error:#}"));
                    RETRY
                }
            };
            stop.run_until_cancelled(sleep(pause)).await;
        }
    }

    /// Reads on one channel, in one epoch. Returns `Ok` only when stopped.
    async fn consume(&mut self, stop: &CancellationToken) -> Result<()> {
        let epoch = self.ingest.standing.borrow().epoch;
        let Some(opened) = stop.run_until_cancelled(self.open(epoch)).await else {
            return Ok(());
        };
        let (channel, consumer) = opened?;
        let mut session = Session {
            reader: self,
            stop,
            epoch,
            channel,
            consumer,
            acks: Acks::new(self.link.url.prefetch),
            receipt: None,
            recent: Recent::default(),
            inherited: None,
        };
        let outcome = session.read().await;
        // Whatever is logged and not acknowledged comes again. After a handover nothing should,
        // and the log has it. After a new epoch the log may not.
        if stop.is_cancelled() && session.check_epoch().is_ok() {
            let tag = session.acks.release();
            let _ = session.acknowledge(tag).await;
        }
        // Before the consumer is dropped, or the next would start ahead of what this one returns.
        close(&session.channel).await;
        outcome
    }

    async fn open(&mut self, epoch: u64) -> Result<(Channel, Consumer)> {
        if epoch == 0 {
            return Err(StoreError::NewEpoch.into());
        }
        self.queue.anchor(&self.link, &self.ingest, epoch).await?;
        let (channel, queue) = (self.link.channel().await?, short(&self.queue.name)?);
        promptly(channel.basic_qos(self.link.url.prefetch, Default::default())).await?;
        let consume =
            channel.basic_consume(queue, "".into(), Default::default(), Default::default());
        let consumer = promptly(consume).await?;
        self.condition.pass();
        Ok((channel, consumer))
    }
}

struct Session<'a> {
    reader: &'a Reader,
    stop: &'a CancellationToken,
    epoch: u64,
    channel: Channel,
    consumer: Consumer,
    acks: Acks,
    /// What the last batch of any watcher stored, as far as this one knows.
    receipt: Option<String>,
    recent: Recent,
    /// What the last reader logged and may not have acknowledged. Read when first needed.
    inherited: Option<HashSet<Fingerprint>>,
}

impl Session<'_> {
    async fn read(&mut self) -> Result<()> {
        let (Reader { link, queue, .. }, mut bound_at) = (self.reader, Instant::now());
        while !self.stop.is_cancelled() {
            self.check_epoch()?;
            if let Some((batch, tag)) = self.receive().await? {
                let head = self.append(batch, tag).await?;
                self.acks.note(head, tag);
            }
            self.acknowledge_delivered().await?;
            if bound_at.elapsed() >= REBIND_EVERY {
                queue.bind(&self.channel, &link.url).await?;
                bound_at = Instant::now();
            }
        }
        Ok(())
    }

    fn check_epoch(&self) -> Result<(), StoreError> {
        let is_same = self.reader.ingest.standing.borrow().epoch == self.epoch;
        is_same.then_some(()).ok_or(StoreError::NewEpoch)
    }

    /// Waits briefly for one message and takes all that have arrived, with the last one's tag.
    async fn receive(&mut self) -> Result<Option<(Batch, u64)>> {
        let (mut batch, mut tag) = (self.reader.ingest.batch(), None);
        let mut next = timeout(POLL, self.consumer.next()).await.ok();
        while let Some(delivery) = next.take() {
            let delivery = delivery.context("RabbitMQ has cancelled the consumer")?;
            let delivery = delivery.map_err(describe)?;
            if !self.is_logged(&delivery).await? {
                message::push(&mut batch, &self.reader.queue.topic, &delivery);
            }
            tag = Some(delivery.delivery_tag);
            if !batch.is_full() {
                next = self.consumer.next().now_or_never();
            }
        }
        Ok(tag.map(|tag| (batch, tag)))
    }

    async fn is_logged(&mut self, delivery: &Delivery) -> Result<bool, StoreError> {
        let Some(fingerprint) = recent::fingerprint(delivery) else {
            return Ok(false);
        };
        self.recent.push(fingerprint);
        if !delivery.redelivered {
            return Ok(false);
        }
        if self.inherited.is_none() {
            let offsets = self.reader.ingest.store.offsets().await?;
            let receipt = offsets.get(&self.receipt_field());
            self.inherited = Some(recent::listed_in(receipt.map_or("", String::as_str)));
        }
        Ok(self
            .inherited
            .as_mut()
            .is_some_and(|logged| logged.remove(&fingerprint)))
    }

    fn receipt_field(&self) -> String {
        offset_field(&self.reader.queue.topic, "receipt")
    }

    /// Messages have no offsets, so each batch stores a receipt. That also shows whether an append
    /// whose answer was lost took place.
    async fn append(&mut self, mut batch: Batch, tag: u64) -> Result<Position> {
        let Reader {
            ingest, condition, ..
        } = self.reader;
        let mut change = [OffsetMove {
            field: self.receipt_field(),
            expected: self.receipt.take(),
            new: self.recent.receipt(self.acks.owed(tag)),
        }];
        let mut began = Instant::now();
        loop {
            let attempt = async {
                match ingest.append(self.epoch, &mut batch, &change).await {
                    Err(StoreError::Overtaken) => {}
                    appended => return appended,
                }
                let [
                    OffsetMove {
                        field,
                        expected,
                        new,
                    },
                ] = &mut change;
                *expected = ingest.store.offsets().await?.remove(field);
                match expected.as_ref() == Some(new) {
                    true => ingest.store.head().await,
                    false => Err(StoreError::Overtaken),
                }
            };
            match attempt.await {
                Ok(head) => {
                    self.receipt = Some(change[0].new.clone());
                    condition.pass();
                    return Ok(head);
                }
                Err(StoreError::Overtaken) => {}
                Err(error) if self.stop.is_cancelled() => return Err(error.into()),
                Err(error @ StoreError::NewEpoch) => return Err(error.into()),
                Err(error) if error.is_pause() => {
                    ingest.pause().await;
                    began = Instant::now();
                }
                Err(error) if began.elapsed() > GIVE_UP_AFTER => return Err(error.into()),
                Err(error) => {
                    condition.fail(error);
                    sleep(POLL).await;
                }
            }
            self.acknowledge_delivered().await?;
        }
    }

    async fn acknowledge_delivered(&mut self) -> Result<()> {
        let standing = *self.reader.ingest.standing.borrow();
        if standing.epoch != self.epoch {
            return Err(StoreError::NewEpoch.into());
        }
        let tag = self.acks.poll(standing.delivered);
        self.acknowledge(tag).await
    }

    async fn acknowledge(&self, tag: Option<u64>) -> Result<()> {
        let Some(tag) = tag else { return Ok(()) };
        promptly(
            self.channel
                .basic_ack(tag, BasicAckOptions { multiple: true }),
        )
        .await
    }
}
