//! Redis pub/sub as the source, and several sources at once.

use std::{cell::Cell, ops::RangeInclusive, time::Duration};

use serde_json::json;
use watcher_testkit::{RedisCluster, RedisSentinel};

use crate::harness::*;

fn source(redis_url: &str) -> String {
    format!(
        "--source {}",
        redis_url.replacen("redis", "redis+pubsub", 1)
    )
}

async fn publish(db: &Db, numbers: RangeInclusive<u32>) {
    for n in numbers {
        db.run("PUBLISH", ("orders", json!({ "n": n }).to_string()))
            .await;
    }
}

#[tokio::test]
async fn named_sources_work_at_once_each_with_its_own_dead_letters() {
    let (redis, other) = (
        RedisServer::start().await.unwrap(),
        RedisServer::start().await.unwrap(),
    );
    let flags = source(&other.url()).replace("--source ", "--source live=");
    let deployment = Deployment::new(&redis.url(), &flags);
    // What graphql-redis-subscriptions sends is the JSON of `{ FIELD: value }`.
    let field =
        r#"moved: Order! @watch(topics: ["orders.*"], source: "live") @from(path: "moved")"#;
    let schema = format!("{SCHEMA} extend type Subscription {{ {field} }}");
    deployment.write("shop.graphql", &schema);
    let (watcher, router) = (deployment.start().await, Router::start().await);
    let streamed = router.subscriber();
    let heard = router
        .subscriber()
        .asking("subscription { moved { n key } }");
    for subscriber in [&streamed, &heard] {
        watcher.subscribe(subscriber).await.assert_accepted();
    }

    let (db, live) = (Db::new(&redis.url()), Db::new(&other.url()));
    live.run("PUBLISH", ("orders.eu", "not JSON")).await;
    live.run("PUBLISH", ("orders.eu", r#"{"moved":{"n":7}}"#))
        .await;
    db.publish(1..=2).await;

    streamed.expect("1 2").await;
    heard.expect("7").await;
    assert_eq!(heard.payload(0)["data"]["moved"]["key"], "orders.eu");
    assert_eq!(live.dead_letters().await[0]["event"]["data"], "not JSON");
    assert!(db.dead_letters().await.is_empty());
    watcher.await_metric("dead_letter_depth", 1).await;
}

#[tokio::test]
async fn a_reload_a_rolling_restart_and_a_kill_lose_nothing_and_raise_no_alarm() {
    let redis = RedisServer::start().await.unwrap();
    let (url, flags) = (redis.url(), source(&redis.url()));
    let mut stack = Stack::on(url, redis, &flags).await;
    let subscriber = stack.subscribe().await;

    let (count, is_over) = (Cell::new(0), Cell::new(false));
    let traffic = async {
        while !is_over.get() {
            count.set(count.get() + 1);
            publish(&stack.db, count.get()..=count.get()).await;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let restart = async {
        let schema = SCHEMA.replace("refunds", "returns");
        stack.deployment.write("shop.graphql", &schema);
        stack.watcher.await_metric("schema_reloads_total", 1).await;
        let mut second = stack.deployment.start().await;
        stack.watcher.stop().await;
        let third = stack.deployment.start().await;
        second.stop().await;
        is_over.set(true);
        third
    };
    let ((), mut third) = tokio::join!(traffic, restart);
    let count = count.get();
    subscriber.expect(&numbers(1..=count)).await;

    let _fourth = stack.deployment.start().await;
    third.process.kill();
    publish(&stack.db, count + 1..=count + 3).await;
    subscriber
        .expect_at_least_once(&numbers(1..=count + 3))
        .await;
    assert!(!subscriber.story().contains("EVENTS_LOST"));
}

#[tokio::test]
async fn every_lapse_in_listening_is_announced() {
    let mut broker = RedisServer::start().await.unwrap();
    let mut stack = Stack::start(&source(&broker.url())).await;
    let (db, subscriber) = (Db::new(&broker.url()), stack.subscribe().await);
    publish(&db, 1..=1).await;
    subscriber.expect("1").await;

    stack.watcher.stop().await;
    publish(&db, 2..=2).await;
    let watcher = stack.deployment.start().await;
    publish(&db, 3..=3).await;
    subscriber.expect("1 EVENTS_LOST 3").await;

    broker.process().kill();
    watcher.await_unready("Redis channel orders").await;
    broker.restart().await.unwrap();
    subscriber.expect("1 EVENTS_LOST 3 EVENTS_LOST").await;

    db.await_writable().await;
    publish(&db, 4..=4).await;
    subscriber.expect("1 EVENTS_LOST 3 EVENTS_LOST 4").await;
    stack.db.run("FLUSHALL", "SYNC").await;
    let has_third = async || subscriber.story().matches("EVENTS_LOST").count() == 3;
    eventually("the loss of the log to be announced", has_third).await;
}

#[tokio::test]
async fn a_cluster_is_heard_whichever_node_is_published_to() {
    let cluster = RedisCluster::start().await.unwrap();
    let stack = Stack::start(&source(&cluster.url())).await;
    let subscriber = stack.subscribe().await;
    for (n, node) in (1..).zip(cluster.url().split(['/', ',']).skip(2)) {
        publish(&Db::new(&format!("redis://{node}")), n..=n).await;
        subscriber.expect(&numbers(1..=n)).await;
    }
    assert_ne!(subscriber.story(), "");
}

#[tokio::test]
async fn a_failover_is_followed_and_announced() {
    let sentinel = RedisSentinel::start().await.unwrap();
    let stack = Stack::start(&source(&sentinel.url())).await;
    let subscriber = stack.subscribe().await;
    sentinel.fail_over().await.unwrap();
    subscriber.expect("EVENTS_LOST").await;
    publish(&Db::new(&sentinel.url()), 1..=1).await;
    subscriber.await_event(1).await;
}
