//! Kafka as the source. Most tests run on librdkafka's in-process cluster, where joining a group
//! takes three seconds, so each tells a longer story.

use rdkafka::{
    Offset,
    message::{Header, OwnedHeaders},
    mocking::MockCluster,
    producer::{DefaultProducerContext, FutureRecord, Producer},
    types::RDKafkaRespErr,
};
use serde_json::{Value, json};
use watcher_testkit::{KafkaServer, PATIENCE};

use crate::harness::*;

type Cluster = MockCluster<'static, DefaultProducerContext>;

/// A cluster with these topics of two partitions, a publisher, and the flag that names it.
fn cluster(topics: &[&str]) -> (Cluster, Broker, String) {
    let cluster = MockCluster::new(1).unwrap();
    for topic in topics {
        cluster.create_topic(topic, 2, 1).unwrap();
    }
    let address = cluster.bootstrap_servers();
    (
        cluster,
        Broker::new(&address, &[]),
        format!("--source kafka://{address}"),
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_first_start_begins_at_the_end_skips_tombstones_and_waits_for_a_missing_topic() {
    let (cluster, broker, source) = cluster(&["orders", "subscriptions.dlq"]);
    broker.publish(0..=0).await;
    let stack = Stack::start(&source).await;
    let query = "subscription { activity { n key trace } }";
    let subscriber = stack.add(stack.router.subscriber().asking(query)).await;
    let order = || FutureRecord::to("orders").partition(0).key("k");

    let trace = OwnedHeaders::new().insert(Header {
        key: "trace",
        value: Some("t"),
    });
    broker
        .send(order().payload(r#"{"n":1}"#).headers(trace))
        .await;
    broker.send(order()).await;
    broker.send(order().payload("not JSON")).await;
    broker.publish(2..=3).await;

    subscriber.expect("1 2 3").await;
    let first = json!({ "n": 1, "key": "k", "trace": "t" });
    assert_eq!(subscriber.payload(0)["data"]["activity"], first);
    stack.watcher.await_metric("tombstones_total", 1).await;
    let listed = stack
        .deployment
        .output_of(&format!("dlq list --json {source}"))
        .await;
    let letter: Value = listed.parse().unwrap();
    assert_eq!(letter["origin"]["offset"], "0:3");
    assert!(
        stack.db.dead_letters().await.is_empty(),
        "it belongs in Kafka"
    );

    stack
        .watcher
        .await_log("topic refunds does not exist")
        .await;
    cluster.create_topic("refunds", 1, 1).unwrap();
    broker
        .send(FutureRecord::to("refunds").payload(r#"{"n":4}"#))
        .await;
    subscriber.expect("1 2 3 4").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn commits_trail_delivery_so_an_emptied_redis_loses_nothing() {
    let (_cluster, broker, source) = cluster(&["orders", "refunds"]);
    let stack = Stack::start(&source).await;
    let (slow, brisk) = (stack.subscribe().await, stack.witness().await);
    slow.answer_event(2, 429);
    broker.publish(1..=1).await;
    eventually("a commit", async || broker.committed() == Offset::Offset(1)).await;

    broker.publish(2..=4).await;
    brisk.expect("1 2 3 4").await;
    brisk.await_checks(10).await;
    assert_eq!(broker.committed(), Offset::Offset(1));

    stack.db.run("FLUSHALL", "SYNC").await;
    broker.publish(5..=5).await;
    brisk.expect_at_least_once("1 2 3 4 5").await;
    slow.accept_all();

    slow.expect_at_least_once("1 2 3 4 5").await;
    assert!(!slow.story().contains("EVENTS_LOST"), "{}", slow.story());
    eventually("a commit", async || broker.committed() == Offset::Offset(5)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn what_redis_forgets_is_read_again_and_a_forgotten_cursor_rewinds() {
    let (_cluster, broker, source) = cluster(&["orders", "refunds"]);
    let mut stack = Stack::start(&source).await;
    let subscriber = stack.subscribe().await;
    broker.publish(1..=1).await;
    subscriber.expect("1").await;
    stack.db.run("SAVE", &[""; 0]).await;
    broker.publish(2..=3).await;
    eventually("a commit", async || broker.committed() == Offset::Offset(3)).await;

    stack.redis.restart().await.unwrap();
    broker.publish(4..=4).await;

    subscriber.expect_at_least_once("1 2 3 4").await;
    assert!(!subscriber.story().contains("EVENTS_LOST"));
    stack.watcher.await_ready().await;
    stack
        .resume(&subscriber.cursor(2))
        .await
        .expect("2 3 4")
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn while_kafka_is_unreachable_ready_says_so_and_sigterm_still_hands_over() {
    let (cluster, broker, source) = cluster(&["orders", "refunds"]);
    let mut stack = Stack::start(&source).await;
    let subscriber = stack.witness().await;
    subscriber.answer_event(2, 429);
    broker.publish(1..=2).await;
    subscriber.await_attempt(2).await;

    cluster.broker_down(1).unwrap();
    let successor = stack.deployment.spawn();
    stack.watcher.await_unready("Kafka").await;
    stack.watcher.stop().await;
    subscriber.accept_all();

    subscriber.expect("1 2").await;
    successor.await_unready("Kafka").await;
    cluster.broker_up(1).unwrap();
    successor.await_ready().await;
    broker.publish(3..=3).await;
    subscriber.expect("1 2 3").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Apache Kafka"]
async fn real_kafka_gives_a_late_topic_every_codec_and_only_committed_records() {
    let kafka = KafkaServer::start().await.unwrap();
    let source = format!("--source {}", kafka.url());
    let stack = Stack::start(&source).await;
    let subscriber = stack.subscribe().await;
    stack.watcher.await_log("topic orders does not exist").await;

    for (n, codec) in (1..).zip(["none", "gzip", "snappy", "lz4", "zstd"]) {
        let broker = Broker::new(&kafka.address(), &[("compression.type", codec)]);
        broker.publish(n..=n).await;
    }
    subscriber.expect("1 2 3 4 5").await;

    let broker = Broker::new(&kafka.address(), &[("transactional.id", "shop")]);
    broker.producer.init_transactions(PATIENCE).unwrap();
    broker.producer.begin_transaction().unwrap();
    broker.publish(90..=92).await;
    broker.producer.abort_transaction(PATIENCE).unwrap();
    subscriber.answer_event(6, 400);
    broker.producer.begin_transaction().unwrap();
    broker.publish(6..=7).await;
    broker.producer.commit_transaction(PATIENCE).unwrap();
    subscriber.expect("1 2 3 4 5 EVENT_DEAD_LETTERED 7").await;

    assert!(
        stack.db.dead_letters().await.is_empty(),
        "it belongs in Kafka"
    );
    subscriber.accept_all();
    let report = stack
        .deployment
        .output_of(&format!("dlq replay {source}"))
        .await;
    assert_contains(&report, "Replayed 1 of 1");
    subscriber.expect("1 2 3 4 5 EVENT_DEAD_LETTERED 7 6").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn after_kafka_refuses_a_dead_letter_the_next_go_straight_to_redis() {
    let (cluster, broker, source) = cluster(&["orders", "subscriptions.dlq"]);
    let answer = |error| cluster.topic_error("subscriptions.dlq", error).unwrap();
    answer(RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED);
    let stack = Stack::start(&source).await;
    let subscriber = stack.subscribe().await;
    for n in 1..=2 {
        broker
            .send(FutureRecord::to("orders").partition(0).payload("not JSON"))
            .await;
        broker.publish(n..=n).await;
        subscriber.expect(&numbers(1..=n)).await;
        // Kafka would take the second.
        answer(RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR);
    }
    assert_eq!(stack.db.dead_letters().await.len(), 2);
}
