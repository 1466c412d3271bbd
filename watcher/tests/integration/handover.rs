//! Watchers share the work, and come and go unnoticed.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::harness::*;

const SHARDS: u64 = 64;

async fn crowd(stack: &Stack, size: usize) -> Vec<Subscriber> {
    let mut subscribers = Vec::new();
    for _ in 0..size {
        subscribers.push(stack.subscribe().await);
    }
    subscribers
}

async fn await_split(watchers: [&Watcher; 2]) {
    eventually("the shards to be split", async || {
        let first = watchers[0].metric("shards_owned").await;
        let second = watchers[1].metric("shards_owned").await;
        first > 10 && second > 10 && first + second == SHARDS
    })
    .await;
}

#[tokio::test]
async fn two_watchers_split_the_subscriptions_and_deliver_nothing_twice() {
    let stack = Stack::start("").await;
    let second = stack.deployment.start().await;
    await_split([&stack.watcher, &second]).await;
    let subscribers = crowd(&stack, 60).await;

    stack.db.publish(1..=10).await;

    let both = async |name| [stack.watcher.metric(name).await, second.metric(name).await];
    let total = async |name| both(name).await.iter().sum::<u64>();
    eventually("every delivery", async || {
        total("deliveries_total").await >= 600
    })
    .await;
    for subscriber in subscribers {
        subscriber.expect(&numbers(1..=10)).await;
    }
    assert!(!both("deliveries_total").await.contains(&0));
    assert_eq!(total("events_ingested_total").await, 10);
}

#[tokio::test]
async fn a_rolling_restart_loses_and_repeats_nothing() {
    let mut stack = Stack::start("").await;
    let subscribers = crowd(&stack, 12).await;
    let (done, mut published) = (CancellationToken::new(), 0);
    let publish = async {
        while !done.is_cancelled() {
            published += 1;
            stack.db.publish(published..=published).await;
            tokio::time::sleep(Duration::from_millis(15)).await;
        }
    };
    let roll = async {
        for _ in 0..2 {
            let successor = stack.deployment.start().await;
            await_split([&stack.watcher, &successor]).await;
            stack.watcher.stop().await;
            stack.watcher = successor;
        }
        done.cancel();
    };

    tokio::join!(publish, roll);

    stack.db.publish(published + 1..=published + 1).await;
    for subscriber in subscribers {
        subscriber.expect(&numbers(1..=published + 1)).await;
    }
}

#[tokio::test]
async fn sigterm_finishes_the_post_in_flight_and_a_successor_goes_on_from_there() {
    let mut stack = Stack::start("").await;
    let (subscriber, gate) = (stack.subscribe().await, CancellationToken::new());
    subscriber.answer_event(2, Answer::behind(&gate));
    stack.db.publish(1..=3).await;
    subscriber.await_attempt(2).await;

    let answer_late = async {
        // Long enough for a watcher that did not wait to be gone.
        tokio::time::sleep(Duration::from_millis(400)).await;
        gate.cancel();
    };
    tokio::join!(stack.watcher.stop(), answer_late);
    stack.db.publish(4..=4).await;
    let meanwhile = stack.db.register(stack.router.subscriber(), &[]).await;
    stack.db.publish(5..=5).await;
    stack.watcher = stack.deployment.start().await;

    subscriber.expect("1 2 3 4 5").await;
    assert_eq!(subscriber.attempts(2).len(), 1);
    meanwhile.await_event(5).await;
    assert!(
        ["5", "4 5"].contains(&&*meanwhile.story()),
        "{}",
        meanwhile.story()
    );
}

#[tokio::test]
async fn sigterm_ends_a_watcher_whose_redis_hangs_and_nothing_is_lost() {
    let mut stack = Stack::start("--drain-timeout 500ms").await;
    let subscriber = stack.subscribe().await;
    subscriber.answer_event(2, 429);
    stack.db.publish(1..=3).await;
    subscriber.await_attempt(2).await;

    stack.redis.process().freeze().unwrap();
    stack.watcher.stop().await;
    stack.redis.process().thaw().unwrap();
    subscriber.accept_all();
    stack.watcher = stack.deployment.start().await;

    subscriber.expect_at_least_once("1 2 3").await;
    assert!(!subscriber.story().contains("EVENTS_LOST"));
}
