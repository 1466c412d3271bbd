//! What every streaming transport does alike.

use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::{Transport::*, *};

#[tokio::test]
async fn each_event_shows_at_once_and_a_complete_ends_the_stream() {
    let (router, subgraph) = Router::start(&[]).await;
    for (index, transport) in TRANSPORTS.into_iter().enumerate() {
        let mut client = router.subscribe(transport, TICKS).await;
        let emitter = subgraph.emitter(index).await;
        for n in 0..3 {
            assert_eq!(emitter.next(tick(n)).await, 204);
            assert_eq!(client.next().await, Item::Event(tick(n)));
        }
        assert_eq!(emitter.send("complete", json!({})).await.status(), 204);
        assert_eq!(client.next().await, Item::Completed);
        assert_eq!(emitter.check().await, 404);
    }
}

#[tokio::test]
async fn an_event_with_errors_goes_on_and_a_complete_with_errors_follows_the_events() {
    let (router, subgraph) = Router::start(&[]).await;
    let errors = |code| json!([{ "message": "m", "extensions": { "code": code } }]);
    for (index, transport) in TRANSPORTS.into_iter().enumerate() {
        let mut client = router.subscribe(transport, TICKS).await;
        let emitter = subgraph.emitter(index).await;
        let notice = json!({ "data": null, "errors": errors("EVENTS_LOST") });
        emitter.deliver(notice.clone()).await;
        emitter.deliver(padded_tick(1, 100_000)).await;
        let ending = json!({ "errors": errors("CURSOR_EXPIRED") });
        emitter.send("complete", ending).await;

        assert_eq!(client.next().await, Item::Event(notice));
        assert_eq!(client.next().await, Item::Event(padded_tick(1, 100_000)));
        client.expect_failure("CURSOR_EXPIRED").await;
    }
}

#[tokio::test]
async fn a_payload_cannot_break_the_framing() {
    let (router, subgraph) = Router::start(&[]).await;
    let payload = json!({ "data": { "ticks": { "padding": "\r\n--graphql--\n\nevent: x" } } });
    for (index, transport) in TRANSPORTS.into_iter().enumerate() {
        let mut client = router.subscribe(transport, TICKS).await;
        let emitter = subgraph.emitter(index).await;
        let message = emitter.message("next", json!({ "payload": payload }));
        let spread_out = format!("{message:#}").replace('\n', "\r\n\n");
        let request = emitter.request("callback/1.0").body(spread_out);
        assert_eq!(request.send().await.unwrap().status(), 204);
        assert_eq!(client.next().await, Item::Event(payload.clone()));
        emitter.send("complete", json!({})).await;
        assert_eq!(client.next().await, Item::Completed);
    }
}

#[tokio::test]
async fn silent_streams_get_keep_alives() {
    let (router, _subgraph) = Router::start(&["--keep-alive-interval=20ms"]).await;
    let mut sse = router.subscribe(Sse, TICKS).await;
    let mut multipart = router.subscribe(Multipart, TICKS).await;
    assert_eq!(multipart.block().await, "");
    for _ in 0..4 {
        assert_eq!(sse.block().await, ":");
        assert!(multipart.block().await.ends_with("\r\n\r\n{}"));
    }
}

#[tokio::test]
async fn a_client_can_leave_while_its_stream_is_full() {
    let (router, subgraph) = Router::start(&[]).await;
    for (index, transport) in TRANSPORTS.into_iter().enumerate() {
        let client = router.subscribe(transport, TICKS).await;
        let emitter = subgraph.emitter(index).await;
        emitter.fill(64_000).await;
        drop(client);
        emitter.await_gone().await;
        router.await_metric("client_streams", 0).await;
    }
    router.await_metric("client_connections", 0).await;
}

#[tokio::test]
async fn sse_events_carry_their_cursor_and_last_event_id_resumes() {
    let (router, subgraph) = Router::start(&[]).await;
    let query = r#"subscription { t: ticks(after: "old") { at: cursor } }"#;
    let mut client = router.subscribe(Sse, query).await;
    let event = json!({ "data": { "t": { "at": "c7" } } });
    subgraph.emitter(0).await.deliver(event.clone()).await;
    assert_eq!(client.block().await, ":");
    let expected = format!("id: c7\nevent: next\ndata: {event}");
    assert_eq!(client.block().await, expected);

    let again = router
        .get(&[("query", query)])
        .header("last-event-id", "c7");
    let response = again.header("accept", Sse.accept()).send().await.unwrap();
    assert_eq!(response.status(), 200);
    let resumed = subgraph.request(1).await.body;
    assert_eq!(resumed["variables"], json!({ "lastEventId": "c7" }));
    let text = resumed["query"].as_str().unwrap();
    assert!(text.contains("ticks(after: $lastEventId)"), "{text}");
}

#[tokio::test]
async fn last_event_id_is_refused_where_it_cannot_resume() {
    let (router, subgraph) = Router::start(&[]).await;
    let request = json!({ "query": ALARMS });
    let mut client = Client::open(&router, Sse, request, &[("last-event-id", "c7")]).await;
    client.expect_failure("CURSOR_INVALID").await;
    assert_eq!(subgraph.request_count(), 0);
}

#[tokio::test]
async fn a_subgraphs_refusal_reaches_the_client_and_leaves_nothing() {
    let (router, subgraph) = Router::start(&[]).await;
    let errors = json!([{ "message": "no", "extensions": { "code": "FORBIDDEN" } }]);
    for (given, seen) in [(403, 403), (200, 400)] {
        subgraph.answer_with(given, json!({ "errors": errors }));
        let response = router.send(TICKS).await;
        assert_eq!(refusal(response).await, (seen, "FORBIDDEN".into()));
    }
    let mut client = Client::open(&router, WebSocket, json!({ "query": TICKS }), &[]).await;
    client.expect_failure("FORBIDDEN").await;
    assert_eq!(router.metric("subgraph_subscriptions").await, 0);
    assert_eq!(subgraph.emitter(0).await.check().await, 404);
}

#[tokio::test]
async fn http_1_0_gets_a_stream_without_chunks() {
    let (router, subgraph) = Router::start(&[]).await;
    let mut socket = TcpStream::connect(&router.address).await.unwrap();
    let request = "GET /graphql?query=subscription%7Bticks%7Bn%7D%7D HTTP/1.0\r\n\r\n";
    socket.write_all(request.as_bytes()).await.unwrap();
    let emitter = subgraph.emitter(0).await;
    emitter.deliver(tick(1)).await;
    emitter.send("complete", json!({})).await;

    let mut response = String::new();
    in_time(socket.read_to_string(&mut response)).await.unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    assert!(head.contains("x-accel-buffering: no"), "{head}");
    let events = format!(
        "event: next\ndata: {}\n\nevent: complete\ndata:\n\n",
        tick(1)
    );
    assert_eq!(body, format!(":\n\n{events}"));
}
