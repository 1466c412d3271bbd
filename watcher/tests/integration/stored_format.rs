//! An upgrade finds what an earlier release stored, and must lose none of it.

use std::process::Stdio;

use serde_json::json;
use tokio::{io::AsyncWriteExt, process::Command};

use crate::harness::*;

const FORMAT_1: &str = include_str!("fixtures/format-1.redis");
/// The cursors that clients hold for the fixture's three events.
const CURSORS: [&str; 3] = [
    "103bb2cc3d80003bb2cc3e76800000000000089faec",
    "103bb2cc3d80003bb2cc3e96700000000000089faec",
    "103bb2cc3d80003bb2cc3e96700000000000189faec",
];

async fn redis_with(fixture: &str, router: &Router) -> RedisServer {
    let redis = RedisServer::start().await.unwrap();
    let info: redis::InfoDict = Db::new(&redis.url()).query("INFO", "server").await;
    let fixture = fixture.replace("{run_id}", &info.get::<String>("run_id").unwrap());
    let fixture = fixture.replace("{router}", &router.origin());
    let commands: Vec<_> = fixture
        .lines()
        .filter(|line| !line.starts_with('#'))
        .collect();

    let mut cli = Command::new("redis-cli");
    cli.args(["-u", &redis.url()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut cli = cli.spawn().unwrap();
    let input = cli.stdin.as_mut().unwrap();
    input
        .write_all(commands.join("\n").as_bytes())
        .await
        .unwrap();
    drop(cli.stdin.take());
    let replies = String::from_utf8(cli.wait_with_output().await.unwrap().stdout).unwrap();
    assert!(
        !replies.contains("ERR") && !replies.contains("Invalid"),
        "{replies}"
    );
    redis
}

#[tokio::test]
async fn format_one_opens_whole() {
    let router = Router::start().await;
    let current = router.subscriber_at("/current", "current", SECRET);
    let behind = router.subscriber_at("/behind", "behind", SECRET);
    let redis = redis_with(FORMAT_1, &router).await;

    let stack = Stack::on(redis.url(), redis, "").await;

    behind.expect("2 3").await;
    let order = json!({ "n": 2, "key": "k", "trace": "t", "cursor": CURSORS[1] });
    assert_eq!(behind.payload(0)["data"]["orders"], order);
    assert_eq!(stack.watcher.head().await, CURSORS[2]);
    let resumed = stack.resume(CURSORS[0]).await;
    let report = stack.deployment.output_of("dlq replay").await;
    assert_contains(&report, "d60f79f8c57536cc: replayed");
    stack.db.publish(4..=4).await;
    current.expect("1 4").await;
    behind.expect("2 3 4").await;
    resumed.expect("2 3 4").await;
}

#[tokio::test]
async fn a_newer_format_is_named_and_left_alone() {
    let router = Router::start().await;
    let redis = redis_with(&FORMAT_1.replace(":meta v 1", ":meta v 99"), &router).await;
    let (db, deployment) = (Db::new(&redis.url()), Deployment::new(&redis.url(), ""));
    let before = db.contents().await;

    let mut watcher = deployment.spawn();

    watcher.await_unready("newer").await;
    watcher.stop().await;
    assert_eq!(db.contents().await, before);
    assert_eq!(router.connections_opened(), 0);
}
