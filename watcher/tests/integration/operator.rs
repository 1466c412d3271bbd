//! `watcher status`, `subscriptions` and `doctor`, and the lifecycle topic.

use serde_json::{Value, json};

use watcher_testkit::free_port;

use crate::harness::{Router, Stack, assert_contains, assert_no_secret, eventually};

async fn json_of(stack: &Stack, command: &str) -> Value {
    let output = stack
        .deployment
        .output_of(&format!("{command} --json"))
        .await;
    output.parse().unwrap()
}

#[tokio::test]
async fn status_shows_members_shards_and_lag() {
    let mut stack = Stack::start("").await;
    let mut second = stack.deployment.start().await;
    stack.subscribe().await.answer_event(1, 429);
    stack.db.publish(1..=1).await;
    // Without a schema to go by, it finds the subgraph in Redis.
    let variables = &mut stack.deployment.variables;
    variables.retain(|(name, _)| *name != "WATCHER_SCHEMA");
    let is_shared_and_lags = async || {
        let status = &json_of(&stack, "status").await[0];
        let members = status["members"].as_array().unwrap();
        let sum = |name: &str| {
            members
                .iter()
                .map(|it| it[name].as_u64().unwrap())
                .sum::<u64>()
        };
        let holders = members
            .iter()
            .filter(|it| it["shards"] != json!([]))
            .count();
        holders == 2 && sum("subscriptions") == 1 && sum("lagMs") > 1000
    };
    eventually("two members, one of which lags", is_shared_and_lags).await;

    stack.watcher.stop().await;
    second.stop().await;
    assert_contains(
        &stack.deployment.output_of("status").await,
        "(nobody)  UNOWNED  64",
    );
    let (succeeded, output) = stack.deployment.execute("status --subgraph other").await;
    assert!(!succeeded);
    assert_contains(&output, "no watcher has served other");
}

#[tokio::test]
async fn subscriptions_are_found_by_topic_match_and_pod() {
    let (stack, pod) = (Stack::start("").await, Router::start().await);
    let ann = stack.add(stack.router.subscriber().for_user("ann")).await;
    let bob = stack.add(pod.subscriber().for_user("bob")).await;
    let activity = stack
        .add(pod.subscriber().asking("subscription { activity { n } }"))
        .await;

    let on_pod = format!("--pod {} --topic orders --match bob", pod.origin());
    for (criteria, expected) in [
        ("--match user=ann", &ann),
        (&on_pod, &bob),
        ("--topic refunds", &activity),
    ] {
        let found = json_of(&stack, &format!("subscriptions list {criteria}")).await;
        assert_eq!(
            (&found[0]["key"], &found[1]),
            (&json!(expected.key()), &Value::Null)
        );
    }
    let table = stack.deployment.output_of("subscriptions list").await;
    assert_eq!(table.lines().count(), 4, "{table}");
    assert_contains(&table, "user=ann");
}

#[tokio::test]
async fn show_gives_the_position_the_last_heartbeat_and_the_last_error() {
    let stack = Stack::start("--max-retries 1000").await;
    let subscriber = stack.witness().await;
    subscriber.answer_event(2, 502);
    stack.db.publish(1..=2).await;
    eventually("a retry", async || subscriber.attempts(2).len() > 1).await;

    let shown = json_of(&stack, &format!("subscriptions show {}", subscriber.key())).await;
    assert_eq!(shown["position"], subscriber.cursor(1), "{shown}");
    assert_eq!(shown["queued"], 1);
    assert!(shown["lastHeartbeat"].is_string());
    assert_contains(shown["lastError"].as_str().unwrap(), "HTTP 502");
    assert_contains(shown["state"].as_str().unwrap(), "retrying");
}

#[tokio::test]
async fn revoke_ends_one_users_streams_on_all_pods() {
    let (stack, pod) = (Stack::start("").await, Router::start().await);
    let _second = stack.deployment.start().await;
    let by_argument = stack.add(stack.router.subscriber().for_user("ann")).await;
    let forced = [("match", r#"{"user":"ann"}"#)];
    let by_force = stack.db.register(pod.subscriber(), &forced).await;
    let bob = stack.add(pod.subscriber().for_user("bob")).await;

    assert!(!stack.deployment.execute("subscriptions revoke").await.0);
    let output = stack
        .deployment
        .output_of("subscriptions revoke --match user=ann")
        .await;
    assert_eq!(output.trim(), "Revoked 2 subscriptions.");
    stack
        .db
        .publish_to("orders", json!({ "n": 1, "user": "ann" }))
        .await;
    stack
        .db
        .publish_to("orders", json!({ "n": 2, "user": "bob" }))
        .await;
    bob.expect("2").await;
    for revoked in [by_argument, by_force] {
        assert_eq!(revoked.story(), "end:SUBSCRIPTION_REVOKED");
    }
}

#[tokio::test]
async fn a_revocation_waits_for_a_watcher() {
    let mut stack = Stack::start("").await;
    let subscriber = stack.subscribe().await;
    stack.watcher.stop().await;
    stack.db.publish(1..=1).await;
    let command = format!("subscriptions revoke {}", subscriber.key());
    assert_contains(
        &stack.deployment.execute(&command).await.1,
        "yet to be told",
    );
    stack.watcher = stack.deployment.start().await;
    subscriber.expect("end:SUBSCRIPTION_REVOKED").await;
}

#[tokio::test]
async fn the_doctor_passes_a_sound_set_up_and_names_each_fault() {
    let mut stack = Stack::start("").await;
    stack.db.publish(1..=1).await;
    let callback = format!("doctor --callback {}/callback", stack.router.origin());
    let findings = json_of(&stack, &callback).await;
    let statuses: Vec<_> = findings
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["status"])
        .collect();
    assert_eq!(statuses, ["ok", "ok", "warn", "ok"], "{findings}");
    assert_contains(findings[2]["detail"].as_str().unwrap(), "has no refunds");

    let forbidden = format!("{callback} --allow-callback http://127.0.0.1:1");
    assert_contains(
        &stack.deployment.execute(&forbidden).await.1,
        "--allow-callback",
    );
    stack.router.vanish().await;
    stack.deployment.write("shop.graphql", "type Query {");
    let nowhere = format!(
        "{callback} --redis redis://127.0.0.1:{}",
        free_port().unwrap()
    );
    let (succeeded, output) = stack.deployment.execute(&nowhere).await;
    assert!(!succeeded);
    for mend in [
        "shop.graphql:1:",
        "check --redis",
        "network policies",
        "3 of 3",
    ] {
        assert_contains(&output, mend);
    }
}

#[tokio::test]
async fn lifecycle_events_tell_of_each_start_and_end_once() {
    let mut stack = Stack::start("--lifecycle-topic lifecycle").await;
    let subscriber = stack
        .add(stack.router.subscriber().for_user("ann").every(250))
        .await;
    subscriber.await_checks(1).await;
    // A handover is neither.
    let _successor = stack.deployment.start().await;
    stack.watcher.stop().await;
    subscriber.answer(|_| 404);

    let has_two = async || stack.db.query::<u64>("XLEN", "lifecycle").await >= 2;
    eventually("two lifecycle events", has_two).await;
    let entries: Vec<(String, Vec<String>)> =
        stack.db.query("XRANGE", ("lifecycle", "-", "+")).await;
    let told = entries.iter().map(|(_, fields)| {
        assert_no_secret(&fields[3]);
        let event: Value = fields[3].parse().unwrap();
        assert_eq!(
            (&event["key"], &event["match"]),
            (&json!(subscriber.key()), &json!({ "user": ["ann"] }))
        );
        format!("{} {}", event["event"], event["reason"])
    });
    assert_eq!(
        told.collect::<Vec<_>>(),
        [r#""started" null"#, r#""ended" "gone""#]
    );
}
