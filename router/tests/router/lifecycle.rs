//! Reloads, heartbeats and metrics.

use serde_json::json;
use watcher_testkit::free_port;

use crate::support::{Transport::*, *};

fn reloads(outcome: &str) -> String {
    format!(r#"schema_reloads_total{{outcome="{outcome}"}}"#)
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

#[tokio::test]
async fn metrics_can_move_to_a_private_address() {
    for (flags, public) in [(&[][..], 200), (&["--no-public-metrics"], 404)] {
        let private = format!("127.0.0.1:{}", free_port().unwrap());
        let (router, _subgraph) =
            Router::start(&[&["--metrics-listen", &private], flags].concat()).await;
        let get = async |url| router.http.get(url).send().await.unwrap();
        assert_eq!(get(router.url("/metrics")).await.status(), public);
        assert_eq!(get(format!("http://{private}/graphql")).await.status(), 404);
        let text = get(format!("http://{private}/metrics")).await.text().await;
        assert!(text.unwrap().contains("watcher_router_client_streams 0"));
    }
}

#[test]
fn the_page_of_variables_is_current() {
    let command = <watcher_router::Config as clap::CommandFactory>::command();
    watcher_testkit::check_flags_page("watcher-router", &command).unwrap();
}

#[test]
fn bash_completes_flags() {
    let program = env!("CARGO_BIN_EXE_watcher-router");
    let offers = watcher_testkit::bash_completions(program, "watcher-router --superg");
    assert_eq!(offers.unwrap(), "--supergraph");
}

#[tokio::test]
async fn every_metric_says_what_it_counts() {
    let (router, _subgraph) = Router::start(&[]).await;
    let response = router.http.get(router.url("/metrics")).send().await;
    let page = response.unwrap().text().await.unwrap();
    let names = |prefix| -> Vec<_> {
        let lines = page.lines().filter_map(|line| line.strip_prefix(prefix));
        lines.filter_map(|line| line.split(' ').next()).collect()
    };
    assert!(names("# TYPE ").contains(&"watcher_router_client_streams"));
    assert_eq!(names("# HELP "), names("# TYPE "));
}
