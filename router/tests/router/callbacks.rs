//! The callback port: plain `callback/1.0`, and batches.

use serde_json::{Value, json};

use crate::support::{Transport::*, *};

#[tokio::test]
async fn a_subgraph_is_told_where_to_call_and_a_check_announces_batches() {
    let (router, subgraph) = Router::start(&["--heartbeat-interval=90s"]).await;
    let _clients = (
        router.subscribe(Sse, TICKS).await,
        router.subscribe(Sse, ALARMS).await,
    );
    let accept = &subgraph.request(0).await.headers["accept"];
    assert_eq!(accept, "application/json;callbackSpec=1.0");
    let (first, second) = (subgraph.emitter(0).await, subgraph.emitter(1).await);
    assert_eq!(first.details.heartbeat_interval_ms, 90_000);
    assert!(ulid::Ulid::from_string(&first.details.subscription_id).is_ok());
    assert_eq!(first.details.verifier.len(), 32);
    assert_ne!(first.details.verifier, second.details.verifier);

    let response = first.send("check", json!({})).await;
    assert_eq!(response.status(), 204);
    assert_eq!(response.headers()["subscription-protocol"], "callback/1.0");
    assert_eq!(response.headers()["subscription-extensions"], "batch/1");
}

#[tokio::test]
async fn the_public_url_is_the_base_of_callback_urls() {
    let (router, subgraph) = Router::start(&["--public-url=http://127.0.0.1:9/hooks/"]).await;
    let _client = router.subscribe(Sse, TICKS).await;
    let details = subgraph.emitter(0).await.details;
    let expected = format!("http://127.0.0.1:9/hooks/{}", details.subscription_id);
    assert_eq!(details.callback_url, expected);
}

#[tokio::test]
async fn bad_messages_are_refused_and_harm_nothing() {
    let (router, subgraph) = Router::start(&["--max-response-size=2KiB"]).await;
    let mut client = router.subscribe(Sse, TICKS).await;
    let emitter = subgraph.emitter(0).await;
    for (action, fields, status) in [
        (
            "next",
            json!({ "payload": tick(9), "verifier": "0".repeat(32) }),
            401,
        ),
        ("complete", json!({ "verifier": "" }), 401),
        ("next", json!({ "payload": tick(9), "id": "another" }), 400),
        ("next", json!({}), 400),
        ("next", json!({ "payload": [1] }), 400),
        ("next", json!({ "payload": padded_tick(9, 4000) }), 413),
        ("complete", json!({ "errors": "oops" }), 400),
        ("check", json!({ "kind": "query" }), 400),
        ("dance", json!({}), 400),
    ] {
        let response = emitter.send(action, fields.clone()).await;
        assert_eq!(response.status(), status, "{action} {fields}");
    }
    for protocol in ["callback/1.0", "batch/1"] {
        for body in [&b"{"[..], b"", b"[]", b"\xff"] {
            let response = emitter.request(protocol).body(body).send().await.unwrap();
            assert_eq!(refusal(response).await, (400, "BAD_REQUEST".into()));
        }
    }
    let check = emitter.message("check", json!({}));
    let unknown = emitter.request("batch/2").json(&check).send().await;
    assert_eq!(unknown.unwrap().status(), 400);
    let fetched = router.http.get(&emitter.details.callback_url).send().await;
    assert_eq!(fetched.unwrap().status(), 405);

    emitter.deliver(tick(1)).await;
    assert_eq!(client.tick().await, 1);
    assert!(!router.process.output().contains(&emitter.details.verifier));
}

#[tokio::test]
async fn a_client_can_neither_call_back_nor_choose_the_callback() {
    let (router, subgraph) = Router::start(&[]).await;
    let mut client = router.subscribe(Sse, TICKS).await;
    let emitter = subgraph.emitter(0).await;
    let mut public = emitter.clone();
    let path = format!("/callback/{}", emitter.details.subscription_id);
    public.details.callback_url = router.url(&path);
    assert_eq!(public.next(tick(9)).await, 404);

    for query in [TICKS, "{ hello }"] {
        let request = json!({ "query": query, "extensions": { "subscription": emitter.details } });
        let response = router.post(request.clone()).send().await.unwrap();
        assert_eq!(refusal(response).await, (400, "BAD_REQUEST".into()));
        let mut socket = Client::open(&router, WebSocket, request, &[]).await;
        socket.expect_failure("BAD_REQUEST").await;
    }
    assert_eq!(subgraph.request_count(), 1);
    emitter.deliver(tick(1)).await;
    assert_eq!(client.tick().await, 1);
}

#[tokio::test]
async fn a_batch_shares_payloads_keeps_order_and_has_a_status_per_message() {
    let (router, subgraph) = Router::start(&["--no-dedup"]).await;
    let mut first = router.subscribe(Multipart, TICKS).await;
    let mut second = router.subscribe(Sse, TICKS).await;
    drop(router.subscribe(Sse, TICKS).await);
    let (a, b) = (subgraph.emitter(0).await, subgraph.emitter(1).await);
    let gone = subgraph.emitter(2).await;
    gone.await_gone().await;

    let next = |emitter: &Emitter, n: usize| emitter.message("next", json!({ "payload": n }));
    let (messages, statuses): (Vec<_>, Vec<_>) = [
        (next(&a, 0), 204),
        (next(&b, 0), 204),
        (next(&gone, 0), 404),
        (b.message("check", json!({})), 204),
        (b.message("check", json!({ "verifier": "wrong" })), 401),
        (b.message("complete", json!({})), 400),
        (next(&a, 1), 204),
        // No such payload, and then an event that would leave a hole.
        (next(&b, 7), 400),
        (next(&b, 2), 400),
        (next(&a, 2), 204),
    ]
    .into_iter()
    .unzip();
    // The URL's own subscription need not be alive.
    let batch = json!({ "payloads": [tick(0), tick(1), tick(2)], "messages": messages });
    let reply: Value = gone.batch(batch).await.json().await.unwrap();
    assert_eq!(reply, json!({ "statuses": statuses }));

    b.deliver(tick(1)).await;
    for n in 0..3 {
        assert_eq!(first.tick().await, n);
    }
    assert_eq!((second.tick().await, second.tick().await), (0, 1));
    assert_eq!(router.metric("callback_events_total").await, 5);
}

#[tokio::test]
async fn a_batch_holds_at_most_1024_messages() {
    let (router, subgraph) = Router::start(&[]).await;
    let _client = router.subscribe(Sse, TICKS).await;
    let emitter = subgraph.emitter(0).await;
    for (count, status) in [(1024, 200), (1025, 413)] {
        let checks = vec![emitter.message("check", json!({})); count];
        let response = emitter.batch(json!({ "messages": checks })).await;
        assert_eq!(response.status(), status);
    }
    assert_eq!(router.metric("callback_checks_total").await, 1024);
}
