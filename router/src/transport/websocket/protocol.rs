//! The messages and close codes of `graphql-transport-ws`.

use serde::Deserialize;
use serde_json::{Map, Value};
use tungstenite::{Message, protocol::CloseFrame};

use crate::operation::Request;

pub const NAME: &str = "graphql-transport-ws";
/// An id is repeated in every message of its operation.
pub const MAX_ID_BYTES: usize = 256;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Incoming {
    ConnectionInit { payload: Option<Map<String, Value>> },
    Subscribe { id: String, payload: Box<Request> },
    Complete { id: String },
    Ping {},
    Pong {},
}

/// Why the router closes a socket.
#[derive(Clone, Copy)]
pub struct Close(u16, &'static str);

impl Close {
    pub const NORMAL: Self = Self(1000, "");
    pub const SHUTTING_DOWN: Self = Self(1001, "SHUTTING_DOWN");
    pub const UNRESPONSIVE: Self = Self(1001, "Pings went unanswered");
    pub const BAD_FRAME: Self = Self(1002, "Invalid frame");
    pub const TOO_LARGE: Self = Self(1009, "Message too large");
    pub const BAD_MESSAGE: Self = Self(4400, "Invalid message");
    pub const BAD_HEADER: Self = Self(4400, "A connection_init value is not a valid header");
    pub const UNAUTHORIZED: Self = Self(4401, "Unauthorized");
    pub const WRONG_PROTOCOL: Self = Self(4406, "Subprotocol not acceptable");
    pub const INIT_TIMEOUT: Self = Self(4408, "Connection initialisation timeout");
    pub const ID_IN_USE: Self = Self(4409, "Subscriber already exists");
    pub const SECOND_INIT: Self = Self(4429, "Too many initialisation requests");

    pub fn message(self) -> Message {
        Message::Close(Some(CloseFrame {
            code: self.0.into(),
            reason: self.1.into(),
        }))
    }
}

pub const ACK: &str = r#"{"type":"connection_ack"}"#;
pub const PONG: &str = r#"{"type":"pong"}"#;

/// An operation's id as JSON, ready to go into its messages.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Id(std::sync::Arc<str>);

impl Id {
    pub fn new(id: String) -> Self {
        Self(Value::from(id).to_string().into())
    }

    pub fn next<'a>(&'a self, result: &'a str) -> Parts<'a> {
        self.message(r#","type":"next","payload":"#, result)
    }

    /// The operation's last message: `error` with a JSON array of errors, or else `complete`.
    pub fn last<'a>(&'a self, errors: Option<&'a str>) -> Parts<'a> {
        match errors {
            Some(errors) => self.message(r#","type":"error","payload":"#, errors),
            None => self.message(r#","type":"complete""#, ""),
        }
    }

    fn message<'a>(&'a self, fields: &'a str, payload: &'a str) -> Parts<'a> {
        [r#"{"id":"#, &self.0, fields, payload, "}"]
    }
}

/// A message's text, in pieces that are joined as they are framed.
type Parts<'a> = [&'a str; 5];
