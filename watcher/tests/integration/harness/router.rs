//! A router pod's callback endpoint.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::sync::CancellationToken;
use watcher_testkit::free_port;

use super::{SECRET, Subscriber};

/// One callback, as it arrived.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub headers: HeaderMap,
    pub body: Value,
    pub at: Instant,
}

impl Call {
    pub fn is(&self, action: &str) -> bool {
        self.body["action"] == action
    }

    /// The number of the event that it carries.
    pub fn n(&self) -> Option<u64> {
        let fields = self.body["payload"]["data"].as_object()?;
        fields.values().next()?["n"].as_u64()
    }
}

/// How a callback is answered.
#[derive(Clone, Default)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: &'static str,
    /// If set, the answer waits until this is cancelled.
    pub gate: Option<CancellationToken>,
}

impl From<u16> for Answer {
    fn from(status: u16) -> Self {
        Self {
            status,
            ..Self::default()
        }
    }
}

impl Answer {
    pub fn with_header(status: u16, name: &'static str, value: &str) -> Self {
        Self {
            headers: vec![(name, value.to_owned())],
            ..status.into()
        }
    }

    pub fn behind(gate: &CancellationToken) -> Self {
        Self {
            gate: Some(gate.clone()),
            ..204.into()
        }
    }

    pub fn never() -> Self {
        Self::behind(&CancellationToken::new())
    }
}

pub struct Router {
    port: u16,
    idle_limit: Duration,
    shared: Arc<Shared>,
    server: JoinSet<()>,
}

#[derive(Default)]
struct Shared {
    by_path: Mutex<HashMap<String, Subscriber>>,
    opened: AtomicUsize,
    closed: AtomicUsize,
}

impl Router {
    pub async fn start() -> Self {
        Self::closing_idle_after(Duration::from_secs(60)).await
    }

    pub async fn closing_idle_after(idle_limit: Duration) -> Self {
        let mut router = Self {
            port: free_port().unwrap(),
            idle_limit,
            shared: Arc::default(),
            server: JoinSet::new(),
        };
        router.listen().await;
        router
    }

    pub fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// A subscriber with an id of its own, which no watcher knows of yet.
    pub fn subscriber(&self) -> Subscriber {
        let id = format!("client-{}", self.shared.by_path.lock().len());
        self.subscriber_at(&format!("/callback/{id}"), &id, &format!("{SECRET}-{id}"))
    }

    /// Takes the place of any subscriber at that path.
    pub fn subscriber_at(&self, path: &str, id: &str, verifier: &str) -> Subscriber {
        let subscriber = Subscriber::new(format!("{}{path}", self.origin()), id, verifier);
        let mut by_path = self.shared.by_path.lock();
        by_path.insert(path.to_owned(), subscriber.clone());
        subscriber
    }

    pub fn connections_opened(&self) -> usize {
        self.shared.opened.load(Relaxed)
    }

    pub fn connections_closed(&self) -> usize {
        self.shared.closed.load(Relaxed)
    }

    /// Drops every connection, and refuses new ones until [`Self::listen`].
    pub async fn vanish(&mut self) {
        self.server.shutdown().await;
    }

    pub async fn listen(&mut self) {
        self.listen_at("127.0.0.1").await;
    }

    /// Listens on its port at another loopback address.
    pub async fn listen_at(&mut self, address: &str) {
        let listener = TcpListener::bind((address, self.port)).await.unwrap();
        let (shared, mut http) = (self.shared.clone(), http1::Builder::new());
        http.timer(TokioTimer::new());
        http.header_read_timeout(self.idle_limit);
        self.server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                shared.opened.fetch_add(1, Relaxed);
                let (shared, http) = (shared.clone(), http.clone());
                connections.spawn(async move {
                    let service = service_fn(|request| shared.answer(request));
                    let _ = http.serve_connection(TokioIo::new(socket), service).await;
                    shared.closed.fetch_add(1, Relaxed);
                });
            }
        });
    }
}

impl Shared {
    async fn answer(
        &self,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let (head, body) = request.into_parts();
        let subscriber = self.by_path.lock().get(&head.uri.to_string()).cloned();
        let answer = match (subscriber, body.collect().await) {
            (Some(subscriber), Ok(body)) => {
                let call = Call {
                    method: head.method,
                    headers: head.headers,
                    body: serde_json::from_slice(&body.to_bytes()).unwrap_or_default(),
                    at: Instant::now(),
                };
                subscriber.take(call).await
            }
            _ => 404.into(),
        };
        let mut response = Response::builder().status(answer.status);
        for (name, value) in answer.headers {
            response = response.header(name, value);
        }
        Ok(response.body(answer.body.into()).unwrap())
    }
}
