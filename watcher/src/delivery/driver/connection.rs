//! One HTTP/1.1 connection to a router. It follows no redirect and uses no proxy.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_native_tls::{TlsConnector, native_tls};
use watcher_proto::{batch, callback};

use crate::delivery::engine::{Answer, Origin, Request};

/// A longer reply is cut off, with its connection. Its status still counts.
const MAX_REPLY_BYTES: usize = 64 * 1024;

/// Trusts the system's roots, and those in `SSL_CERT_FILE`.
static TLS: LazyLock<native_tls::Result<TlsConnector>> =
    LazyLock::new(|| native_tls::TlsConnector::new().map(TlsConnector::from));

pub struct Connection {
    pub opened_at: Instant,
    sender: http1::SendRequest<Full<Bytes>>,
}

/// A request, as it goes over the wire.
#[derive(Clone, Copy)]
pub struct Post<'a> {
    pub path: &'a str,
    pub protocol: &'static str,
    pub headers: &'a [(String, String)],
    pub body: &'a [u8],
}

impl<'a> From<&'a Request> for Post<'a> {
    fn from(request: &'a Request) -> Self {
        Self {
            path: &request.path,
            protocol: if request.ticket.is_batch {
                batch::PROTOCOL
            } else {
                callback::PROTOCOL
            },
            headers: &request.headers,
            body: &request.body,
        }
    }
}

impl Connection {
    pub async fn open(origin: &Origin) -> Result<Self> {
        let socket = TcpStream::connect((&origin.host[..], origin.port)).await?;
        socket.set_nodelay(true)?;
        if origin.tls {
            let tls = TLS.as_ref().map_err(|error| anyhow!("{error}"))?;
            Self::start(tls.connect(&origin.host, socket).await?).await
        } else {
            Self::start(socket).await
        }
    }

    async fn start(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Result<Self> {
        let mut builder = http1::Builder::new();
        let (sender, connection) = builder
            .writev(false)
            .handshake(TokioIo::new(stream))
            .await?;
        tokio::spawn(connection);
        Ok(Self {
            opened_at: Instant::now(),
            sender,
        })
    }

    pub fn is_open(&self) -> bool {
        !self.sender.is_closed()
    }

    /// Returns the connection too, if it can be used again.
    pub async fn send(
        mut self,
        origin: &Origin,
        request: Post<'_>,
    ) -> Result<(Answer, Option<Self>)> {
        let (protocol, is_batch) = (request.protocol, request.protocol == batch::PROTOCOL);
        let extra = request.headers.iter();
        let post = extra
            .fold(http::Request::post(request.path), |post, (name, value)| {
                post.header(name, value)
            })
            .header(header::HOST, &origin.authority)
            .header(
                header::CONTENT_TYPE,
                HeaderValue::from_static(callback::CONTENT_TYPE),
            )
            .header(
                callback::PROTOCOL_HEADER,
                HeaderValue::from_static(protocol),
            )
            .body(Full::new(Bytes::copy_from_slice(request.body)))?;
        self.sender.ready().await?;
        let (head, body) = self.sender.send_request(post).await?.into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await.ok();
        let body = body.map(|body| body.to_bytes());

        let statuses = body
            .as_ref()
            .filter(|_| is_batch && head.status.is_success());
        let answer = match statuses.and_then(|json| serde_json::from_slice(json).ok()) {
            Some(reply) => Answer::Batch(reply),
            None => Answer::Status {
                status: head.status.as_u16(),
                retry_after: retry_after(&head.headers),
                takes_batches: text(&head.headers, batch::EXTENSIONS_HEADER)
                    .is_some_and(|list| list.split(',').any(|name| name.trim() == batch::PROTOCOL)),
            },
        };
        Ok((answer, body.map(|_| self)))
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let number = |name| text(headers, name)?.trim().parse().ok();
    let millis = number(batch::RETRY_AFTER_MS_HEADER).map(Duration::from_millis);
    millis.or_else(|| number("retry-after").map(Duration::from_secs))
}
