//! `@watch(initial: true)`.

use serde_json::json;

use crate::harness::{Db, Deployment, RedisServer, Router, SCHEMA, Stack, eventually, numbers};

async fn start(flags: &str) -> Stack {
    let redis = RedisServer::start().await.unwrap();
    let deployment = Deployment::new(&redis.url(), flags);
    let schema = SCHEMA.replace(r#"["orders"])"#, r#"["orders"], initial: true)"#);
    deployment.write("shop.graphql", &schema);
    Stack {
        watcher: deployment.start().await,
        router: Router::start().await,
        db: Db::new(&redis.url()),
        deployment,
        redis,
    }
}

/// Publishes orders, and waits until the log has them.
async fn publish(stack: &Stack, orders: &[(u32, &str)]) {
    for (n, user) in orders {
        let head = stack.watcher.head().await;
        stack
            .db
            .publish_to("orders", json!({ "n": n, "user": user }))
            .await;
        eventually("ingest", async || stack.watcher.head().await != head).await;
    }
}

async fn await_empty_log(stack: &Stack) {
    let is_empty = async || stack.db.query::<u64>("XLEN", "watcher:{shop}:log").await == 0;
    eventually("the log to be trimmed", is_empty).await;
}

#[tokio::test]
async fn the_latest_event_outlives_the_log_and_its_cursor_resumes() {
    let stack = start("--log-retention 200ms").await;
    publish(&stack, &[(1, "ann"), (2, "ann"), (3, "bob")]).await;
    await_empty_log(&stack).await;

    let ann = stack.add(stack.router.subscriber().for_user("ann")).await;
    let anybody = stack.subscribe().await;
    let nobody = stack.add(stack.router.subscriber().for_user("cy")).await;
    ann.expect("2").await;
    let resumed = stack
        .router
        .subscriber()
        .for_user("ann")
        .after(&ann.cursor(2));
    let resumed = stack.add(resumed).await;
    let forced = [("match", r#"{"user":"ann"}"#)];
    let forced = stack.db.register(stack.router.subscriber(), &forced).await;
    publish(&stack, &[(4, "ann"), (5, "cy")]).await;

    ann.expect("2 4").await;
    resumed.expect("4").await;
    forced.expect("2 4").await;
    anybody.expect("3 4 5").await;
    nobody.expect("5").await;
}

#[tokio::test]
async fn what_is_published_on_acceptance_does_not_take_its_place() {
    let stack = start("--max-rate 0").await;
    let mut subscribers = Vec::new();
    stack.db.publish(0..=0).await;
    let clock = stack.subscribe().await;
    for n in 1..=100 {
        clock.await_event(u64::from(n) - 1).await;
        subscribers.push(stack.subscribe().await);
        stack.db.publish(n..=n).await;
    }
    for (first, subscriber) in (0..).zip(&subscribers) {
        subscriber.expect(&numbers(first..=100)).await;
    }
}

#[tokio::test]
async fn a_first_value_that_is_still_owed_is_handed_over() {
    let mut stack = start("").await;
    publish(&stack, &[(1, "ann")]).await;
    let subscriber = stack.router.subscriber();
    subscriber.answer_event(1, 429);
    let subscriber = stack.add(subscriber).await;
    subscriber.await_attempt(1).await;
    publish(&stack, &[(2, "ann")]).await;
    stack.watcher.stop().await;

    subscriber.accept_all();
    stack.watcher = stack.deployment.start().await;
    subscriber.expect("1 2").await;
}

#[tokio::test]
async fn past_the_limit_the_oldest_values_are_forgotten_and_counted() {
    let stack = start("--log-retention 200ms --latest-max-bytes 700").await;
    for order in [(1, "ann"), (2, "bob")] {
        publish(&stack, &[order]).await;
        await_empty_log(&stack).await;
    }
    assert_eq!(stack.watcher.metric("latest_forgotten_total").await, 1);
    let ann = stack.add(stack.router.subscriber().for_user("ann")).await;
    let bob = stack.add(stack.router.subscriber().for_user("bob")).await;
    publish(&stack, &[(3, "ann"), (4, "bob")]).await;
    ann.expect("3").await;
    bob.expect("2 4").await;
}

#[tokio::test]
async fn a_log_that_is_trimmed_for_size_leaves_no_stale_value() {
    let stack = start("--log-max-bytes 32KiB").await;
    publish(&stack, &[(1, "ann")]).await;
    let is_kept = async || {
        stack
            .db
            .query::<u64>("ZCARD", "watcher:{shop}:latest-ages")
            .await
            > 0
    };
    eventually("the first value", is_kept).await;
    publish(&stack, &[(2, "ann")]).await;
    stack.db.publish(3..=2000).await;
    stack
        .watcher
        .await_metric("events_ingested_total", 2000)
        .await;
    stack
        .add(stack.router.subscriber().for_user("ann"))
        .await
        .expect("2")
        .await;
}

#[tokio::test]
async fn a_first_value_waits_to_learn_whether_the_router_has_the_extension() {
    let stack = start("").await;
    publish(&stack, &[(1, "ann")]).await;
    stack.watcher.process.freeze().unwrap();
    let subscribers = [(); 2].map(|()| stack.router.subscriber());
    for subscriber in &subscribers {
        stack.db.register(subscriber.clone(), &[]).await;
    }
    stack.watcher.process.thaw().unwrap();
    for subscriber in &subscribers {
        subscriber.expect("1").await;
        assert!(
            subscriber.calls()[0].is("check"),
            "it did not ask for the extension first"
        );
    }
}
