//! Redis goes away, forgets, or fills up.

use crate::harness::*;

async fn await_record(db: &Db, subscriber: &Subscriber) {
    eventually("the record to be restored", async || {
        db.ttl(subscriber).await > 0
    })
    .await;
}

#[tokio::test]
async fn heartbeats_outlast_an_outage_and_a_restart_with_data_loses_nothing() {
    let durable = ["--appendonly", "yes", "--appendfsync", "always"];
    let redis = RedisServer::start_with(&durable).await.unwrap();
    let mut stack = Stack::on(redis.url(), redis, "").await;
    let subscriber = stack.witness().await;
    subscriber.answer_event(2, 429);
    stack.db.publish(1..=3).await;
    subscriber.await_attempt(2).await;

    stack.redis.process().kill();
    stack.watcher.await_unready("Redis").await;
    let refused = stack.watcher.subscribe(&stack.router.subscriber()).await;
    refused.assert_refused(503, "Redis");
    // These take longer than a lease lasts.
    subscriber.await_checks(25).await;
    assert_eq!(stack.watcher.get("/health").await.0, 200);

    stack.redis.restart().await.unwrap();
    stack.db.await_writable().await;
    stack.db.publish(4..=4).await;
    subscriber.accept_all();

    subscriber.expect_at_least_once("1 2 3 4").await;
    stack.watcher.await_ready().await;
    let resumed = stack.resume(&subscriber.cursor(1)).await;
    resumed.expect_at_least_once("2 3 4").await;
    assert!(subscriber.cursor(3) < subscriber.cursor(4));
}

#[tokio::test]
async fn a_restart_without_data_is_announced_and_the_subscriptions_are_restored() {
    let mut stack = Stack::start("").await;
    let forced = [("match", r#"{"n":[1,3,5]}"#)];
    let subscriber = stack.db.register(stack.router.subscriber(), &forced).await;
    stack.db.publish(1..=1).await;
    subscriber.expect("1").await;

    stack.redis.restart().await.unwrap();
    subscriber.expect("1 EVENTS_LOST").await;
    stack.db.await_writable().await;
    stack.db.publish(2..=3).await;
    subscriber.expect("1 EVENTS_LOST 3").await;

    // Only what was restored, the forced match included, can reach a successor.
    await_record(&stack.db, &subscriber).await;
    stack.watcher.stop().await;
    stack.watcher = stack.deployment.start().await;
    stack.db.publish(4..=5).await;
    subscriber.expect("1 EVENTS_LOST 3 5").await;
}

#[tokio::test]
async fn forgotten_writes_are_announced_and_only_cursors_up_to_the_fork_stay_valid() {
    let mut stack = Stack::start("").await;
    let old = stack.subscribe().await;
    stack.db.publish(1..=2).await;
    old.expect("1 2").await;
    stack.db.run("SAVE", &[""; 0]).await;
    let forgotten = stack.subscribe().await;
    stack.db.publish(3..=3).await;
    old.expect("1 2 3").await;
    forgotten.expect("3").await;

    stack.redis.restart().await.unwrap();
    stack.db.await_writable().await;
    stack.db.publish(4..=4).await;

    old.expect("1 2 3 EVENTS_LOST 4").await;
    forgotten.expect("3 EVENTS_LOST 4").await;
    await_record(&stack.db, &forgotten).await;
    stack.watcher.await_ready().await;
    stack
        .resume(&old.cursor(1))
        .await
        .expect("2 EVENTS_LOST 4")
        .await;
    stack
        .resume(&old.cursor(3))
        .await
        .expect("end:CURSOR_EXPIRED")
        .await;
}

#[tokio::test]
async fn flushall_is_announced_and_expires_the_cursors_from_before() {
    let stack = Stack::start("").await;
    let subscriber = stack.subscribe().await;
    stack.db.publish(1..=2).await;
    subscriber.expect("1 2").await;

    stack.db.run("FLUSHALL", "SYNC").await;
    stack.db.publish(3..=3).await;

    subscriber.expect("1 2 EVENTS_LOST 3").await;
    assert!(subscriber.cursor(2) < subscriber.cursor(3));
    await_record(&stack.db, &subscriber).await;
    stack
        .resume(&subscriber.cursor(1))
        .await
        .expect("end:CURSOR_EXPIRED")
        .await;
}

#[tokio::test]
async fn a_stream_trimmed_before_it_was_read_is_announced() {
    let mut stack = Stack::start("").await;
    let subscriber = stack.subscribe().await;
    stack.db.publish(1..=2).await;
    subscriber.expect("1 2").await;
    stack.db.run("XTRIM", ("orders", "MAXLEN", 0)).await;
    stack.db.publish(3..=3).await;
    subscriber.expect("1 2 3").await;

    stack.watcher.stop().await;
    stack.db.publish(4..=6).await;
    stack.db.run("XTRIM", ("orders", "MAXLEN", 1)).await;
    stack.watcher = stack.deployment.start().await;

    subscriber.expect("1 2 3 EVENTS_LOST 6").await;
    let resumed = stack.resume(&subscriber.cursor(2)).await;
    resumed.expect("3 EVENTS_LOST 6").await;
}

#[tokio::test]
async fn out_of_memory_refuses_new_subscriptions_and_loses_no_event() {
    let broker = RedisServer::start().await.unwrap();
    let (topics, port) = (Db::new(&broker.url()), broker.port());
    let stack = Stack::start(&format!("--source redis+stream://127.0.0.1:{port}")).await;
    let subscriber = stack.witness().await;
    topics.publish(1..=1).await;
    subscriber.expect("1").await;

    stack.db.run("CONFIG", ("SET", "maxmemory", 1)).await;
    topics.publish(2..=3).await;
    let refused = stack.watcher.subscribe(&stack.router.subscriber()).await;
    refused.assert_refused(503, "out of memory");
    stack.watcher.await_unready("memory").await;
    subscriber.await_checks(3).await;

    stack.db.run("CONFIG", ("SET", "maxmemory", 0)).await;
    subscriber.expect("1 2 3").await;
    stack.watcher.await_ready().await;
    assert_eq!(stack.db.keys("sub:*").await.len(), 1);
}

#[tokio::test]
async fn a_watcher_started_before_redis_waits_for_it_and_warns_of_eviction() {
    let evicting = ["--maxmemory-policy", "allkeys-lru"];
    let mut redis = RedisServer::start_with(&evicting).await.unwrap();
    redis.process().kill();
    let deployment = Deployment::new(&redis.url(), "");

    let watcher = deployment.spawn();

    let address = format!("127.0.0.1:{}", redis.port());
    watcher.await_unready(&address).await;
    watcher.await_log("refused").await;
    redis.restart().await.unwrap();
    watcher.await_ready().await;
    watcher.await_log("noeviction").await;
}

/// The new watcher used to take every shard, and the stream's end for a first start.
#[tokio::test]
async fn a_new_watcher_that_is_first_at_an_emptied_redis_closes_and_hides_nothing() {
    let mut stack = Stack::start("").await;
    let subscriber = stack.witness().await;
    stack.db.publish(1..=1).await;
    subscriber.expect("1").await;

    stack.redis.process().kill();
    let newcomer = stack.deployment.spawn();
    newcomer.await_unready("Redis").await;
    stack.watcher.process.freeze().unwrap();
    stack.redis.restart().await.unwrap();
    newcomer.await_ready().await;
    stack.watcher.process.thaw().unwrap();

    subscriber.expect("1 EVENTS_LOST").await;
    stack.db.await_writable().await;
    stack.db.publish(2..=2).await;
    subscriber.expect_at_least_once("1 2").await;
}

#[tokio::test]
async fn a_burst_of_large_entries_is_read_in_small_pages() {
    let stack = Stack::start("--max-event-size 64KiB").await;
    let subscriber = stack.subscribe().await;
    stack.watcher.process.freeze().unwrap();
    for n in 1..=100 {
        let padding = "x".repeat(if n % 10 == 0 { 70_000 } else { 60_000 });
        stack
            .db
            .publish_to("orders", serde_json::json!({ "n": n, "padding": padding }))
            .await;
    }
    stack.watcher.process.thaw().unwrap();
    let story: Vec<_> = (1..=100)
        .filter(|n| n % 10 != 0)
        .map(|n| n.to_string())
        .collect();
    subscriber.expect(&story.join(" ")).await;
    assert_eq!(stack.watcher.metric("gaps_total").await, 0);
}
