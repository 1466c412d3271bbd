//! Stands before a router's callback port, and can answer 503 in its place.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use anyhow::Result;
use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use tokio::{net::TcpListener, task::JoinSet};

use crate::stack::{http_client, loopback};

pub struct Proxy {
    state: Arc<ProxyState>,
    _server: JoinSet<std::io::Result<()>>,
}

struct ProxyState {
    http: reqwest::Client,
    upstream_port: u16,
    refusing: AtomicBool,
    refused: AtomicUsize,
}

impl Proxy {
    pub fn start(listener: TcpListener, upstream_port: u16) -> Result<Self> {
        let state = Arc::new(ProxyState {
            http: http_client()?,
            upstream_port,
            refusing: AtomicBool::new(false),
            refused: AtomicUsize::new(0),
        });
        let app = Router::new().fallback(answer).with_state(state.clone());
        let mut _server = JoinSet::new();
        _server.spawn(axum::serve(listener, app).into_future());
        Ok(Self { state, _server })
    }

    pub fn set_refusing(&self, refusing: bool) {
        self.state.refusing.store(refusing, Relaxed);
    }

    /// How many requests got 503.
    pub fn refused(&self) -> usize {
        self.state.refused.load(Relaxed)
    }
}

async fn answer(
    State(state): State<Arc<ProxyState>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    if state.refusing.load(Relaxed) {
        state.refused.fetch_add(1, Relaxed);
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let url = format!("http://{}{}", loopback(state.upstream_port), uri.path());
    let request = state.http.post(url).headers(headers).body(body);
    let forwarded = async {
        let reply = request.send().await?;
        reqwest::Result::Ok((
            reply.status(),
            reply.headers().clone(),
            reply.bytes().await?,
        ))
    };
    let reply = forwarded.await.map_err(|_| StatusCode::BAD_GATEWAY);
    reply.into_response()
}
