//! `@latest`, with and without a first picture.

use std::time::Duration;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::harness::*;

/// `activity` takes `watch` and `directives`, and has an argument `zone`.
async fn start(watch: &str, directives: &str, flags: &str) -> Stack {
    let schema = SCHEMA
        .replace("activity(", r#"activity(zone: ID @match(path: "zone"), "#)
        .replace(
            r#""refunds"])"#,
            &format!(r#""refunds"]{watch}) {directives}"#),
        );
    Stack::with_schema(&schema, flags).await
}

async fn with_picture(flags: &str) -> Stack {
    start(", initial: true", r#"@latest(by: ["user"])"#, flags).await
}

fn subscriber(stack: &Stack) -> Subscriber {
    let query = "subscription($zone: ID, $after: String) { activity(zone: $zone, after: $after) { n cursor previous } }";
    stack.router.subscriber().asking(query)
}

fn assert_chained(subscriber: &Subscriber, count: usize) {
    let field = |index, name| subscriber.payload(index)["data"]["activity"][name].clone();
    for index in 1..count {
        assert_eq!(field(index, "previous"), field(index - 1, "cursor"));
        assert!(field(index, "cursor").as_str() > field(index - 1, "cursor").as_str());
    }
}

#[tokio::test]
async fn a_slow_subscriber_and_a_resume_get_each_keys_newest_in_the_logs_order() {
    let stack = start("", r#"@latest(by: ["user"])"#, "--callback-timeout 5m").await;
    let (head, gate) = (stack.watcher.head().await, CancellationToken::new());
    let (slow, clock) = (stack.add(subscriber(&stack)).await, stack.subscribe().await);
    slow.answer_event(1, Answer::behind(&gate));
    stack.log(&[(1, "ann")]).await;
    slow.await_attempt(1).await;

    stack
        .log(&[(2, "ann"), (3, "bob"), (4, "cy"), (5, "ann")])
        .await;
    // More than an ordinary queue holds, all of one key.
    stack.db.publish(6..=600).await;
    clock.await_event(600).await;
    gate.cancel();

    slow.expect("1 3 4 5 600").await;
    assert_chained(&slow, 5);
    let resumed = stack.add(subscriber(&stack).after(&head)).await;
    resumed.expect("3 4 5 600").await;
}

#[tokio::test]
async fn every_spaces_one_keys_events_and_the_newest_still_arrives() {
    let stack = start("", r#"@latest(by: ["user"], every: "700ms")"#, "").await;
    let subscriber = stack.add(subscriber(&stack)).await;
    stack.db.publish(1..=1).await;
    subscriber.expect("1").await;

    stack.db.publish(2..=9).await;

    subscriber.await_event(9).await;
    let events: Vec<_> = subscriber
        .calls()
        .into_iter()
        .filter(|it| it.is("next"))
        .collect();
    for pair in events.windows(2) {
        assert!(pair[1].at - pair[0].at >= Duration::from_millis(700));
    }
}

#[tokio::test]
async fn the_picture_outlives_the_log_and_shows_a_key_only_where_it_is_now() {
    let stack = with_picture("--log-retention 200ms").await;
    for (n, user, zone) in [
        (1, "ann", "north"),
        (2, "bob", "north"),
        (3, "cy", "north"),
        (4, "ann", "south"),
    ] {
        stack
            .db
            .publish_to("orders", json!({ "n": n, "user": user, "zone": zone }))
            .await;
    }
    stack.watcher.await_metric("events_ingested_total", 4).await;
    stack.await_empty_log().await;

    let mut north = subscriber(&stack);
    north.variables["zone"] = "north".into();
    let (north, all) = (stack.add(north).await, stack.add(subscriber(&stack)).await);
    north.expect("2 3").await;
    all.expect("2 3 4").await;
    stack
        .db
        .publish_to("orders", json!({ "n": 5, "user": "bob", "zone": "north" }))
        .await;

    north.expect("2 3 5").await;
    assert_chained(&north, 3);
    let resumed = stack.add(subscriber(&stack).after(&all.cursor(3))).await;
    resumed.expect("4 5").await;
}

#[tokio::test]
async fn the_rest_of_a_picture_is_handed_over() {
    let mut stack = with_picture("").await;
    stack.log(&[(1, "ann"), (2, "bob"), (3, "cy")]).await;
    let subscriber = subscriber(&stack);
    subscriber.answer_event(2, 429);
    let subscriber = stack.add(subscriber).await;
    subscriber.await_attempt(2).await;
    stack.log(&[(4, "cy")]).await;
    stack.watcher.stop().await;

    subscriber.accept_all();
    stack.watcher = stack.deployment.start().await;

    subscriber.expect("1 2 4").await;
}

/// Restarts the watcher, which finds that the source lost an event just before the event `n`.
async fn restart_with_a_gap(stack: &mut Stack, n: u32) {
    stack.watcher.stop().await;
    for n in [0, n] {
        let event = json!({ "n": n, "user": n.to_string() });
        stack.db.publish_to("orders", event).await;
    }
    stack.db.run("XTRIM", ("orders", "MAXLEN", 1)).await;
    stack.watcher = stack.deployment.start().await;
    stack.watcher.await_metric("events_ingested_total", 1).await;
}

#[tokio::test]
async fn a_picture_that_is_handed_over_hides_no_gap() {
    let mut stack = with_picture("").await;
    stack.log(&[(1, "ann"), (2, "bob")]).await;
    let stalled = [1, 2].map(|n| {
        let subscriber = subscriber(&stack);
        subscriber.answer_event(n, 429);
        (subscriber, n)
    });
    for (subscriber, n) in &stalled {
        stack.add(subscriber.clone()).await.await_attempt(*n).await;
    }
    let clock = stack.subscribe().await;
    restart_with_a_gap(&mut stack, 3).await;
    clock.expect("EVENTS_LOST 3").await;

    stack.watcher.stop().await;
    stack.watcher = stack.deployment.start().await;

    for (subscriber, _) in stalled {
        subscriber.accept_all();
        subscriber.expect("1 2 EVENTS_LOST 3").await;
    }
}

#[tokio::test]
async fn a_resume_within_a_picture_is_told_of_a_later_gap_and_a_newcomer_is_not() {
    for has_left_the_log in [false, true] {
        let retention = if has_left_the_log { "200ms" } else { "1h" };
        let mut stack = with_picture(&format!("--log-retention {retention}")).await;
        stack.log(&[(1, "ann"), (2, "bob")]).await;
        let first = stack.add(subscriber(&stack)).await;
        first.expect("1 2").await;
        restart_with_a_gap(&mut stack, 3).await;
        if has_left_the_log {
            stack.await_empty_log().await;
        }

        let resume = |cursor: String| stack.add(subscriber(&stack).after(&cursor));
        let (before, newcomer) = (
            resume(first.cursor(1)).await,
            stack.add(subscriber(&stack)).await,
        );
        before.expect("2 EVENTS_LOST 3").await;
        newcomer.expect("1 2 3").await;
        let past = resume(before.cursor(3)).await;
        stack.log(&[(4, "ann")]).await;
        past.expect("4").await;
    }
}

#[tokio::test]
async fn a_picture_that_has_lost_keys_says_so() {
    let stack = with_picture("--log-retention 200ms --latest-max-bytes 700").await;
    for order in [(1, "ann"), (2, "bob"), (3, "cy")] {
        stack.log(&[order]).await;
        stack.await_empty_log().await;
    }

    let subscriber = stack.add(subscriber(&stack)).await;

    subscriber.expect("2 3 INITIAL_TRUNCATED").await;
    let resumed = self::subscriber(&stack).after(&subscriber.cursor(2));
    stack.add(resumed).await.expect("3 INITIAL_TRUNCATED").await;
    stack.log(&[(4, "ann")]).await;
    subscriber.expect("2 3 INITIAL_TRUNCATED 4").await;
}

#[tokio::test]
async fn a_picture_that_comes_back_shows_nothing_that_may_have_been_superseded() {
    let keeps_slots = SCHEMA.replace(r#"["orders"])"#, r#"["orders"], initial: true)"#);
    let picture = r#""refunds"], initial: true) @latest(by: ["user"])"#;
    let with_picture = keeps_slots.replace(r#""refunds"])"#, picture);
    let stack = Stack::with_schema(&with_picture, "--log-retention 200ms").await;
    for (n, schema) in [(1, &keeps_slots), (2, &with_picture)] {
        stack.log(&[(n, "ann")]).await;
        stack.await_empty_log().await;
        stack.deployment.write("shop.graphql", schema);
        (stack.watcher.await_metric("schema_reloads_total", n.into())).await;
    }
    stack.log(&[(3, "bob")]).await;

    let subscriber = stack.router.subscriber();
    let subscriber = stack
        .add(subscriber.asking("subscription { activity { n } }"))
        .await;

    subscriber.expect("3").await;
}
