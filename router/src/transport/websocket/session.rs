//! One socket, from the handshake to the close.

use std::{
    collections::VecDeque,
    error::Error as _,
    future::poll_fn,
    net::IpAddr,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::extract::ws::{Message, WebSocket};
use futures_util::{
    SinkExt, StreamExt,
    stream::{SplitSink, SplitStream},
};
use http::HeaderMap;
use serde_json::{Map, Value};
use tokio::time::{Instant, sleep, timeout};

use super::{
    operations::{self, Operations},
    protocol::{self, Close, Id, Incoming, MAX_ID_BYTES},
};
use crate::{operation::Request, pipeline::Pipeline, refusal::Code};

/// Keep-alive intervals that may pass without `connection_init`, and without an answer to a ping.
const INIT_TICKS: u32 = 2;
const SILENT_TICKS: u32 = 6;
/// With this many replies unread, the client's further messages wait.
const MAX_OUTBOX: usize = 2048;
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
    reader: SplitStream<WebSocket>,
    outbox: Outbox,
}

impl Session {
    pub fn new(
        pipeline: Arc<Pipeline>,
        socket: WebSocket,
        client: IpAddr,
        headers: HeaderMap,
    ) -> Box<Self> {
        let (sink, reader) = socket.split();
        Box::new(Self {
            pipeline,
            client,
            headers: Arc::new(headers),
            acknowledged: false,
            waited_ticks: 0,
            operations: Operations::new(),
            reader,
            outbox: Outbox {
                sink,
                messages: VecDeque::new(),
                busy: false,
            },
        })
    }

    pub async fn run(mut self: Box<Self>, protocol_agreed: bool) {
        let close = if protocol_agreed {
            self.converse().await
        } else {
            Close::WRONG_PROTOCOL
        };
        let Self {
            operations,
            mut outbox,
            mut reader,
            ..
        } = *self;
        drop(operations);
        outbox.push([close.message()]);
        // Waiting for the peer's close keeps a reset from overtaking ours.
        let goodbye = Box::pin(timeout(CLOSE_TIMEOUT, async move {
            let _ = poll_fn(|context| outbox.poll_send(context)).await;
            while let Some(Ok(_)) = reader.next().await {}
        }));
        let _ = goodbye.await;
    }

    async fn converse(&mut self) -> Close {
        let pipeline = self.pipeline.clone();
        let interval = pipeline.config.keep_alive_interval;
        let mut tick = pin!(sleep(interval));
        loop {
            let (writing, reading) = (self.outbox.busy, self.outbox.messages.len() < MAX_OUTBOX);
            let idle = !writing && self.operations.is_empty();
            let step = tokio::select! {
                frame = self.reader.next(), if reading => self.on_frame(frame),
                sent = poll_fn(|context| self.outbox.poll_send(context)), if writing => {
                    sent.map_err(|_| Close::NORMAL)
                }
                messages = self.operations.next(), if !writing => {
                    self.outbox.push(messages);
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

    fn on_tick(&mut self) -> Result<(), Close> {
        // A ping cannot reach a client that is behind on its events. That is backpressure.
        if self.acknowledged && self.outbox.busy {
            return Ok(());
        }
        self.waited_ticks += 1;
        match self.acknowledged {
            false if self.waited_ticks >= INIT_TICKS => return Err(Close::INIT_TIMEOUT),
            true if self.waited_ticks > SILENT_TICKS => return Err(Close::UNRESPONSIVE),
            false => {}
            true => self.outbox.push([Message::Ping(Default::default())]),
        }
        Ok(())
    }

    fn on_frame(&mut self, frame: Option<Result<Message, axum::Error>>) -> Result<(), Close> {
        if self.acknowledged {
            self.waited_ticks = 0;
        }
        let text = match frame {
            None | Some(Ok(Message::Close(_))) => return Err(Close::NORMAL),
            Some(Err(error)) => return Err(close_for(&error)),
            Some(Ok(Message::Ping(_) | Message::Pong(_))) => return Ok(()),
            Some(Ok(message)) => message.into_data(),
        };
        match serde_json::from_slice(&text).map_err(|_| Close::BAD_MESSAGE)? {
            Incoming::ConnectionInit { payload } => self.on_init(&payload.unwrap_or_default())?,
            Incoming::Subscribe { id, payload } => self.on_subscribe(id, payload)?,
            Incoming::Complete { id } => self.operations.cancel(&Id::new(id)),
            Incoming::Ping {} => self.outbox.push([protocol::pong()]),
            Incoming::Pong {} => {}
        }
        Ok(())
    }

    /// Takes forwarded headers from the payload, or from its `headers`. Those of the handshake
    /// win, because a proxy may have vouched for them.
    fn on_init(&mut self, payload: &Map<String, Value>) -> Result<(), Close> {
        if self.acknowledged {
            return Err(Close::SECOND_INIT);
        }
        let nested = payload
            .get("headers")
            .and_then(Value::as_object)
            .into_iter()
            .flatten();
        let (forwarded, headers) = (
            &self.pipeline.config.forward_header,
            Arc::make_mut(&mut self.headers),
        );
        for (key, value) in nested.chain(payload) {
            let Some(name) = forwarded.iter().find(|name| **name == **key) else {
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
        self.outbox.push([protocol::ack()]);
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
            Err(ending) => self.outbox.push([id.last(ending.errors.as_deref())]),
        }
        Ok(())
    }
}

fn close_for(error: &axum::Error) -> Close {
    match error.source().and_then(|cause| cause.downcast_ref()) {
        Some(tungstenite::Error::Capacity(_)) => Close::TOO_LARGE,
        _ => Close::BAD_FRAME,
    }
}

/// Messages on their way into the socket.
struct Outbox {
    sink: SplitSink<WebSocket, Message>,
    messages: VecDeque<Message>,
    /// Something has yet to reach the kernel.
    busy: bool,
}

impl Outbox {
    fn push(&mut self, messages: impl IntoIterator<Item = Message>) {
        self.messages.extend(messages);
        self.busy = true;
    }

    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<Result<(), axum::Error>> {
        loop {
            ready!(self.sink.poll_ready_unpin(context))?;
            match self.messages.pop_front() {
                Some(message) => self.sink.start_send_unpin(message)?,
                None => break,
            }
        }
        ready!(self.sink.poll_flush_unpin(context))?;
        (self.messages, self.busy) = (VecDeque::new(), false);
        Poll::Ready(Ok(()))
    }
}
