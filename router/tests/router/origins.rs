//! CORS, and requests that a browser sends without asking first.

use http::Method;
use serde_json::json;

use crate::support::*;

const APP: &str = "https://app.example.com";
const STRANGER: &str = "https://stranger.example.com";
const ALLOW_ORIGIN: &str = "access-control-allow-origin";

#[tokio::test]
async fn only_listed_origins_pass_cors_and_streams_carry_its_headers() {
    let (router, _subgraph) = Router::start(&["--cors-origin=HTTPS://App.example.com:443/"]).await;
    for (origin, allowed) in [(APP, true), (STRANGER, false)] {
        let preflight = (router.http.request(Method::OPTIONS, router.url("/graphql")))
            .header("origin", origin)
            .header("access-control-request-method", "POST")
            .header("access-control-request-headers", "authorization");
        let response = preflight.send().await.unwrap();
        assert_eq!(response.headers().contains_key(ALLOW_ORIGIN), allowed);
    }
    for query in ["{ hello }", "{ nonsense }", TICKS] {
        let request = router.post(json!({ "query": query })).header("origin", APP);
        let response = request.send().await.unwrap();
        assert_eq!(response.headers()[ALLOW_ORIGIN], APP);
    }
}

#[tokio::test]
async fn a_websocket_needs_a_listed_origin_or_the_routers_own() {
    let (router, _subgraph) = Router::start(&["--cors-origin", APP]).await;
    let own = router.url("");
    for (origin, refusal) in [
        (APP, None),
        (&own, None),
        (STRANGER, Some(403)),
        ("null", Some(403)),
    ] {
        let handshake = Socket::connect(&router, &[("origin", origin)]).await;
        assert_eq!(handshake.err(), refusal, "{origin}");
    }
}

#[tokio::test]
async fn forms_and_cross_site_gets_are_not_run() {
    let (router, subgraph) = Router::start(&[]).await;
    let post = || {
        let request = router.http.post(router.url("/graphql"));
        request.body(r#"{"query":"mutation { bump }"}"#)
    };
    assert_eq!(post().send().await.unwrap().status(), 415);
    for media in [
        "text/plain",
        "text/plain; application/json",
        "application/x-www-form-urlencoded",
        "multipart/form-data",
    ] {
        let response = post().header("content-type", media).send().await;
        assert_eq!(response.unwrap().status(), 415, "{media}");
    }
    for (name, value) in [("origin", STRANGER), ("sec-fetch-site", "cross-site")] {
        let request = router.get(&[("query", "{ hello }")]).header(name, value);
        let response = request.send().await.unwrap();
        assert_eq!(refusal(response).await, (403, "ORIGIN_NOT_ALLOWED".into()));
    }
    assert_eq!(subgraph.request_count(), 0);
}

#[tokio::test]
async fn a_wildcard_lets_any_page_in_but_without_its_visitors_cookies() {
    for (allowed, has_cookie) in [("*", false), (STRANGER, true)] {
        let (router, subgraph) = Router::start(&["--cors-origin", allowed]).await;
        let headers = [("origin", STRANGER), ("cookie", "session=1")];
        let request = json!({ "query": TICKS });
        let _client = Client::open(&router, Transport::WebSocket, request, &headers).await;
        let forwarded = subgraph.request(0).await.headers;
        assert_eq!(forwarded.contains_key("cookie"), has_cookie);
    }
}

/// Over plain HTTP, a browser need not say where an `<img>` or a link comes from.
#[tokio::test]
async fn a_get_with_cookies_must_show_that_no_other_site_sent_it() {
    let (router, subgraph) = Router::start(&[]).await;
    let own_page = router.url("/app");
    for (name, value, status) in [
        ("accept", "image/*,*/*;q=0.8", 403),
        ("referer", STRANGER, 403),
        ("referer", &own_page, 200),
        ("content-type", "application/json", 200),
        ("sec-fetch-site", "same-origin", 200),
    ] {
        let request = router.get(&[("query", "{ hello }")]).header(name, value);
        let response = request.header("cookie", "session=1").send().await;
        assert_eq!(response.unwrap().status(), status, "{value}");
    }
    assert_eq!(subgraph.request_count(), 3);
    assert_eq!(subgraph.request(2).await.headers["cookie"], "session=1");
}
