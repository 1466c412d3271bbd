//! Apollo Router does not serve subscriptions without a licence, so a stand-in has its habits.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use crate::harness::*;

const RING_SLOTS: f64 = 128.0;
/// A client that reads a little faster than the default `--max-rate`.
const READS_PER_SECOND: f64 = 550.0;
const QUERY: &str = "subscription Orders__shop__0($after: String) {
    orders(after: $after) { __typename ..._generated_onOrder1_0 }
} fragment _generated_onOrder1_0 on Order { n cursor }";

struct Pod {
    router: Router,
    /// Signs ids. Each process draws its own.
    key: Arc<AtomicU32>,
    /// Events that got a 200 and then fell out of a full ring.
    skipped: Arc<AtomicU32>,
}

impl Pod {
    fn on(router: Router) -> Self {
        Self {
            router,
            key: Arc::new(fastrand::u32(..u32::MAX).into()),
            skipped: Arc::default(),
        }
    }

    /// Its id is a hash of the request, so it repeats, and the URL and verifier with it.
    fn client(&self) -> Subscriber {
        let (key, skipped, id) = (self.key.clone(), self.skipped.clone(), sha256(QUERY));
        let sign = move || format!("{SECRET}{}", sha256(&format!("{key:?}{QUERY}")));
        // A `public_url` that ends in a slash gives two.
        let client = self
            .router
            .subscriber_at(&format!("/callback//{id}"), &id, &sign());
        let (mut queued, mut read_at) = (0.0_f64, Instant::now());
        client.answer(move |call| {
            let (status, body) = match call.body["action"].as_str() {
                _ if call.body["verifier"] != sign() => (401, r#"{"errors":[{"message":"no"}]}"#),
                Some("check") => (204, ""),
                Some("next") => (200, "{}"),
                _ => (202, ""),
            };
            if matches!(status, 200 | 202) {
                let read = (call.at - read_at).as_secs_f64() * READS_PER_SECOND;
                (queued, read_at) = ((queued - read).max(0.0) + 1.0, call.at);
                skipped.fetch_add((queued > RING_SLOTS).into(), Relaxed);
                queued = queued.min(RING_SLOTS);
            }
            Answer {
                body,
                ..status.into()
            }
        });
        client.asking(QUERY).every(500)
    }

    fn restart(&self) {
        self.key.fetch_add(1, Relaxed);
    }
}

async fn subscribe(stack: &Stack, client: Subscriber) -> Subscriber {
    let request = stack.watcher.post("/graphql").json(&client.request());
    let request = request.header("accept", "application/json;callbackSpec=1.0");
    let request = request.header(
        "accept",
        "application/json, application/graphql-response+json",
    );
    Reply::to(request).await.assert_accepted();
    client
}

#[tokio::test]
async fn a_flood_is_paced_below_the_ring_and_heartbeats_go_on_beside_it() {
    let (stack, pod) = (Stack::start("").await, Pod::on(Router::start().await));
    let client = subscribe(&stack, pod.client()).await;

    let published_at = Instant::now();
    stack.db.publish(1..=760).await;

    client.expect(&numbers(1..=760)).await;
    assert_eq!(pod.skipped.load(Relaxed), 0);
    let (first, last) = (client.attempts(1)[0].at, client.attempts(760)[0].at);
    assert!(
        last - published_at >= Duration::from_millis(1500),
        "10 at once, then 500 a second"
    );
    // This router does not count a `next` as a heartbeat.
    let is_beside = |call: &&Call| call.is("check") && (first..last).contains(&call.at);
    assert!(client.calls().iter().filter(is_beside).count() >= 3);
}

#[tokio::test]
async fn one_id_on_two_pods_is_two_subscriptions_and_a_restart_ends_only_one() {
    let stack = Stack::start("").await;
    let pods = [
        Pod::on(Router::start().await),
        Pod::on(Router::start().await),
    ];
    let first = subscribe(&stack, pods[0].client()).await;
    let second = subscribe(&stack, pods[1].client()).await;
    assert_eq!(first.id, second.id);
    stack.db.publish(1..=1).await;
    first.expect("1").await;

    pods[0].restart();
    stack.db.publish(2..=2).await;
    stack.await_forgotten(&first).await;
    let returned = subscribe(&stack, pods[0].client().after(&first.cursor(1))).await;
    stack.db.publish(3..=3).await;

    second.expect("1 2 3").await;
    returned.expect("2 3").await;
    assert_eq!(first.story(), "1");
    assert!(stack.db.dead_letters().await.is_empty());
}

#[tokio::test]
async fn a_resubscribe_with_the_same_id_url_and_verifier_replaces_the_subscription() {
    let (stack, pod) = (Stack::start("").await, Pod::on(Router::start().await));
    let old = subscribe(&stack, pod.client()).await;
    stack.db.publish(1..=3).await;
    old.expect("1 2 3").await;

    let new = subscribe(&stack, pod.client().after(&old.cursor(1))).await;
    assert_eq!(old.request()["extensions"], new.request()["extensions"]);
    stack.db.publish(4..=4).await;

    // The old one's `next` or `complete` would show in this story, and its clean-up in the record.
    new.await_checks(3).await;
    new.expect("2 3 4").await;
    assert_eq!(
        stack.db.record(&new).await["variables"],
        new.variables.to_string()
    );
    stack.watcher.await_metric("subscriptions", 1).await;
}

#[tokio::test]
async fn a_complete_that_gets_a_202_is_sent_once() {
    let (stack, pod) = (Stack::start("").await, Pod::on(Router::start().await));
    let client = subscribe(&stack, pod.client().after("nonsense")).await;

    stack.await_forgotten(&client).await;

    assert_eq!(client.story(), "end:CURSOR_INVALID");
}

#[tokio::test]
async fn a_connection_closed_for_being_idle_costs_no_event() {
    let stack = Stack::start("--max-retries 0").await;
    let pod = Pod::on(Router::closing_idle_after(Duration::from_millis(100)).await);
    let client = subscribe(&stack, pod.client().every(0)).await;

    for n in 1..=4 {
        let are_closed =
            async || pod.router.connections_closed() == pod.router.connections_opened();
        eventually("idle connections to close", are_closed).await;
        stack.db.publish(n..=n).await;
        client.expect(&numbers(1..=n)).await;
    }
}
