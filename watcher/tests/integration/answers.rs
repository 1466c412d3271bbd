//! What the watcher makes of each answer that a router can give.

use std::time::Duration;

use crate::harness::*;

#[tokio::test]
async fn any_2xx_is_a_delivery() {
    let stack = Stack::start("--max-retries 0").await;
    let subscriber = stack.subscribe().await;
    let statuses = [204, 200, 201, 202, 204, 299];
    subscriber.answer(move |call| Answer {
        body: "not JSON",
        ..statuses[call.n().unwrap_or(0) as usize].into()
    });

    stack.db.publish(1..=5).await;

    subscriber.expect("1 2 3 4 5").await;
    stack.watcher.await_metric("deliveries_total", 5).await;
}

#[tokio::test]
async fn a_200_with_many_headers_is_a_delivery() {
    let stack = Stack::start("--max-retries 1").await;
    let subscriber = stack.subscribe().await;
    let crowded = Answer {
        headers: vec![("x-trace", "1".to_owned()); 120],
        ..200.into()
    };
    subscriber.answer_event(1, crowded);

    stack.db.publish(1..=2).await;

    subscriber.expect("1 2").await;
}

#[tokio::test]
async fn a_subscription_that_the_router_disowns_is_cleaned_up_without_a_dead_letter() {
    let stack = Stack::start("").await;
    let mut disowned = Vec::new();
    for status in [404, 410, 401, 403] {
        let (on_next, on_check) = (stack.subscribe().await, stack.witness().await);
        on_next.answer_event(1, status);
        on_check.answer(move |call| if call.is("check") { status } else { 204 });
        disowned.extend([on_next, on_check]);
    }
    // Hive Router answers a wrong verifier with 400, whatever the action.
    for status in [400, 413] {
        let subscriber = stack.subscribe().await;
        subscriber.answer(move |_| status);
        disowned.push(subscriber);
    }
    let witness = stack.witness().await;

    stack.db.publish(1..=1).await;
    for subscriber in &disowned {
        stack.await_forgotten(subscriber).await;
    }
    let calls = || disowned.iter().map(|s| s.calls().len()).collect::<Vec<_>>();
    let calls_at_the_end = calls();
    stack.db.publish(2..=2).await;
    witness.expect("1 2").await;
    witness.await_checks(3).await;

    assert_eq!(calls(), calls_at_the_end);
    assert!(
        disowned
            .iter()
            .all(|s| s.count("next") <= 1 && s.count("complete") == 0)
    );
    assert!(stack.db.dead_letters().await.is_empty());
}

#[tokio::test]
async fn an_event_that_a_healthy_router_refuses_is_dead_lettered_at_once() {
    let stack = Stack::start("").await;
    for (status, n) in [(400, 1), (413, 3)] {
        let subscriber = stack.subscribe().await;
        subscriber.answer_event(n.into(), status);

        stack.db.publish(n..=n + 1).await;

        subscriber
            .expect(&format!("EVENT_DEAD_LETTERED {}", n + 1))
            .await;
        let calls = subscriber.calls();
        let mut since_refusal = calls.iter().skip_while(|call| !call.is("next")).skip(1);
        assert!(since_refusal.next().unwrap().is("check"));
        assert_eq!(subscriber.attempts(n.into()).len(), 1);
    }
    assert_eq!(stack.db.dead_letters().await.len(), 2);
}

#[tokio::test]
async fn a_429_is_waited_out_as_told_and_spends_no_retry() {
    let stack = Stack::start("--max-retries 0").await;
    let (told, untold) = (stack.subscribe().await, stack.subscribe().await);
    told.answer_event(1, Answer::with_header(429, "retry-after", "1"));
    untold.answer_event(1, 429);

    stack.db.publish(1..=2).await;
    told.await_attempt(1).await;
    told.accept_all();
    eventually("more attempts", async || untold.attempts(1).len() >= 3).await;
    untold.accept_all();

    told.expect("1 2").await;
    untold.expect("1 2").await;
    let attempts = told.attempts(1);
    assert!(attempts[1].at - attempts[0].at >= Duration::from_secs(1));
    assert_eq!(stack.watcher.metric("retries_total").await, 0);
}

#[tokio::test]
async fn a_5xx_is_retried_with_growing_pauses_and_the_same_cursor() {
    let stack = Stack::start("").await;
    let subscriber = stack.subscribe().await;
    let mut statuses = [500, 502, 503].into_iter();
    subscriber.answer(move |call| call.n().and_then(|_| statuses.next()).unwrap_or(204));

    stack.db.publish(1..=2).await;

    subscriber.expect("1 2").await;
    let attempts = subscriber.attempts(1);
    assert_eq!(attempts.len(), 4);
    for (pair, least_ms) in attempts.windows(2).zip([40, 80, 160]) {
        assert_eq!(pair[0].body, pair[1].body);
        assert!(pair[1].at - pair[0].at >= Duration::from_millis(least_ms));
    }
    assert_eq!(stack.watcher.metric("retries_total").await, 3);
    assert!(stack.db.dead_letters().await.is_empty());
}

#[tokio::test]
async fn a_time_out_is_retried_and_then_dead_lettered() {
    let stack = Stack::start("--callback-timeout 500ms --max-retries 1").await;
    let subscriber = stack.subscribe().await;
    subscriber.answer_event(1, Answer::never());

    stack.db.publish(1..=2).await;

    subscriber
        .expect_at_least_once("EVENT_DEAD_LETTERED 2")
        .await;
    assert!(subscriber.attempts(1).len() >= 2);
    assert_eq!(stack.db.dead_letters().await[0]["attempts"], 2);
}

#[tokio::test]
async fn a_pod_that_is_down_spends_no_retries_delays_nobody_and_loses_nothing() {
    let stack = Stack::start("--max-retries 0").await;
    let (failing_pod, mut absent_pod) = (Router::start().await, Router::start().await);
    let mut failing = Vec::new();
    for _ in 0..10 {
        failing.push(stack.add(failing_pod.subscriber()).await);
    }
    let (absent, healthy) = (
        stack.add(absent_pod.subscriber()).await,
        stack.witness().await,
    );
    failing
        .iter()
        .for_each(|subscriber| subscriber.answer(|_| 503));
    absent_pod.vanish().await;

    stack.db.publish(1..=20).await;
    healthy.expect(&numbers(1..=20)).await;
    healthy.await_checks(10).await;
    assert!(stack.watcher.metric("breaker_openings_total").await >= 2);
    assert!(
        failing
            .iter()
            .all(|subscriber| subscriber.count("next") <= 1)
    );

    failing.iter().for_each(Subscriber::accept_all);
    absent_pod.listen().await;
    for subscriber in failing.iter().chain([&absent]) {
        subscriber.expect(&numbers(1..=20)).await;
    }
    assert!(stack.db.dead_letters().await.is_empty());
}

#[tokio::test]
async fn a_redirect_is_never_followed() {
    let stack = Stack::start("--max-retries 0").await;
    let elsewhere = Router::start().await;
    let redirect = Answer::with_header(307, "location", &elsewhere.subscriber().url);
    let (at_once, later) = (stack.router.subscriber(), stack.subscribe().await);
    later.answer_event(1, redirect.clone());
    at_once.answer(move |_| redirect.clone());

    stack
        .watcher
        .subscribe(&at_once)
        .await
        .assert_refused(502, "307");
    stack.db.publish(1..=2).await;

    later.expect("EVENT_DEAD_LETTERED 2").await;
    assert_eq!(elsewhere.connections_opened(), 0);
}
