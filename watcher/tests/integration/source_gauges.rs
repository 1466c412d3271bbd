//! `watcher_source_lag` and `watcher_dead_letter_depth`.

use rdkafka::{mocking::MockCluster, producer::FutureRecord};

use crate::harness::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_and_a_topic_that_cannot_be_logged_show_as_lag() {
    let cluster = MockCluster::new(1).unwrap();
    for topic in ["orders", "subscriptions.dlq"] {
        cluster.create_topic(topic, 2, 1).unwrap();
    }
    let (address, redis) = (
        cluster.bootstrap_servers(),
        RedisServer::start().await.unwrap(),
    );
    let other = RedisServer::start().await.unwrap();
    let flags = format!("--source kafka://{address} --source other={}", other.url());
    let deployment = Deployment::new(&redis.url(), &flags);
    let field = r#"refunds: Order! @watch(topics: ["refunds"], source: "other")"#;
    let schema = format!("{SCHEMA} extend type Subscription {{ {field} }}");
    deployment.write("shop.graphql", &schema);
    let watcher = deployment.start().await;
    let (kafka, db) = (Broker::new(&address, &[]), Db::new(&redis.url()));
    assert_eq!(watcher.metric("source_lag").await, 0);
    assert_eq!(watcher.metric("dead_letter_depth").await, 0);
    kafka
        .send(FutureRecord::to("orders").partition(1).payload("not JSON"))
        .await;
    watcher.await_metric("dead_letters_total", 1).await;

    // Out of memory, Redis keeps the leases and takes no event.
    db.run("CONFIG", ("SET", "maxmemory", 1)).await;
    kafka.publish(1..=3).await;
    Db::new(&other.url())
        .publish_to("refunds", serde_json::json!({}))
        .await;
    watcher.await_metric("source_lag", 4).await;
    let (_, page) = watcher.get("/metrics").await;
    assert_contains(
        &page,
        r#"watcher_source_lag{subgraph="shop",source="other"} 1"#,
    );
    watcher.await_metric("dead_letter_depth", 1).await;

    db.run("CONFIG", ("SET", "maxmemory", 0)).await;
    watcher.await_metric("source_lag", 0).await;
}
