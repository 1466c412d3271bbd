//! Heartbeats, the record's TTL, and what is left of a subscription that has ended.

use std::time::{Duration, Instant};

use watcher_testkit::wait_for;

use crate::harness::*;

#[tokio::test]
async fn each_subscription_is_checked_at_its_own_interval() {
    let stack = Stack::start("").await;
    let every = async |ms| stack.add(stack.router.subscriber().every(ms)).await;
    let (often, seldom, never) = (every(200).await, every(600_000).await, every(0).await);

    often.await_checks(10).await;
    stack.db.publish(1..=1).await;

    for quiet in [&seldom, &never] {
        quiet.expect("1").await;
        // The subgraph's own check, and at most one by which the watcher gets to know the pod.
        assert!((1..=3).contains(&quiet.count("check")));
    }
    // A busy machine can delay any one check, but not make them all late.
    let checks = often.calls().into_iter().filter(|call| call.is("check"));
    let times: Vec<_> = checks.map(|check| check.at).skip(2).collect();
    let shortest = times.windows(2).map(|pair| pair[1] - pair[0]).min();
    assert!(shortest.unwrap() < Duration::from_millis(200));
}

#[tokio::test]
async fn only_an_answered_check_renews_a_half_spent_record() {
    let mut stack = Stack::start("").await;
    let (alive, silent) = (stack.witness().await, stack.witness().await);
    stack.watcher.stop().await;
    silent.answer(|_| 503);
    for subscriber in [&alive, &silent] {
        stack
            .db
            .run("EXPIRE", (format!("sub:{}", subscriber.key()), 29))
            .await;
    }

    stack.watcher = stack.deployment.start().await;

    eventually("a renewal", async || stack.db.ttl(&alive).await > 30).await;
    silent.await_checks(2).await;
    assert!(stack.db.ttl(&alive).await <= 60);
    assert!(stack.db.ttl(&silent).await < 30);
}

#[tokio::test]
async fn ended_subscriptions_leave_no_keys() {
    let stack = Stack::start("").await;
    let mut subscribers = Vec::new();
    for _ in 0..20 {
        subscribers.push(stack.witness().await);
    }
    let is_listed = async || !stack.db.keys("*:shard:*").await.is_empty();
    eventually("a checkpoint", is_listed).await;

    for subscriber in &subscribers {
        subscriber.answer(|_| 404);
    }

    for subscriber in &subscribers {
        stack.await_forgotten(subscriber).await;
    }
    assert_eq!(
        stack.db.keys("*").await,
        stack.db.keys("watcher:{shop}:*").await
    );
    assert!(stack.db.keys("*:shard:*").await.is_empty());
    for gauge in ["subscriptions", "router_pods", "queued_bytes"] {
        stack.watcher.await_metric(gauge, 0).await;
    }
}

#[tokio::test]
#[ignore = "needs a minute, the shortest TTL"]
async fn the_dead_are_found_within_a_ttl() {
    let stack = Stack::start("").await;
    let mut lost_pod = Router::start().await;
    let owed = stack.add(lost_pod.subscriber()).await;
    let idle = stack.add(lost_pod.subscriber().for_user("nobody")).await;
    let alive = stack.subscribe().await;
    let unchecked = stack.router.subscriber().for_user("nobody").every(0);
    let unchecked = stack.add(unchecked).await;
    stack.watcher.await_metric("subscriptions", 4).await;

    unchecked.answer(|_| 404);
    lost_pod.vanish().await;
    let vanished_at = Instant::now();
    stack.db.publish(1..=3).await;

    let only_one_left = async || (stack.watcher.metric("subscriptions").await == 1).then_some(());
    wait_for("the TTL", Duration::from_secs(120), only_one_left)
        .await
        .unwrap();
    assert!(
        vanished_at.elapsed() > Duration::from_secs(50),
        "ended early"
    );
    for subscriber in [&owed, &idle, &unchecked] {
        stack.await_forgotten(subscriber).await;
    }
    let letters = stack.db.dead_letters().await;
    assert_eq!(letters.len(), 1, "{letters:?}");
    assert_eq!(letters[0]["subscription"]["key"], owed.key());
    assert!(stack.db.ttl(&alive).await > 10);
    stack.db.publish(4..=4).await;
    alive.expect("1 2 3 4").await;
}

#[tokio::test]
async fn an_ended_subscription_leaves_the_log_and_the_events_stay() {
    let stack = Stack::start("").await;
    let (head, leaving) = (stack.watcher.head().await, stack.witness().await);
    stack.db.publish(1..=1).await;
    leaving.expect("1").await;
    let length = async || stack.db.query::<u64>("XLEN", "watcher:{shop}:log").await;
    let before = length().await;
    leaving.answer(|_| 404);
    eventually("the registration to go", async || {
        length().await == before - 1
    })
    .await;
    stack.resume(&head).await.expect("1").await;
}
