//! GraphQL over WebSocket: the `graphql-transport-ws` protocol.
//!
//! One task owns the socket, and reads on while its writes are blocked, so a client can always
//! cancel. Each operation is a task that hands it results through a queue of one.

mod operations;
mod protocol;
mod session;

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::{FromRequestParts, WebSocketUpgrade},
    response::Response,
};
use http::{HeaderMap, request::Parts};

use self::session::Session;
use crate::{
    pipeline::Pipeline,
    refusal::{Code, Refusal},
};

/// The library's defaults are 128 KiB each, for every idle client.
const READ_BUFFER: usize = 1024;
const WRITE_BUFFER: usize = 16 * 1024;

pub async fn upgrade(
    pipeline: &Arc<Pipeline>,
    mut head: Parts,
    client: IpAddr,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let upgrade = WebSocketUpgrade::from_request_parts(&mut head, &()).await;
    let upgrade = upgrade.map_err(|rejection| Code::BAD_REQUEST.refuse(rejection.body_text()))?;
    if pipeline.draining.is_cancelled() {
        return Err(Code::SHUTTING_DOWN.refuse("this router is shutting down"));
    }
    let held = (pipeline.admission.seat()?, pipeline.connections.token());
    let limits = &pipeline.config.limits;
    let upgrade = upgrade
        .protocols([protocol::NAME])
        .read_buffer_size(READ_BUFFER)
        .write_buffer_size(WRITE_BUFFER)
        .max_write_buffer_size(2 * (WRITE_BUFFER + limits.max_response_size))
        .max_message_size(limits.max_body_size)
        .max_frame_size(limits.max_body_size);
    let (pipeline, agreed) = (pipeline.clone(), upgrade.selected_protocol().is_some());
    Ok(upgrade.on_upgrade(move |socket| {
        let session = Session::new(pipeline, socket, client, headers);
        async move {
            session.run(agreed).await;
            drop(held);
        }
    }))
}
