//! Kafka, as a publisher and an operator use it.

use std::ops::RangeInclusive;

use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    producer::{FutureProducer, FutureRecord},
};
use serde_json::json;
use watcher_testkit::PATIENCE;

pub struct Broker {
    pub producer: FutureProducer,
    config: ClientConfig,
}

impl Broker {
    pub fn new(address: &str, properties: &[(&str, &str)]) -> Self {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", address);
        config.set("reconnect.backoff.max.ms", "200");
        for (name, value) in properties {
            config.set(*name, *value);
        }
        let producer = config.create().unwrap();
        Self { producer, config }
    }

    pub async fn send(&self, record: FutureRecord<'_, str, str>) {
        let sent = tokio::time::timeout(PATIENCE, self.producer.send(record, PATIENCE));
        sent.await.unwrap().unwrap();
    }

    /// Publishes orders with these numbers to the first partition.
    pub async fn publish(&self, numbers: RangeInclusive<u32>) {
        for n in numbers {
            // A producer does not compress a batch that would not shrink.
            let event = json!({ "n": n, "padding": "x".repeat(1000) }).to_string();
            self.send(FutureRecord::to("orders").partition(0).payload(&event))
                .await;
        }
    }

    /// What the watchers' group has committed for the first partition of `orders`.
    pub fn committed(&self) -> Offset {
        let mut config = self.config.clone();
        let consumer: BaseConsumer = config.set("group.id", "watcher.shop").create().unwrap();
        let mut asked = TopicPartitionList::new();
        asked.add_partition("orders", 0);
        let answer = consumer.committed_offsets(asked, PATIENCE).unwrap();
        answer.elements()[0].offset()
    }
}
