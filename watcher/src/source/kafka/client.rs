//! Kafka clients, and what they can be asked.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use parking_lot::Mutex;
use rdkafka::{
    ClientConfig, ClientContext, TopicPartitionList,
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    error::{KafkaError, KafkaResult},
    types::RDKafkaRespErr,
};

use crate::config::KafkaUrl;

/// How long a broker has to answer a question.
pub const TIMEOUT: Duration = Duration::from_secs(2);

pub type GroupConsumer = BaseConsumer<Group>;

/// The settings of any client: `defaults`, then the operator's properties.
pub fn client_config(url: &KafkaUrl, defaults: &[(&str, &str)]) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &url.brokers);
    config.set("client.id", "watcher");
    config.set("reconnect.backoff.max.ms", "1000");
    let properties = url.properties.iter().map(|(k, v)| (&k[..], &v[..]));
    for (name, value) in defaults.iter().copied().chain(properties) {
        config.set(name, value);
    }
    config
}

/// Names a property that librdkafka would refuse, without quoting its value.
pub fn check_properties(url: &KafkaUrl) -> Result<(), String> {
    match client_config(url, &[]).create_native_config() {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientConfig(_, _, name, _)) => Err(format!(
            "{url:?}: the Kafka property {name} is unknown or has an unusable value"
        )),
        Err(error) => Err(format!("{url:?}: {error}")),
    }
}

pub fn group_consumer(url: &KafkaUrl, group: &str) -> KafkaResult<GroupConsumer> {
    let defaults = [
        ("group.id", group),
        ("isolation.level", "read_committed"),
        // The shortest session that a broker allows by default: it is how long the partitions of
        // a killed watcher wait.
        ("session.timeout.ms", "6000"),
        ("heartbeat.interval.ms", "500"),
        // How soon new topics and partitions are found.
        ("topic.metadata.refresh.interval.ms", "2000"),
        ("fetch.wait.max.ms", "100"),
        ("fetch.queue.backoff.ms", "10"),
        ("queued.max.messages.kbytes", "16384"),
    ];
    client_config(url, &defaults)
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("auto.offset.reset", "error")
        .set("group.protocol", "classic")
        .set("partition.assignment.strategy", "roundrobin")
        .create_with_context(Group::default())
}

/// A topic's partitions, or `None` if it does not exist.
pub fn partitions<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    topic: &str,
) -> KafkaResult<Option<Vec<i32>>> {
    let metadata = consumer.fetch_metadata(Some(topic), TIMEOUT)?;
    let Some(topic) = metadata.topics().first() else {
        return Ok(None);
    };
    match topic.error() {
        None => Ok(Some(topic.partitions().iter().map(|p| p.id()).collect())),
        Some(RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) => Ok(None),
        Some(error) => Err(KafkaError::MetadataFetch(error.into())),
    }
}

/// What the group has granted this member, and the last thing that the client complained of.
#[derive(Default)]
pub struct Group {
    granted: Mutex<Vec<(String, i32)>>,
    changed: AtomicBool,
    complaint: Mutex<Option<String>>,
}

impl Group {
    pub fn has_changed(&self) -> bool {
        self.changed.load(Ordering::Relaxed)
    }

    /// The granted topics and partitions. Clears [`Self::has_changed`].
    pub fn take_grant(&self) -> Vec<(String, i32)> {
        self.changed.store(false, Ordering::Relaxed);
        self.granted.lock().clone()
    }

    /// Says more than an error code does: "connection refused", "authentication failed".
    pub fn take_complaint(&self) -> Option<String> {
        self.complaint.lock().take()
    }
}

impl ClientContext for Group {
    fn error(&self, _: KafkaError, reason: &str) {
        *self.complaint.lock() = Some(reason.to_owned());
    }
}

impl ConsumerContext for Group {
    /// Takes no partition yet: the reader does, once it knows their offsets.
    fn rebalance(
        &self,
        consumer: &GroupConsumer,
        event: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        let mut granted = self.granted.lock();
        granted.clear();
        self.changed.store(true, Ordering::Relaxed);
        let answer = if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            let elements = partitions.elements();
            granted.extend(elements.iter().map(|e| (e.topic().into(), e.partition())));
            consumer.assign(&TopicPartitionList::new())
        } else {
            consumer.unassign()
        };
        if let Err(error) = answer {
            tracing::warn!("Kafka refused a rebalance: {error}");
        }
    }
}
