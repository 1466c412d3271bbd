//! What ends a healthy subscription: its expiry, and a schema that no longer fits it.

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_subscription_expires_on_a_silent_topic() {
    let stack = Stack::start("").await;
    let expiring_at = async |at: u64| {
        let subscriber = stack.router.subscriber().every(0);
        stack
            .db
            .register(subscriber, &[("expiresAt", &at.to_string())])
            .await
    };
    let deadline = unix_ms() + 700;
    let (soon, never) = (expiring_at(deadline).await, expiring_at(u64::MAX).await);

    soon.expect("end:SUBSCRIPTION_EXPIRED").await;
    assert!(unix_ms() + 5 >= deadline, "it expired early");

    let already = expiring_at(1).await;
    stack.db.publish(1..=1).await;
    never.expect("1").await;
    already.expect("end:SUBSCRIPTION_EXPIRED").await;
    stack.await_forgotten(&soon).await;
}

#[tokio::test]
async fn a_schema_reload_ends_only_the_operations_that_it_breaks() {
    let stack = Stack::start("").await;
    let asking = |query| stack.router.subscriber().asking(query);
    let broken = stack
        .add(asking("subscription { orders { n note } }"))
        .await;
    let spared = stack
        .add(asking("subscription { activity { n user } }"))
        .await;
    stack.db.publish(1..=1).await;
    broken.expect("1").await;

    let schema = SCHEMA.replace("note: String", "remark: String");
    let schema = schema.replace(r#""refunds""#, r#""returns""#);
    let schema = schema.replace("  user: ID\n", "  user: ID @from(path: \"buyer\")\n");
    stack.deployment.write("shop.graphql", &schema);

    broken.expect("1 end:SUBSCRIPTION_SCHEMA_RELOAD").await;
    let new = stack
        .add(asking("subscription { activity { n remark } }"))
        .await;
    stack.db.publish_to("refunds", json!({ "n": 0 })).await;
    stack
        .db
        .publish_to("returns", json!({ "n": 2, "buyer": "b" }))
        .await;
    spared.expect("1 2").await;
    assert_eq!(spared.payload(1)["data"]["activity"]["user"], "b");
    new.expect("2").await;
    stack
        .watcher
        .subscribe(&broken)
        .await
        .assert_refused(400, "note");
}

#[tokio::test]
async fn a_broken_file_keeps_the_old_schema_and_a_harmless_change_ends_nothing() {
    let stack = Stack::start("").await;
    let subscriber = stack.subscribe().await;

    stack
        .deployment
        .write("shop.graphql", &SCHEMA.replace("n: Int!", "n: Integer!"));
    stack.watcher.await_log("shop.graphql:13:").await;
    assert_eq!(
        stack.watcher.metric("schema_reload_failures_total").await,
        1
    );
    assert_eq!(stack.watcher.get("/ready").await.0, 200);
    let newcomer = stack.subscribe().await;
    stack.db.publish(1..=1).await;

    let from_windows = format!("\u{feff}{}", SCHEMA.replace('\n', "\r\n"));
    stack.deployment.write(
        "shop.graphql",
        &from_windows.replace("n: Int!", "n: Int! m: Int"),
    );
    stack.watcher.await_metric("schema_reloads_total", 1).await;
    stack.db.publish(2..=2).await;

    subscriber.expect("1 2").await;
    newcomer.expect("1 2").await;
}

#[tokio::test]
async fn a_successor_ends_each_subscription_for_the_reason_that_it_has() {
    let mut stack = Stack::start("").await;
    let outdated = stack
        .router
        .subscriber()
        .asking("subscription { orders { n note } }");
    let outdated = stack.add(outdated).await;
    stack.db.publish(1..=1).await;
    outdated.expect("1").await;
    // This router puts its `complete` off until the watcher has been replaced.
    let expired = stack.router.subscriber();
    expired.answer(|call| if call.is("complete") { 429 } else { 204 });
    let expired = stack.db.register(expired, &[("expiresAt", "1")]).await;
    eventually("a complete", async || expired.count("complete") > 0).await;

    stack.watcher.stop().await;
    expired.accept_all();
    stack.deployment.write(
        "shop.graphql",
        &SCHEMA.replace("note: String", "remark: String"),
    );
    stack.watcher = stack.deployment.start().await;

    outdated.expect("1 end:SUBSCRIPTION_SCHEMA_RELOAD").await;
    expired.expect("end:SUBSCRIPTION_EXPIRED").await;
}
