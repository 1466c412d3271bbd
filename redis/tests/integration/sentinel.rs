use watcher_redis::Redis;
use watcher_testkit::{RedisSentinel, eventually, free_port};

use crate::{client, ok, run};

async fn eventually_on(redis: &Redis, port: u16) {
    eventually("the client to reach the primary", async || {
        let info = run::<String>(redis, "INFO server").await;
        info.is_ok_and(|info| info.contains(&format!("tcp_port:{port}")))
    })
    .await;
}

#[tokio::test]
async fn a_dead_primary_is_replaced_although_a_listed_sentinel_is_down() {
    let mut servers = RedisSentinel::start().await.unwrap();
    let dead_first = format!("://127.0.0.1:{},", free_port().unwrap());
    let redis = client(&servers.url().replace("://", &dead_first));
    eventually_on(&redis, servers.primary().port()).await;

    servers.primary().process().kill();
    eventually_on(&redis, servers.replica().port()).await;
    ok(&redis, "SET k 1").await;
}

#[tokio::test]
async fn a_deposed_primary_is_left_while_it_still_answers() {
    let mut servers = RedisSentinel::start().await.unwrap();
    let redis = client(&servers.url());
    eventually_on(&redis, servers.primary().port()).await;
    // As behind a partition, Sentinel cannot demote it or close its connections.
    let old = client(&servers.primary().url());
    ok(&old, "ACL SETUSER default -slaveof -replicaof -client").await;

    servers.fail_over().await.unwrap();
    eventually_on(&redis, servers.replica().port()).await;
    ok(&old, "SET still-a-primary 1").await;
}

#[tokio::test]
async fn sentinels_have_their_own_login_and_name_an_unknown_service() {
    let servers = RedisSentinel::start().await.unwrap();
    let url = servers.url();
    let unknown = run::<()>(&client(&format!("{url}-typo")), "PING").await;
    assert!(unknown.unwrap_err().to_string().contains("main-typo"));

    let sentinel = client(&url.replace("+sentinel", "").replace("/main", ""));
    ok(&sentinel, "ACL SETUSER app on >secret +@all").await;
    ok(&sentinel, "ACL SETUSER default resetpass").await;
    assert!(run::<()>(&client(&url), "PING").await.is_err());
    let login = "sentinel_username=app&sentinel_password=secret";
    ok(&client(&format!("{url}?{login}")), "SET k 1").await;
}
