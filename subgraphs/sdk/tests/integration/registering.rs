use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use watcher_subgraph::{AllowList, Grant, MAX_REQUEST_BYTES, Refusal, Registrar};
use watcher_testkit::{RedisCluster, RedisSentinel, eventually};

use crate::{World, client, keys, registrar};

const QUERY: &str = "subscription { messages { text } }";
/// As docs/SUBGRAPHS.md gives it.
const ACL: &str = "~app:sub:* ~app:watcher:{chat}:log ~app:watcher:{chat}:meta \
    +multi +exec +del +hset +expire +xadd +hget +ping";

async fn register(registrar: &Registrar, request: Value, grant: Grant) -> Result<(), Refusal> {
    let request = serde_json::from_value(request).unwrap();
    registrar.register(&request, grant).await.map(drop)
}

impl World {
    async fn attempt(&self, registrar: &Registrar) -> Result<(), Refusal> {
        register(registrar, self.request(QUERY), Grant::default()).await
    }

    async fn registrar_with_acl(&self, rules: &str) -> Registrar {
        let create = format!("ACL SETUSER chat on >secret {rules}");
        self.run::<()>(&create).await;
        registrar(client(&self.server.url().replace("//", "//chat:secret@")))
    }

    async fn log(&self) -> Vec<Vec<String>> {
        let entries: Vec<(String, _)> = self.run("XRANGE app:watcher:{chat}:log - +").await;
        entries.into_iter().map(|(_, fields)| fields).collect()
    }
}

#[tokio::test]
async fn a_subscription_is_checked_stored_and_announced() {
    let world = World::start().await;
    let mut request = world.request(QUERY);
    request["variables"] = json!({ "id": u64::MAX });
    let expiry = UNIX_EPOCH + Duration::from_millis(1234);
    let grant = Grant::default()
        .force_match("user.id", 7)
        .expires_at(expiry);
    let registrar = world.registrar_with_acl(ACL).await;
    register(&registrar, request, grant).await.unwrap();

    let (headers, check) = world.checks.lock().unwrap().remove(0);
    assert_eq!(headers["content-type"], "application/json");
    assert_eq!(headers["subscription-protocol"], "callback/1.0");
    assert_eq!(
        check,
        json!({ "kind": "subscription", "action": "check", "id": "1", "verifier": "hunter2" })
    );
    let record = world.record().await;
    assert_eq!((&*record.subgraph, &*record.query), ("chat", QUERY));
    assert_eq!(record.variables, r#"{"id":18446744073709551615}"#);
    assert_eq!(record.forced_match.as_deref(), Some(r#"{"user.id":7}"#));
    assert_eq!(record.expires_at, Some(1234));
    let ttl: i64 = world.run(&format!("TTL {}", world.record_key())).await;
    assert!((61..=90).contains(&ttl), "{ttl}");
    let key = record.key().to_string();
    let announcement = ["register", &key, "nonce", &record.nonce];
    assert_eq!(world.log().await, [announcement]);

    world.attempt(&registrar).await.unwrap();
    let replacement = world.record().await;
    assert_ne!(replacement.nonce, record.nonce);
    assert_eq!(replacement.forced_match, None);
    assert_eq!(replacement.expires_at, None);
}

#[tokio::test]
async fn bad_callback_details_are_refused_before_any_call() {
    let world = World::start().await;
    let with_login = world.callback_url.replace("//", "//user:hunter2@");
    let too_long = format!("{}?{}", world.callback_url, "x".repeat(2048));
    for (field, value) in [
        ("verifier", json!(null)),
        ("verifier", json!("")),
        ("subscriptionId", json!("x".repeat(1025))),
        ("heartbeatIntervalMs", json!("hunter2")),
        ("heartbeatIntervalMs", json!(1)),
        ("heartbeatIntervalMs", json!(u64::MAX)),
        ("callbackUrl", json!("callback/1")),
        ("callbackUrl", json!(with_login)),
        ("callbackUrl", json!(too_long)),
    ] {
        let mut request = world.request(QUERY);
        request["extensions"]["subscription"][field] = value;
        let refusal = register(&world.registrar(), request, Grant::default()).await;
        let refusal = refusal.unwrap_err();
        assert_eq!(refusal.code(), "CALLBACK_INVALID", "{field}");
        assert!(!refusal.to_string().contains("hunter2"));
    }
    let huge = world.request(&" ".repeat(MAX_REQUEST_BYTES));
    let refusal = register(&world.registrar(), huge, Grant::default()).await;
    assert_eq!(refusal.unwrap_err().status(), 413);

    let allow = AllowList::new(["https://127.0.0.1:*".parse().unwrap()]);
    let https_only = Registrar::new(world.redis.clone(), keys(), allow).unwrap();
    assert_eq!(world.attempt(&https_only).await.unwrap_err().status(), 403);

    assert!(world.checks.lock().unwrap().is_empty());
    assert!(world.stored_nothing().await);
}

#[tokio::test]
async fn only_an_early_404_gets_the_check_another_try() {
    let world = World::start().await;
    for answers in [&[401][..], &[307], &[500], &[404; 6]] {
        world.answers.lock().unwrap().extend(answers);
        let refusal = world.attempt(&world.registrar()).await.unwrap_err();
        assert_eq!(refusal.code(), "CALLBACK_CHECK_FAILED");
        let checks = std::mem::take(&mut *world.checks.lock().unwrap());
        assert_eq!(checks.len(), answers.len());
        assert!(world.stored_nothing().await);
    }
    world.answers.lock().unwrap().extend([404, 404]);
    world.attempt(&world.registrar()).await.unwrap();
}

#[tokio::test]
async fn redis_in_trouble_is_a_503_that_says_why() {
    let mut world = World::start().await;
    let registrar = world.registrar();
    world.run::<()>("CONFIG SET maxmemory 1").await;
    let full = world.attempt(&registrar).await.unwrap_err();
    assert_eq!(full.status(), 503);
    assert!(full.to_string().contains("out of memory"), "{full}");
    assert!(world.stored_nothing().await);

    world.server.process().kill();
    let down = world.attempt(&registrar).await.unwrap_err();
    assert_eq!(down.status(), 503);
    assert!(down.to_string().contains("unavailable"), "{down}");

    world.server.restart().await.unwrap();
    world.attempt(&registrar).await.unwrap();
}

#[tokio::test]
async fn a_connection_that_has_just_died_costs_nobody_a_subscription() {
    let world = World::start().await;
    let registrar = registrar(client(&world.server.url()));
    world.run::<()>("HSET app:watcher:{chat}:meta head 1").await;
    for _ in 0..10 {
        world.attempt(&registrar).await.unwrap();
        world.run::<()>("CLIENT KILL TYPE normal").await;
        registrar.head().await.unwrap();
        world.run::<()>("CLIENT KILL TYPE normal").await;
    }
}

#[tokio::test]
async fn a_record_that_cannot_be_announced_is_withdrawn() {
    let world = World::start().await;
    let registrar = world.registrar_with_acl(&format!("{ACL} -xadd")).await;
    assert_eq!(world.attempt(&registrar).await.unwrap_err().status(), 503);
    // Well before its TTL of 90 s.
    eventually("the record to go", async || world.stored_nothing().await).await;
}

#[tokio::test]
async fn a_request_dropped_in_mid_write_is_finished() {
    let world = World::start().await;
    let registrar = registrar(client(&world.server.url()));
    world.run::<()>("CLIENT PAUSE 60000 WRITE").await;
    tokio::select! {
        _ = world.attempt(&registrar) => panic!("registered while Redis was paused"),
        () = eventually("the write to block", async || {
            let info: String = world.run("INFO clients").await;
            info.contains("blocked_clients:1")
        }) => {}
    }
    world.run::<()>("CLIENT UNPAUSE").await;
    eventually("the announcement", async || world.log().await.len() == 1).await;
}

#[tokio::test]
async fn registering_works_across_cluster_slots() {
    let mut world = World::start().await;
    let mut cluster = RedisCluster::start().await.unwrap();
    world.redis = client(&cluster.url());
    for node in cluster.nodes() {
        let rules = ACL.split(' ').chain(["+cluster|slots"]);
        let mut create = redis::cmd("ACL");
        create.arg(&["SETUSER", "chat", "on", ">secret"]);
        create.arg(rules.collect::<Vec<_>>());
        create.exec_async(&mut client(&node.url())).await.unwrap();
    }
    let user = client(&cluster.url().replace("//", "//chat:secret@"));
    world.attempt(&registrar(user)).await.unwrap();
    assert_eq!(world.log().await[0][3], world.record().await.nonce);
}

#[tokio::test]
async fn registering_follows_a_sentinel_failover() {
    let mut world = World::start().await;
    let mut servers = RedisSentinel::start().await.unwrap();
    let registrar = registrar(client(&servers.url()));
    world.attempt(&registrar).await.unwrap();

    servers.primary().process().kill();
    eventually("a registration", async || {
        world.attempt(&registrar).await.is_ok()
    })
    .await;
    world.redis = client(&servers.replica().url());
    let announced = world.log().await.pop().unwrap();
    assert_eq!(announced[3], world.record().await.nonce);
}

#[tokio::test]
async fn the_head_is_what_a_watcher_stored() {
    let world = World::start().await;
    let registrar = world.registrar_with_acl(ACL).await;
    let missing = registrar.head().await.unwrap_err();
    assert!(missing.to_string().contains("no watcher"));
    let store = "HSET app:watcher:{chat}:meta head 1abc";
    world.run::<()>(store).await;
    assert_eq!(registrar.head().await.unwrap(), "1abc");
}
