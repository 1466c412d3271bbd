//! Reloads, heartbeats, shutdown and metrics.

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::json;

use crate::support::{Transport::*, *};

fn reloads(outcome: &str) -> String {
    format!(r#"schema_reloads_total{{outcome="{outcome}"}}"#)
}

fn ask_to_stop(router: &Router) {
    let pid = Pid::from_raw(router.process.id().try_into().unwrap());
    kill(pid, Signal::SIGTERM).unwrap();
}

#[tokio::test]
async fn a_reload_ends_only_the_subscriptions_that_it_breaks() {
    let (router, subgraph) = Router::start(&[]).await;
    let mut survivor = router.subscribe(Sse, TICKS).await;
    let mut broken = Vec::new();
    for transport in TRANSPORTS {
        broken.push(router.subscribe(transport, ALARMS).await);
    }
    router.write_schema(&SINGLE.replace("alarms", "sirens"));
    for client in &mut broken {
        client.expect_failure("SUBSCRIPTION_SCHEMA_RELOAD").await;
    }
    subgraph.emitter(1).await.await_gone().await;
    subgraph.emitter(0).await.deliver(tick(1)).await;
    assert_eq!(survivor.tick().await, 1);
    assert_eq!(router.send(ALARMS).await.status(), 400);
    let sirens = router.send("subscription { sirens { n } }").await;
    assert_eq!(sirens.status(), 200);
}

#[tokio::test]
async fn a_subscription_that_moves_to_another_subgraph_is_ended() {
    let (router, _books, reviews) = Router::federated().await;
    let query = "subscription { bookAdded { id } }";
    let mut client = router.subscribe(Sse, query).await;
    let owner = |graph| format!("bookAdded: Book! @join__field(graph: {graph})");
    router.write_schema(&SUPERGRAPH.replace(&owner("BOOKS"), &owner("REVIEWS")));
    client.expect_failure("SUBSCRIPTION_SCHEMA_RELOAD").await;
    let _again = router.subscribe(Sse, query).await;
    assert_eq!(reviews.request_count(), 1);
}

#[tokio::test]
async fn a_schema_that_cannot_be_served_changes_nothing() {
    let (router, subgraph) = Router::start(&[]).await;
    let mut client = router.subscribe(Sse, TICKS).await;
    for (index, sdl) in ["type Query {", ""].into_iter().enumerate() {
        router.write_schema(sdl);
        router
            .await_metric(&reloads("refused"), index as u64 + 1)
            .await;
    }
    assert_eq!(router.send("{ hello }").await.status(), 200);
    router.write_schema(SINGLE);
    router.await_metric(&reloads("loaded"), 1).await;
    subgraph.emitter(0).await.deliver(tick(1)).await;
    assert_eq!(client.tick().await, 1);
}

#[tokio::test]
async fn missed_heartbeats_end_a_subscription_and_kept_ones_do_not() {
    let (router, subgraph) = Router::start(&["--heartbeat-interval=1s"]).await;
    let mut kept = router.subscribe(Sse, TICKS).await;
    let emitter = subgraph.emitter(0).await;
    let heartbeats = async {
        loop {
            let checks = json!({ "messages": [emitter.message("check", json!({}))] });
            assert_eq!(emitter.batch(checks).await.status(), 200);
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    // It is the younger, so the other would have ended first.
    let neglected = async {
        let mut client = router.subscribe(Multipart, ALARMS).await;
        client.expect_failure("SUBSCRIPTION_HEARTBEAT_ERROR").await;
    };
    tokio::select! {
        () = neglected => {}
        () = heartbeats => {}
    }
    emitter.deliver(tick(1)).await;
    assert_eq!(kept.tick().await, 1);
    subgraph.emitter(1).await.await_gone().await;
}

#[tokio::test]
async fn sigterm_tells_every_client_and_exits_cleanly() {
    let (mut router, subgraph) = Router::start(&["--drain-period=200ms"]).await;
    let mut clients = Vec::new();
    for transport in TRANSPORTS {
        clients.push(router.subscribe(transport, TICKS).await);
    }
    let mut idle = Socket::open(&router).await;
    subgraph.emitter(0).await.deliver(tick(1)).await;
    ask_to_stop(&router);
    for mut client in clients {
        assert_eq!(client.tick().await, 1);
        client.expect_failure("SHUTTING_DOWN").await;
    }
    assert_eq!(idle.close_code().await, 1001);
    drop(idle);
    assert!(router.process.exit_status().await.unwrap().success());
}

#[tokio::test]
async fn the_drain_is_spread_out_and_a_stream_is_served_until_its_turn() {
    let (mut router, subgraph) = Router::start(&["--drain-period=1h"]).await;
    let mut clients = [
        router.subscribe(Sse, TICKS).await,
        router.subscribe(Sse, TICKS).await,
    ];
    ask_to_stop(&router);
    router.await_metric("client_streams", 1).await;
    subgraph.emitter(0).await.deliver(tick(1)).await;
    let seen = [clients[0].next().await, clients[1].next().await];
    assert!(seen.contains(&Item::Event(tick(1))), "{seen:?}");
    assert!(
        seen.contains(&Item::Failed("SHUTTING_DOWN".into())),
        "{seen:?}"
    );

    let health = router.http.get(router.url("/health")).send().await;
    assert_eq!(health.unwrap().status(), 503);
    let newcomer = router.send(TICKS).await;
    assert_eq!(refusal(newcomer).await, (503, "SHUTTING_DOWN".into()));
    assert_eq!(Socket::connect(&router, &[]).await.err(), Some(503));
    assert_eq!(router.send("{ hello }").await.status(), 200);

    // With nobody left, it does not sit out the hour.
    drop(clients);
    assert!(router.process.exit_status().await.unwrap().success());
}

#[tokio::test]
async fn counters_start_at_zero_and_requests_are_timed() {
    let (router, subgraph) = Router::start(&[]).await;
    let series = [
        r#"client_refusals_total{status="502"}"#,
        r#"subgraph_failures_total{subgraph="upstream"}"#,
        r#"request_seconds_bucket{le="+Inf"}"#,
    ];
    for series in series {
        assert_eq!(router.metric(series).await, 0, "{series}");
    }
    subgraph.answer_with(500, json!("not GraphQL"));
    router.send("{ hello }").await;
    for series in series {
        assert_eq!(router.metric(series).await, 1, "{series}");
    }
    let response = router.http.get(router.url("/metrics")).send().await;
    let text = response.unwrap().text().await.unwrap();
    assert!(text.contains("\nprocess_start_time_seconds 1"), "{text}");
}

#[test]
fn the_page_of_variables_is_current() {
    let command = <watcher_router::Config as clap::CommandFactory>::command();
    watcher_testkit::check_flags_page("watcher-router", &command).unwrap();
}
