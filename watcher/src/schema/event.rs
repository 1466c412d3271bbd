//! A broker's record, parsed once for matching and shaping.

use std::str::{self, Utf8Error};

use bytes::Bytes;

use super::json::{Json, Members};

/// A JSON body, with the key and headers that came with it.
#[derive(Debug)]
pub struct Event {
    pub(super) body: Json,
    pub(super) key: Option<Json>,
    /// By lower-case name.
    pub(super) headers: Members,
}

/// A record that cannot be an event. The message never quotes the record.
#[derive(Debug, thiserror::Error)]
pub enum InvalidEvent {
    #[error("not JSON: {0}")]
    Encoding(Utf8Error),
    #[error("not usable as JSON: {0}")]
    Syntax(serde_json::Error),
}

impl Event {
    /// A key or header that is not UTF-8 counts as missing: replacing its bytes would let
    /// different keys match the same subscriber.
    pub fn parse(
        data: &[u8],
        key: Option<&[u8]>,
        headers: &[(Bytes, Bytes)],
    ) -> Result<Event, InvalidEvent> {
        let data = str::from_utf8(data).map_err(InvalidEvent::Encoding)?;
        let data = data.strip_prefix('\u{feff}').unwrap_or(data);
        let headers = headers.iter().filter_map(|(name, value)| {
            let name = str::from_utf8(name).ok()?.to_ascii_lowercase();
            Some((name.into(), text(value).unwrap_or(Json::Null)))
        });
        Ok(Event {
            body: Json::parse(data).map_err(InvalidEvent::Syntax)?,
            key: key.and_then(text),
            headers: Members::new(headers.collect()),
        })
    }
}

fn text(bytes: &[u8]) -> Option<Json> {
    Some(Json::Text(str::from_utf8(bytes).ok()?.into()))
}
