//! The client against real servers.

#![allow(clippy::unwrap_used)]

mod cluster;
mod sentinel;
mod single;

use std::time::Duration;

use redis::{FromRedisValue, RedisResult};
use watcher_redis::Redis;
use watcher_testkit::{PATIENCE, RedisServer, eventually};

/// A client that does not time out on a busy machine.
fn client(url: &str) -> Redis {
    Redis::new(&url.parse().unwrap()).dedicated(PATIENCE)
}

fn command(line: &str) -> redis::Cmd {
    let mut command = redis::Cmd::new();
    command.arg(line.split(' ').collect::<Vec<_>>());
    command
}

async fn run<T: FromRedisValue>(redis: &Redis, line: &str) -> RedisResult<T> {
    command(line).query_async(&mut redis.clone()).await
}

async fn ok(redis: &Redis, line: &str) {
    run::<()>(redis, line).await.unwrap();
}

/// Cuts the connection under a command that `server` has received, and expects an error: a resent
/// command would block again instead.
async fn assert_not_resent(redis: &Redis, server: &RedisServer, key: &str) {
    let admin = client(&server.url());
    let blocked = format!("BLPOP {key} 0");
    let redis = redis.dedicated(Duration::from_secs(120));
    let (reply, ()) = tokio::join!(run::<()>(&redis, &blocked), async {
        eventually("the command to block", async || {
            let info: String = run(&admin, "INFO clients").await.unwrap();
            info.contains("blocked_clients:1")
        })
        .await;
        ok(&admin, "CLIENT KILL TYPE normal").await;
    });
    assert!(reply.unwrap_err().is_io_error());
    let stats: String = run(&admin, "INFO commandstats").await.unwrap();
    assert!(stats.contains("cmdstat_blpop:calls=1,"), "{stats}");
    ok(&redis, &format!("SET {key} 1")).await;
}

async fn assert_each_answers_in_order(redis: &Redis) {
    let commands = |line: fn(i64) -> String| (0..600).map(|n| command(&line(n))).collect();
    let writes = redis.each(commands(|n| format!("SET key{n} {n}")));
    writes.await.unwrap();
    let replies = redis.each(commands(|n| format!("INCR key{n}"))).await;
    let expected: Vec<_> = (1..=600).map(redis::Value::Int).collect();
    assert_eq!(replies.unwrap(), expected);

    assert_eq!(redis.each(Vec::new()).await.unwrap(), []);
    assert!(redis.each(vec![command("LLEN key1")]).await.is_err());
}
