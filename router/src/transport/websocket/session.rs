//! One socket, from the handshake to the close.

use std::{
    future::poll_fn,
    net::IpAddr,
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{SinkExt, StreamExt};
use http::HeaderMap;
use serde_json::{Map, Value};
use tokio::time::{Instant, sleep, timeout};
use tokio_tungstenite::WebSocketStream;
use tungstenite::{Error, Message};

use super::{
    operations::{self, Operations},
    protocol::{self, Close, Id, Incoming, MAX_ID_BYTES},
    wire::Wire,
};
use crate::{operation::Request, pipeline::Pipeline, refusal::Code, registry::Delivery};

/// Keep-alive intervals that may pass without `connection_init`, and without an answer to a ping.
const INIT_TICKS: u32 = 2;
const SILENT_TICKS: u32 = 6;
/// How many frames are read while writes are blocked. Each may add a reply to the queue.
const MAX_FRAMES_WHILE_BUSY: u32 = 2048;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Session {
    pipeline: Arc<Pipeline>,
    client: IpAddr,
    /// What goes to subgraphs with each operation.
    headers: Arc<HeaderMap>,
    acknowledged: bool,
    /// Ticks since the start, or once acknowledged, since the client was last heard.
    waited_ticks: u32,
    operations: Operations,
    link: Link,
}

impl Session {
    pub fn new(
        pipeline: Arc<Pipeline>,
        socket: WebSocketStream<Wire>,
        client: IpAddr,
        headers: HeaderMap,
    ) -> Box<Self> {
        Box::new(Self {
            pipeline,
            client,
            headers: Arc::new(headers),
            acknowledged: false,
            waited_ticks: 0,
            operations: Operations::new(),
            link: Link {
                socket,
                frames_while_busy: 0,
            },
        })
    }

    pub async fn run(mut self: Box<Self>, protocol_agreed: bool) {
        let close = if protocol_agreed {
            self.converse().await
        } else {
            Close::WRONG_PROTOCOL
        };
        // Boxed, so that an open socket does not pay for its closing.
        let _ = Box::pin(timeout(CLOSE_TIMEOUT, self.close(close))).await;
    }

    async fn close(self: Box<Self>, close: Close) {
        let Self {
            operations,
            link: Link { mut socket, .. },
            ..
        } = *self;
        drop(operations);
        // If the peer closed first, the send fails and the flush queues the echo of its close.
        let _ = socket.send(close.message()).await;
        let _ = socket.flush().await;
        let _ = poll_fn(|context| socket.get_mut().poll_send(context)).await;
        // Waiting for the peer's close keeps a reset from overtaking ours.
        while let Some(Ok(_)) = socket.next().await {}
    }

    async fn converse(&mut self) -> Close {
        let pipeline = self.pipeline.clone();
        let interval = pipeline.config.keep_alive_interval;
        let mut tick = pin!(sleep(interval));
        loop {
            let writing = self.wire().is_busy();
            let idle = !writing && self.operations.is_empty();
            let step = tokio::select! {
                activity = poll_fn(|context| self.link.poll(context)) => match activity {
                    Activity::Received(Ok(frame)) => self.on_frame(frame),
                    Activity::Received(Err(Error::Capacity(_))) => Err(Close::TOO_LARGE),
                    Activity::Received(Err(_)) => Err(Close::BAD_FRAME),
                    Activity::Sent => Ok(()),
                    Activity::Gone => Err(Close::NORMAL),
                },
                Some((id, delivery)) = self.operations.next(), if !writing => {
                    self.on_delivery(&id, &delivery);
                    Ok(())
                }
                () = &mut tick => {
                    tick.as_mut().reset(Instant::now() + interval);
                    self.on_tick()
                }
                () = pipeline.draining.cancelled(), if idle => Err(Close::SHUTTING_DOWN),
            };
            if let Err(close) = step {
                return close;
            }
        }
    }

    fn wire(&mut self) -> &mut Wire {
        self.link.socket.get_mut()
    }

    fn on_delivery(&mut self, id: &Id, delivery: &Delivery) {
        let wire = self.wire();
        match delivery {
            Delivery::Events(events) => {
                for event in events {
                    wire.push_text(&id.next(event.json()));
                }
            }
            Delivery::End(ending) => wire.push_text(&id.last(ending.errors.as_deref())),
        }
    }

    fn on_tick(&mut self) -> Result<(), Close> {
        // A ping cannot reach a client that is behind on its events. That is backpressure.
        if self.acknowledged && self.wire().is_busy() {
            return Ok(());
        }
        self.waited_ticks += 1;
        match self.acknowledged {
            false if self.waited_ticks >= INIT_TICKS => return Err(Close::INIT_TIMEOUT),
            true if self.waited_ticks > SILENT_TICKS => return Err(Close::UNRESPONSIVE),
            false => {}
            true => self.wire().push_ping(),
        }
        Ok(())
    }

    fn on_frame(&mut self, frame: Message) -> Result<(), Close> {
        if self.acknowledged {
            self.waited_ticks = 0;
        }
        let text = match frame {
            Message::Close(_) => return Err(Close::NORMAL),
            Message::Ping(_) | Message::Pong(_) => return Ok(()),
            message => message.into_data(),
        };
        match serde_json::from_slice(&text).map_err(|_| Close::BAD_MESSAGE)? {
            Incoming::ConnectionInit { payload } => self.on_init(&payload.unwrap_or_default())?,
            Incoming::Subscribe { id, payload } => self.on_subscribe(id, payload)?,
            Incoming::Complete { id } => self.operations.cancel(&Id::new(id)),
            Incoming::Ping {} => self.wire().push_text(&[protocol::PONG]),
            Incoming::Pong {} => {}
        }
        Ok(())
    }

    /// Takes the headers that a client may set from the payload, or from its `headers`. Those of
    /// the handshake win, because a proxy may have vouched for them.
    fn on_init(&mut self, payload: &Map<String, Value>) -> Result<(), Close> {
        if self.acknowledged {
            return Err(Close::SECOND_INIT);
        }
        let nested = payload
            .get("headers")
            .and_then(Value::as_object)
            .into_iter()
            .flatten();
        let (config, headers) = (&self.pipeline.config, Arc::make_mut(&mut self.headers));
        for (key, value) in nested.chain(payload) {
            let name = config.init_header.iter().find(|name| **name == **key);
            let Some(name) = name.filter(|name| config.forward_header.contains(name)) else {
                continue;
            };
            let text = match value {
                Value::Null => continue,
                Value::String(text) => text.clone(),
                other => other.to_string(),
            };
            headers
                .entry(name)
                .or_insert(text.try_into().map_err(|_| Close::BAD_HEADER)?);
        }
        (self.acknowledged, self.waited_ticks) = (true, 0);
        self.wire().push_text(&[protocol::ACK]);
        Ok(())
    }

    fn on_subscribe(&mut self, id: String, request: Box<Request>) -> Result<(), Close> {
        if !self.acknowledged {
            return Err(Close::UNAUTHORIZED);
        }
        if id.is_empty() || id.len() > MAX_ID_BYTES {
            return Err(Close::BAD_MESSAGE);
        }
        let id = Id::new(id);
        if self.operations.contains(&id) {
            return Err(Close::ID_IN_USE);
        }
        let pipeline = &self.pipeline;
        let limit = pipeline.config.limits.max_operations_per_socket.get();
        let admitted = if self.operations.len() < limit {
            pipeline.admission.count_request(self.client)
        } else {
            Err(Code::SOCKET_FULL.refuse(format_args!("a socket runs at most {limit} operations")))
        };
        match admitted.map_err(|refusal| operations::refused(pipeline, refusal)) {
            Ok(()) => self
                .operations
                .start(id, pipeline.clone(), request, self.headers.clone()),
            Err(ending) => self.on_delivery(&id, &Delivery::End(ending)),
        }
        Ok(())
    }
}

/// Both directions of the socket.
struct Link {
    socket: WebSocketStream<Wire>,
    frames_while_busy: u32,
}

enum Activity {
    Received(Result<Message, Error>),
    /// All that was queued has reached the kernel.
    Sent,
    Gone,
}

impl Link {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Activity> {
        let received = if self.frames_while_busy < MAX_FRAMES_WHILE_BUSY {
            self.socket.poll_next_unpin(context)
        } else {
            Poll::Pending
        };
        // After the read, which may have queued a pong.
        let wire = self.socket.get_mut();
        let (was_busy, sent) = (wire.is_busy(), wire.poll_send(context));
        self.frames_while_busy = match sent {
            Poll::Pending => self.frames_while_busy + u32::from(received.is_ready()),
            Poll::Ready(_) => 0,
        };
        Poll::Ready(match (received, sent) {
            (Poll::Ready(None), _) | (_, Poll::Ready(Err(_))) => Activity::Gone,
            (Poll::Ready(Some(frame)), _) => Activity::Received(frame),
            (_, Poll::Ready(Ok(()))) if was_busy => Activity::Sent,
            _ => return Poll::Pending,
        })
    }
}
