//! Debezium's own engine, between a PostgreSQL and a Kafka.

use std::{process::Command, time::Duration};

use serde_json::json;
use watcher_testkit::{KafkaServer, PostgresServer, Process, wait_for};

use super::{ROOT, start, subscribe, values};
use crate::harness::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Debezium, Kafka and PostgreSQL"]
async fn changes_match_on_the_row_and_a_delete_on_the_old_one_with_or_without_the_wrapper() {
    let kafka = KafkaServer::start().await.unwrap();
    let postgres = PostgresServer::start(SECRET).await.unwrap();
    let run = |sql| postgres.query(sql).unwrap();
    run("CREATE TABLE orders (n int PRIMARY KEY, user_id text, total numeric(9, 2))");
    run("ALTER TABLE orders REPLICA IDENTITY FULL; INSERT INTO orders VALUES (1, 'ada', 1.50)");

    let formats = "--format *.public.*=debezium";
    let stack = start(&format!("--source {} {formats}", kafka.url())).await;
    let mut subscribers = Vec::new();
    for field in ["bare", "wrapped"] {
        let selection = "{ n op total oldTotal }";
        let by_user = subscribe(&stack, &format!(r#"{field}(user: "ada") {selection}"#)).await;
        let by_key = subscribe(&stack, &format!("{field}(id: 2) {{ n }}")).await;
        subscribers.push((by_user, by_key));
    }

    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp"]);
    java.arg(format!("{ROOT}/.dev/debezium/*"));
    java.arg(format!("{ROOT}/e2e/formats/debezium/Capture.java"));
    java.args([&postgres.port().to_string(), SECRET, &kafka.address()]);
    let _debezium = Process::spawn(&mut java).unwrap();
    let has_begun = async || {
        let mut counts = subscribers.iter().map(|(by_user, _)| by_user.count("next"));
        counts.all(|count| count > 0).then_some(())
    };
    let limit = Duration::from_secs(180);
    wait_for("the snapshots", limit, has_begun).await.unwrap();

    run("INSERT INTO orders VALUES (2, 'bob', 2), (3, 'ada', 3)");
    run("UPDATE orders SET total = 4.25 WHERE n = 3");
    run("DELETE FROM orders WHERE n = 2; DELETE FROM orders WHERE n = 1");

    for (by_user, by_key) in &subscribers {
        let changes = [
            json!({ "n": 1, "op": "r", "total": 1.5, "oldTotal": null }),
            json!({ "n": 3, "op": "c", "total": 3.0, "oldTotal": null }),
            json!({ "n": 3, "op": "u", "total": 4.25, "oldTotal": 3.0 }),
            json!({ "n": 1, "op": "d", "total": 1.5, "oldTotal": 1.5 }),
        ];
        assert_eq!(values(by_user, 4).await, changes);
        by_key.expect("2 2").await;
    }
    stack.watcher.await_metric("tombstones_total", 4).await;
    assert_eq!(stack.watcher.metric("dead_letters_total").await, 0);
}
