//! Reads one Redis pub/sub channel.
//!
//! Redis keeps no message, so every watcher listens all the time, and keeps what it hears until
//! the log's offset has passed it. One of them logs. When that one stalls, stops or dies, another
//! goes on from the offset. When nobody has heard what follows the offset, a gap is logged.

mod scribe;
mod tape;

use std::{convert::Infallible, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use redis::{Msg, RedisResult};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use watcher_redis::{Listener, Redis, RedisUrl};

use self::{
    scribe::Scribe,
    tape::{Message, Tape},
};
use super::Ingest;
use crate::{schema::Topic, store::StoreError, telemetry::Condition};

const RETRY: Duration = Duration::from_millis(200);
const ECHO_TIMEOUT: Duration = Duration::from_secs(5);
/// How long logging the rest may take once listening has ended.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub fn is_pattern(topic: &str) -> bool {
    topic.contains('*')
}

pub struct Reader {
    redis: Redis,
    topic: Topic,
    /// The channel that the watchers' marks go to.
    marks: String,
    ingest: Ingest,
    condition: Condition,
}

/// What one connection has heard.
struct Recording<'a> {
    reader: &'a Reader,
    /// Marks name it, since another server's listeners may hear another order.
    server: String,
    tape: Mutex<Tape>,
    /// The mark that this watcher has published and not heard yet.
    awaited: Mutex<Option<u64>>,
    news: Notify,
}

impl Reader {
    pub fn new(url: &RedisUrl, topic: &Topic, ingest: &Ingest, condition: Condition) -> Self {
        Self {
            redis: Redis::new(url),
            topic: topic.clone(),
            marks: ingest.store.keys().own("marks"),
            ingest: ingest.clone(),
            condition,
        }
    }

    pub async fn run(self, stop: CancellationToken) {
        while !stop.is_cancelled() {
            if let Err(error) = self.listen(&stop).await {
                self.condition.fail(error);
                stop.run_until_cancelled(sleep(RETRY)).await;
            }
        }
    }

    async fn listen(&self, stop: &CancellationToken) -> RedisResult<()> {
        let (topic, marks) = (&*self.topic.name, &*self.marks);
        let (channels, patterns) = match is_pattern(topic) {
            true => (vec![marks], vec![topic]),
            false => (vec![marks, topic], vec![]),
        };
        let open = Listener::open(&self.redis, &channels, &patterns);
        let Some(listener) = stop.run_until_cancelled(open).await.transpose()? else {
            return Ok(());
        };
        let recording = Recording {
            reader: self,
            server: listener.server(),
            tape: Mutex::default(),
            awaited: Mutex::default(),
            news: Notify::new(),
        };
        let mut scribe = Scribe::new(&recording);
        let log = async {
            recording.mark().await?;
            RedisResult::<Infallible>::Ok(scribe.run().await)
        };
        let ended = tokio::select! {
            error = listener.run(|message| recording.hear(&message)) => Err(error),
            Err(error) = log => Err(error),
            () = stop.cancelled() => Ok(()),
        };
        let _: Result<Result<(), StoreError>, _> = timeout(LAST_WORDS, scribe.finish()).await;
        ended
    }
}

impl Recording<'_> {
    fn hear(&self, message: &Msg) {
        let (channel, data) = (message.get_channel_name(), message.get_payload_bytes());
        // A wide pattern also matches the marks, and they are no events.
        if !(channel.contains("watcher:{") && channel.ends_with("}:marks")) {
            self.tape.lock().push_message(Message {
                channel: Bytes::copy_from_slice(channel.as_bytes()),
                data: Bytes::copy_from_slice(data),
            });
        } else if let Some(mark) = self.mark_in(data).filter(|_| !message.from_pattern()) {
            self.tape.lock().push_mark(mark);
            self.awaited.lock().take_if(|awaited| *awaited == mark);
        }
        self.news.notify_one();
    }

    /// A mark is `SERVER NUMBER`.
    fn mark_in(&self, data: &[u8]) -> Option<u64> {
        let number = str::from_utf8(data).ok()?.strip_prefix(&self.server)?;
        number.strip_prefix(' ')?.parse().ok()
    }

    /// Publishes a mark and waits to hear it, and so everything that was published before.
    async fn mark(&self) -> RedisResult<()> {
        let mark = *self.awaited.lock().insert(fastrand::u64(..));
        let mut publish = redis::cmd("PUBLISH");
        publish.arg((&self.reader.marks, format!("{} {mark}", self.server)));
        publish.exec_async(&mut self.reader.redis.clone()).await?;
        let heard = async {
            while self.awaited.lock().is_some() {
                self.news.notified().await;
            }
        };
        let unheard = |_| std::io::Error::other("what is published does not reach this listener");
        Ok(timeout(ECHO_TIMEOUT, heard).await.map_err(unheard)?)
    }
}
