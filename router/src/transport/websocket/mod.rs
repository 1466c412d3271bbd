//! GraphQL over WebSocket: the `graphql-transport-ws` protocol.
//!
//! One task owns the socket, and reads on while its writes are blocked, so a client can always
//! cancel. Each operation is a task that hands it results through a queue of one.

mod operations;
mod protocol;
mod session;
mod wire;

use std::{net::IpAddr, sync::Arc};

use axum::{body::Body, response::Response};
use http::{HeaderMap, HeaderValue, Request, header::SEC_WEBSOCKET_PROTOCOL, request::Parts};
use tokio_tungstenite::WebSocketStream;
use tungstenite::{
    handshake::server::create_response_with_body,
    protocol::{Role, WebSocketConfig},
};

use self::{session::Session, wire::Wire};
use crate::{
    pipeline::Pipeline,
    refusal::{Code, Refusal},
};

/// The library's default is 128 KiB, for every idle client.
const READ_BUFFER: usize = 1024;

pub fn upgrade(
    pipeline: &Arc<Pipeline>,
    head: Parts,
    client: IpAddr,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let request = Request::from_parts(head, ());
    let mut response = create_response_with_body(&request, Body::empty)
        .map_err(|error| Code::BAD_REQUEST.refuse(error))?;
    if pipeline.draining.is_cancelled() {
        return Err(Code::SHUTTING_DOWN.refuse("this router is shutting down"));
    }
    let seat = pipeline.admission.seat()?;
    let agreed = offers_protocol(request.headers());
    if agreed {
        let name = HeaderValue::from_static(protocol::NAME);
        response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, name);
    }
    let (upgraded, shared) = (hyper::upgrade::on(request), pipeline.clone());
    // Boxed, so that the session does not carry its set-up around for life.
    let opening = Box::pin(async move {
        let limit = Some(shared.config.limits.max_body_size);
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER)
            .max_message_size(limit)
            .max_frame_size(limit);
        let wire = Wire::new(upgraded.await.ok()?);
        let socket = WebSocketStream::from_raw_socket(wire, Role::Server, Some(config)).await;
        Some(Session::new(shared, socket, client, headers))
    });
    pipeline.connections.spawn(async move {
        if let Some(session) = opening.await {
            session.run(agreed).await;
        }
        drop(seat);
    });
    Ok(response)
}

fn offers_protocol(headers: &HeaderMap) -> bool {
    let lines = headers.get_all(SEC_WEBSOCKET_PROTOCOL).iter();
    lines
        .flat_map(HeaderValue::to_str)
        .flat_map(|line| line.split(','))
        .any(|name| name.trim() == protocol::NAME)
}
