//! Which web pages may use the router: CORS, and CSRF prevention.
//!
//! A POST must be JSON, so a browser asks first and CORS decides. A GET or a WebSocket handshake
//! is sent without asking, so [`check`] looks at where the browser says it comes from. Unlike a
//! required header, that leaves `EventSource` working.

use std::time::Duration;

use http::{
    HeaderMap, HeaderValue, Method,
    header::{HOST, ORIGIN, REFERER, RETRY_AFTER},
};
use tower_http::cors::{AllowHeaders, Any, CorsLayer};

use crate::refusal::{Code, Refusal};

pub fn cors(allowed: &[HeaderValue]) -> CorsLayer {
    let layer = CorsLayer::new()
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([RETRY_AFTER])
        .max_age(Duration::from_secs(3600));
    if allows_any(allowed) {
        layer.allow_origin(Any)
    } else {
        layer.allow_origin(allowed.to_vec()).allow_credentials(true)
    }
}

/// Refuses a request that a page on another origin made, unless that origin is allowed.
pub fn check(allowed: &[HeaderValue], headers: &HeaderMap) -> Result<(), Refusal> {
    let origin = headers.get(ORIGIN);
    let listed = origin.is_some_and(|origin| allows_any(allowed) || allowed.contains(origin));
    if listed || !is_foreign(headers) {
        return Ok(());
    }
    Err(Code::FOREIGN_ORIGIN.refuse("this page's origin is not among the router's --cors-origin"))
}

/// With `*`, any page may call, but never with its visitor's cookies.
pub fn may_use_cookies(allowed: &[HeaderValue], headers: &HeaderMap) -> bool {
    !is_foreign(headers)
        || headers
            .get(ORIGIN)
            .is_some_and(|origin| allowed.contains(origin))
}

/// Over plain HTTP, a browser need not say where a GET comes from: it may be any page's `<img>`.
pub fn is_unknown(headers: &HeaderMap) -> bool {
    !headers.contains_key(ORIGIN)
        && !headers.contains_key("sec-fetch-site")
        && !headers
            .get(REFERER)
            .is_some_and(|page| is_own(page, headers))
}

fn is_foreign(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    headers
        .get(ORIGIN)
        .is_some_and(|origin| !is_own(origin, headers))
}

/// Whether `url` is on the host that the request was sent to.
fn is_own(url: &HeaderValue, headers: &HeaderMap) -> bool {
    let authority = url.to_str().ok().and_then(|url| url.split('/').nth(2));
    authority
        .zip(headers.get(HOST))
        .is_some_and(|(authority, host)| host == authority)
}

fn allows_any(allowed: &[HeaderValue]) -> bool {
    allowed.iter().any(|origin| origin == "*")
}
