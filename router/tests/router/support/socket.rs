//! A `graphql-transport-ws` client that leaves the protocol to the test.

use futures_util::{SinkExt, StreamExt};
use http::HeaderName;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::{WebSocketStream, client_async_with_config};
use tungstenite::{Error, Message, client::IntoClientRequest, protocol::WebSocketConfig};

use super::{Router, in_time};

pub struct Socket(pub WebSocketStream<TcpStream>);

impl Socket {
    /// Makes the handshake. A refusal is its status.
    pub async fn connect(router: &Router, headers: &[(&str, &str)]) -> Result<Self, u16> {
        let url = format!("ws://{}/graphql", router.address);
        let mut request = url.into_client_request().unwrap();
        let protocol = [("sec-websocket-protocol", "graphql-transport-ws")];
        for (name, value) in protocol.iter().chain(headers) {
            let name: HeaderName = name.parse().unwrap();
            request.headers_mut().insert(name, value.parse().unwrap());
        }
        let stream = TcpStream::connect(&router.address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let config = WebSocketConfig::default().read_buffer_size(16 * 1024);
        match in_time(client_async_with_config(request, stream, Some(config))).await {
            Ok((socket, _)) => Ok(Self(socket)),
            Err(Error::Http(response)) => Err(response.status().into()),
            Err(error) => panic!("the handshake failed: {error}"),
        }
    }

    /// A socket that the router has acknowledged.
    pub async fn open(router: &Router) -> Self {
        let socket = Self::connect(router, &[]).await.unwrap();
        socket.init(Value::Null).await
    }

    pub async fn init(mut self, payload: Value) -> Self {
        self.send(json!({ "type": "connection_init", "payload": payload }))
            .await;
        assert_eq!(self.receive().await["type"], "connection_ack");
        self
    }

    pub async fn send(&mut self, message: Value) {
        let message = Message::text(message.to_string());
        self.0.send(message).await.unwrap();
    }

    pub async fn subscribe(&mut self, id: &str, query: &str) {
        self.send(json!({ "type": "subscribe", "id": id, "payload": { "query": query } }))
            .await;
    }

    pub async fn frame(&mut self) -> Message {
        in_time(self.0.next()).await.unwrap().unwrap()
    }

    pub async fn receive(&mut self) -> Value {
        loop {
            match self.frame().await {
                Message::Text(text) => return serde_json::from_str(&text).unwrap(),
                Message::Ping(_) => {}
                other => panic!("expected a message, got {other:?}"),
            }
        }
    }

    /// Reads on to the close, and returns its code.
    pub async fn close_code(&mut self) -> u16 {
        loop {
            if let Message::Close(frame) = self.frame().await {
                return frame.unwrap().code.into();
            }
        }
    }
}
