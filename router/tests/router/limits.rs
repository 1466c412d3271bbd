//! What one client may cost.

use serde_json::json;
use watcher_testkit::eventually;

use crate::support::*;

#[tokio::test]
async fn max_clients_counts_open_streams_and_sockets_but_no_other_request() {
    let (router, _subgraph) = Router::start(&["--max-clients=3"]).await;
    let mut clients = Vec::new();
    for transport in TRANSPORTS {
        clients.push(router.subscribe(transport, TICKS).await);
    }
    let mut replacements = Vec::new();
    for client in clients {
        let response = router.send(TICKS).await;
        assert_eq!(response.headers()["retry-after"], "5");
        assert_eq!(refusal(response).await, (503, "TOO_MANY_CLIENTS".into()));
        assert_eq!(Socket::connect(&router, &[]).await.err(), Some(503));
        assert_eq!(router.send("{ hello }").await.status(), 200);

        drop(client);
        router.await_metric("client_connections", 2).await;
        replacements.push(Socket::open(&router).await);
    }
}

#[tokio::test]
async fn a_socket_runs_only_so_many_operations() {
    let (router, _subgraph) = Router::start(&["--max-operations-per-socket=2"]).await;
    let mut socket = Socket::open(&router).await;
    for id in ["a", "b", "c"] {
        socket.subscribe(id, TICKS).await;
    }
    let error = socket.receive().await;
    assert_eq!(error["id"], "c");
    assert_eq!(first_code(&error["payload"]), "TOO_MANY_OPERATIONS");
    socket.send(json!({ "type": "complete", "id": "a" })).await;
    socket.subscribe("c", "{ hello }").await;
    assert_eq!(socket.receive().await["type"], "next");
}

#[tokio::test]
async fn bodies_messages_and_subgraph_responses_have_a_size_limit() {
    let flags = ["--max-body-size=1KiB", "--max-response-size=1KiB"];
    let (router, subgraph) = Router::start(&flags).await;
    let long = format!("{{ hello }} #{}", "x".repeat(2000));
    let expected = (413, "REQUEST_TOO_LARGE".into());
    assert_eq!(refusal(router.send(&long).await).await, expected);

    let mut socket = Socket::open(&router).await;
    socket.subscribe("1", &long).await;
    assert_eq!(socket.close_code().await, 1009);

    subgraph.answer_with(200, json!({ "data": { "hello": long } }));
    assert_eq!(router.send("{ hello }").await.status(), 502);
}

#[tokio::test]
async fn depth_and_expanded_size_are_limited() {
    let (router, subgraph) = Router::start(&["--max-depth=3"]).await;
    assert_eq!(router.send("{ node { next { id } } }").await.status(), 200);

    let doubling = |n| format!("fragment F{n} on Node {{ ...F{0} ...F{0} }} ", n + 1);
    let bomb: String = (0..40).map(doubling).collect();
    for query in [
        "{ node { next { next { id } } } }".to_owned(),
        "{ node { next { ...F } } } fragment F on Node { next { id } }".to_owned(),
        format!(
            "{{ node {{ {} id {} }} }}",
            "next { ".repeat(5000),
            "}".repeat(5000)
        ),
        format!("{{ node {{ ...F0 }} }} {bomb} fragment F40 on Node {{ id }}"),
    ] {
        let expected = (400, "OPERATION_TOO_COMPLEX".into());
        assert_eq!(refusal(router.send(&query).await).await, expected);
    }
    assert_eq!(subgraph.request_count(), 1);
}

/// Validation would read the fragment again for each operation.
#[tokio::test]
async fn of_many_operations_on_one_large_fragment_only_the_one_to_run_is_validated() {
    let (router, _subgraph) = Router::start(&[]).await;
    let operations: String = (0..2000).map(|n| format!("query Q{n}{{...F}}")).collect();
    let fields: String = (0..6000).map(|n| format!("a{n}:hello ")).collect();
    let query = format!("{operations} query Bad{{absent}} fragment F on Query{{{fields}}}");
    let run = async |name| {
        let request = router.post(json!({ "query": query, "operationName": name }));
        request.send().await.unwrap()
    };
    assert_eq!(run("Q7").await.status(), 200);
    let expected = (400, "GRAPHQL_VALIDATION_FAILED".into());
    assert_eq!(refusal(run("Bad").await).await, expected);
}

#[tokio::test]
async fn what_is_skipped_counts_toward_no_limit() {
    let (router, subgraph) = Router::start(&[]).await;
    let doubling = |n| format!("fragment F{n} on Node {{ ...F{0} ...F{0} }} ", n + 1);
    let fragments = String::from_iter((0..15).map(doubling)) + "fragment F15 on Node { id }";
    let status = async |variables: &str, directive: &str, given| {
        let query = format!("query{variables} {{ node {{ id ...F0 {directive} }} }} {fragments}");
        let request = router.post(json!({ "query": query, "variables": given }));
        request.send().await.unwrap().status()
    };
    assert_eq!(status("", "@skip(if: true)", json!({})).await, 200);
    assert_eq!(status("", "@skip(if: false)", json!({})).await, 400);
    for (given, expected) in [
        (json!({}), 200),
        (json!({ "all": true }), 400),
        (json!({ "all": false }), 200),
    ] {
        let status = status("($all: Boolean = false)", "@include(if: $all)", given);
        assert_eq!(status.await, expected);
    }
    assert_eq!(subgraph.request(0).await.body["query"], "{ node { id } }");
}

#[tokio::test]
async fn the_request_rate_is_per_client_address() {
    let flags = ["--rate-limit=1", "--client-ip-header=x-forwarded-for"];
    let (router, _subgraph) = Router::start(&flags).await;
    let from = async |addresses: &str| {
        let request = router.post(json!({ "query": "{ __typename }" }));
        let request = request.header("x-forwarded-for", addresses);
        request.send().await.unwrap().status()
    };
    // Only the last entry is the proxy's word.
    let mut claims = (0..).map(|n| format!("10.1.{}.{}, 10.0.0.1", n / 256, n % 256));
    eventually("a 429", async || from(&claims.next().unwrap()).await == 429).await;
    assert_eq!(from("10.0.0.2").await, 200);
    eventually("the limit to lift", async || from("10.0.0.1").await == 200).await;

    let mut socket = Socket::open(&router).await;
    eventually("a socket's operations to count", async || {
        socket.subscribe("1", "{ nonsense }").await;
        first_code(&socket.receive().await["payload"]) == "RATE_LIMITED"
    })
    .await;
}

#[tokio::test]
async fn aliases_cannot_multiply_introspection() {
    let (router, _subgraph) = Router::start(&[]).await;
    let query = |copies| {
        let aliases = |selection: &str| -> String {
            (0..copies).map(|n| format!("a{n}: {selection} ")).collect()
        };
        format!(
            "{{ __schema {{ types {{ {} }} }} }} fragment F on __Field {{ {} }}",
            aliases("fields { ...F }"),
            aliases("name")
        )
    };
    assert_eq!(router.send(&query(20)).await.status(), 200);
    let expected = (400, "OPERATION_TOO_COMPLEX".into());
    assert_eq!(refusal(router.send(&query(100)).await).await, expected);
}

#[tokio::test]
async fn a_mutation_takes_at_most_16_requests() {
    let (router, books, reviews) = Router::federated().await;
    let pairs: String = (0..8)
        .map(|n| format!("b{n}: addBook r{n}: addReview "))
        .collect();
    let too_long = router
        .send(&format!("mutation {{ {pairs} addBook }}"))
        .await;
    let expected = (400, "OPERATION_TOO_COMPLEX".into());
    assert_eq!(refusal(too_long).await, expected);
    assert_eq!(books.request_count() + reviews.request_count(), 0);
    let longest = router.send(&format!("mutation {{ {pairs} }}")).await;
    assert_eq!(longest.status(), 200);
}

#[tokio::test]
async fn a_cancelled_subscription_leaves_no_request_running() {
    let (router, subgraph) = Router::start(&["--subgraph-timeout=1h"]).await;
    subgraph.hold();
    let mut socket = Socket::open(&router).await;
    socket.subscribe("1", TICKS).await;
    eventually("the request", async || subgraph.held_count() == 1).await;
    socket.send(json!({ "type": "complete", "id": "1" })).await;
    eventually("its end", async || subgraph.held_count() == 0).await;
}
