use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;
use watcher_testkit::{RedisServer, eventually};

use crate::{assert_each_answers_in_order, assert_not_resent, client, ok, run};

#[tokio::test]
async fn passwords_users_and_databases_are_honoured() {
    let server = RedisServer::start_with(&["--requirepass", "p@ss"]).await;
    let server = server.unwrap();
    let as_user = |login, db| client(&format!("redis://{login}127.0.0.1:{}/{db}", server.port()));
    let admin = as_user(":p%40ss@", 2);
    ok(&admin, "ACL SETUSER app on >secret ~mine +get +select").await;
    ok(&admin, "SET mine 7").await;

    let app = as_user("app:secret@", 2);
    assert_eq!(run(&app, "GET mine").await, Ok(7));
    assert!(run::<()>(&app, "GET theirs").await.is_err());
    let elsewhere = as_user("app:secret@", 0);
    assert_eq!(run(&elsewhere, "GET mine").await, Ok(None::<u8>));
    for login in ["", "app:hunter2@"] {
        let error = run::<()>(&as_user(login, 0), "GET mine").await.unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }
}

#[tokio::test]
async fn concurrent_calls_share_one_connection() {
    let server = RedisServer::start().await.unwrap();
    let redis = client(&server.url());
    let ids = join_all((0..100).map(|_| run::<u64>(&redis, "CLIENT ID"))).await;
    assert!(ids.iter().all(|id| id.is_ok() && *id == ids[0]));
}

#[tokio::test]
async fn calls_fail_during_an_outage_and_the_first_after_it_succeeds() {
    let mut server = RedisServer::start().await.unwrap();
    let redis = client(&server.url());
    ok(&redis, "PING").await;
    server.process().kill();
    for _ in 0..3 {
        assert!(!run::<()>(&redis, "PING").await.unwrap_err().is_timeout());
    }
    server.restart().await.unwrap();
    ok(&redis, "PING").await;
}

#[tokio::test]
async fn a_restart_while_idle_costs_no_call() {
    let mut server = RedisServer::start().await.unwrap();
    let redis = client(&server.url());
    ok(&redis, "PING").await;
    server.restart().await.unwrap();
    sleep(Duration::from_millis(1100)).await;
    assert_eq!(run(&redis, "INCR calls").await, Ok(1));
}

#[tokio::test]
async fn repeated_time_outs_replace_the_connection() {
    let server = RedisServer::start().await.unwrap();
    let redis = client(&server.url()).dedicated(Duration::from_millis(200));
    eventually("a connection", async || {
        run::<()>(&redis, "PING").await.is_ok()
    })
    .await;
    let stuck = run::<()>(&redis, "BLPOP never 0").await;
    assert!(stuck.unwrap_err().is_timeout());
    // Nothing behind the BLPOP is ever answered, so this needs a new connection.
    eventually("an answer", async || {
        run::<()>(&redis, "PING").await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn readonly_replaces_the_connection_however_it_arrives() {
    let server = RedisServer::start().await.unwrap();
    let other = RedisServer::start().await.unwrap();
    let mut redis = client(&server.url());
    ok(&redis, &format!("REPLICAOF 127.0.0.1 {}", other.port())).await;
    let script = redis::Script::new("return redis.call('SET', KEYS[1], 1)");
    for form in ["command", "pipeline", "transaction", "script"] {
        let before: u64 = run(&redis, "CLIENT ID").await.unwrap();
        let mut pipe = redis::pipe();
        let write = match form {
            "command" => run(&redis, "SET k 1").await,
            "pipeline" => pipe.get("k").set("k", 1).exec_async(&mut redis).await,
            "transaction" => pipe.atomic().set("k", 1).exec_async(&mut redis).await,
            _ => script.key("k").invoke_async(&mut redis).await,
        };
        assert!(write.is_err(), "{form}");
        assert_ne!(run(&redis, "CLIENT ID").await, Ok(before), "{form}");
    }
}

#[tokio::test]
async fn a_command_is_not_resent() {
    let server = RedisServer::start().await.unwrap();
    assert_not_resent(&client(&server.url()), &server, "list").await;
}

#[tokio::test]
async fn each_answers_in_order() {
    let server = RedisServer::start().await.unwrap();
    assert_each_answers_in_order(&client(&server.url())).await;
}
