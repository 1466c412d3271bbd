//! Cursors: a position is served exactly, or refused with a code.

use serde_json::{Value, json};

use crate::harness::*;

const ACTIVITY: &str = "subscription($after: String) { activity(after: $after) { n cursor } }";

#[tokio::test]
async fn a_resume_joins_the_live_tail_without_gap_or_repeat() {
    let stack = Stack::start("--max-rate 0").await;
    let first = stack.subscribe().await;
    stack.db.publish(1..=200).await;
    first.expect(&numbers(1..=200)).await;

    let mut resumed = Vec::new();
    for (round, last_seen) in (0..).zip([150, 1, 200, 73]) {
        resumed.push((
            last_seen,
            stack.resume(&first.cursor(last_seen.into())).await,
        ));
        for n in 201 + round * 25..226 + round * 25 {
            stack.db.publish(n..=n).await;
        }
    }

    first.expect(&numbers(1..=300)).await;
    for (last_seen, subscriber) in resumed {
        subscriber.expect(&numbers(last_seen + 1..=300)).await;
        assert_eq!(subscriber.cursor(201), first.cursor(201));
    }
    let cursors: Vec<_> = first
        .calls()
        .iter()
        .filter(|call| call.is("next"))
        .map(cursor)
        .collect();
    assert!(cursors.is_sorted_by(|a, b| a < b));
    let is_url_safe = |c: char| c.is_ascii_alphanumeric() || "-._~".contains(c);
    assert!(cursors.concat().chars().all(is_url_safe));
}

fn cursor(call: &Call) -> String {
    let cursor = &call.body["payload"]["data"]["orders"]["cursor"];
    cursor.as_str().unwrap().to_owned()
}

#[tokio::test]
async fn previous_is_the_event_before_on_the_same_subscription() {
    let stack = Stack::start("").await;
    let all = stack.subscribe().await;
    let odd = stack.add(stack.router.subscriber().for_user("1")).await;

    for n in 1..=3 {
        stack
            .db
            .publish_to("orders", json!({ "n": n, "user": n % 2 }))
            .await;
    }

    all.expect("1 2 3").await;
    odd.expect("1 3").await;
    let previous = |of: &Subscriber, index| of.payload(index)["data"]["orders"]["previous"].clone();
    assert_eq!(previous(&all, 0), Value::Null);
    assert_eq!(previous(&all, 2), all.cursor(2));
    assert_eq!(previous(&odd, 1), all.cursor(1));

    // A client takes `previous > last` for a gap, so a resume must not begin with one.
    let resumed = stack
        .add(
            stack
                .router
                .subscriber()
                .for_user("1")
                .after(&all.cursor(1)),
        )
        .await;
    resumed.expect("3").await;
    assert!(previous(&resumed, 0).as_str() <= Some(&all.cursor(1)));
}

#[tokio::test]
async fn nothing_falls_between_the_head_and_a_subscription_after_it() {
    let stack = Stack::start("").await;
    let of_an_empty_log = stack.watcher.head().await;
    stack.db.publish(1..=2).await;
    stack.watcher.await_metric("events_ingested_total", 2).await;
    let after_two = stack.watcher.head().await;
    stack.db.publish(3..=4).await;
    stack.watcher.await_metric("events_ingested_total", 4).await;

    stack.resume(&of_an_empty_log).await.expect("1 2 3 4").await;
    stack.resume(&after_two).await.expect("3 4").await;
}

#[tokio::test]
async fn one_cursor_resumes_a_field_on_several_topics() {
    let stack = Stack::start("").await;
    let first = stack.add(stack.router.subscriber().asking(ACTIVITY)).await;
    for n in 1..=6 {
        let topic = if n % 2 == 0 { "refunds" } else { "orders" };
        stack.db.publish_to(topic, json!({ "n": n })).await;
        first.expect(&numbers(1..=n)).await;
    }

    let resumed = stack
        .router
        .subscriber()
        .asking(ACTIVITY)
        .after(&first.cursor(2));

    stack.add(resumed).await.expect("3 4 5 6").await;
    stack.resume(&first.cursor(2)).await.expect("3 5").await;
}

#[tokio::test]
async fn a_cursor_never_widens_what_a_subscriber_may_see() {
    let stack = Stack::start("").await;
    let overseer = stack.subscribe().await;
    for n in 1..=5 {
        stack
            .db
            .publish_to("orders", json!({ "n": n, "user": n % 2 }))
            .await;
    }
    overseer.expect("1 2 3 4 5").await;

    let borrowing = || stack.router.subscriber().after(&overseer.cursor(1));
    let forced = stack
        .db
        .register(borrowing(), &[("match", r#"{"user":"1"}"#)])
        .await;
    let filtered = stack.add(borrowing().for_user("1")).await;

    forced.expect("3 5").await;
    filtered.expect("3 5").await;
}

#[tokio::test]
async fn a_cursor_that_this_log_never_gave_is_invalid() {
    let stack = Stack::start("").await;
    let head = stack.watcher.head().await;
    let (version, rest) = head.split_at(1);
    let from_the_future = format!("{version}f{}", &rest[1..]);
    let newer = format!("2{rest}");

    for cursor in [
        "",
        "nonsense",
        "0-0",
        "🦀",
        &head[..20],
        &newer,
        &from_the_future,
    ] {
        let subscriber = stack.resume(cursor).await;
        stack.db.publish(1..=1).await;
        subscriber.expect("end:CURSOR_INVALID").await;
    }
}

#[tokio::test]
async fn a_cursor_behind_the_retention_expires_and_the_newest_does_not() {
    let stack = Stack::start("--log-retention 200ms").await;
    let first = stack.subscribe().await;
    stack.db.publish(1..=3).await;
    first.expect("1 2 3").await;
    let is_trimmed = async || stack.db.query::<u32>("XLEN", "watcher:{shop}:log").await == 0;
    eventually("the log to be trimmed", is_trimmed).await;

    let too_old = stack.resume(&first.cursor(2)).await;
    let up_to_date = stack.resume(&first.cursor(3)).await;
    let from_the_head = stack.resume(&stack.watcher.head().await).await;
    stack.db.publish(4..=4).await;

    too_old.expect("end:CURSOR_EXPIRED").await;
    up_to_date.expect("4").await;
    from_the_head.expect("4").await;
}

#[tokio::test]
async fn a_small_log_stays_small_and_tells_the_subscriber_that_it_leaves_behind() {
    let stack = Stack::start("--log-max-bytes 512KiB --max-rate 0").await;
    let (brisk, stalled) = (stack.subscribe().await, stack.subscribe().await);
    stalled.answer_event(1, 429);

    // More than its queue and an overfull log hold together.
    for n in 1..=600 {
        let event = json!({ "n": n, "padding": "x".repeat(4000) });
        stack.db.publish_to("orders", event).await;
        if n % 50 == 0 {
            brisk.expect(&numbers(1..=n)).await;
        }
    }
    let is_bounded = async || stack.watcher.metric("log_bytes").await <= 512 * 1024;
    eventually("the log to shrink", is_bounded).await;
    stalled.accept_all();

    stalled.await_event(600).await;
    let story = stalled.story();
    let events = story.strip_suffix("end:CURSOR_EXPIRED").expect(&story);
    assert!(numbers(1..=600).starts_with(events), "{story}");
}

#[tokio::test]
async fn a_subscriber_past_the_greatest_lag_is_ended_and_can_resume() {
    let stack = Stack::start("--max-lag 500ms").await;
    let laggard = stack.subscribe().await;
    laggard.answer_event(2, 429);

    stack.db.publish(1..=3).await;

    laggard.expect("1 end:SUBSCRIPTION_LAGGED").await;
    stack.await_forgotten(&laggard).await;
    // These events are older than the limit too, but this subscriber gains on them.
    stack.resume(&laggard.cursor(1)).await.expect("2 3").await;
    assert!(stack.db.dead_letters().await.is_empty());
}
