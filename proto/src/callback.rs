//! Apollo's HTTP callback protocol, `callback/1.0`.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// Hive Router refuses any message without this header.
pub const PROTOCOL_HEADER: &str = "subscription-protocol";
/// The value of [`PROTOCOL_HEADER`].
pub const PROTOCOL: &str = "callback/1.0";
/// Exactly this: with a `charset`, Hive Gateway answers 204 and drops the message.
pub const CONTENT_TYPE: &str = "application/json";
/// What a router accepts when it asks a subgraph for a subscription.
pub const SUBSCRIBE_ACCEPT: &str = "application/json;callbackSpec=1.0";

/// `extensions.subscription` of a router's request: where to call back, and how often.
///
/// The snake-case names and the default interval are those of the protocol's preview.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallbackDetails {
    #[serde(alias = "subscription_id")]
    pub subscription_id: String,
    #[serde(alias = "callback_url")]
    pub callback_url: String,
    pub verifier: String,
    /// Zero asks for no heartbeats.
    #[serde(alias = "heartbeat_interval_ms", default = "default_interval_ms")]
    pub heartbeat_interval_ms: u64,
}

fn default_interval_ms() -> u64 {
    5000
}

impl fmt::Debug for CallbackDetails {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallbackDetails")
            .field("subscription_id", &self.subscription_id)
            .field("heartbeat_interval_ms", &self.heartbeat_interval_ms)
            .finish_non_exhaustive()
    }
}

/// What a message asks of the router.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Check,
    Next,
    Complete,
}

impl Action {
    /// The action as it appears on the wire.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Check => "check",
            Self::Next => "next",
            Self::Complete => "complete",
        }
    }
}

/// The protocol's only kind of message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Subscription,
}

/// The body of one callback. Absent fields are left out: routers trip over `null` and `[]`.
#[derive(Serialize, Deserialize)]
pub struct Message {
    pub kind: Kind,
    pub action: Action,
    pub id: String,
    pub verifier: String,
    /// The GraphQL response of a `next`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payload: Option<Box<RawValue>>,
    /// The errors of a `complete`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub errors: Option<Box<RawValue>>,
    /// Only to routers with the batch extension: see [`BatchMessage::initial`](crate::batch::BatchMessage::initial).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub initial: bool,
}

impl Message {
    /// The `check` for a subscription.
    pub fn check(details: &CallbackDetails) -> Self {
        Self {
            kind: Kind::Subscription,
            action: Action::Check,
            id: details.subscription_id.clone(),
            verifier: details.verifier.clone(),
            payload: None,
            errors: None,
            initial: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn preview_names_are_read_and_the_verifier_is_not_printed() {
        let details: CallbackDetails = serde_json::from_str(
            r#"{"subscription_id":"1","callback_url":"http://r/1","verifier":"secret"}"#,
        )
        .unwrap();
        assert_eq!(details.heartbeat_interval_ms, 5000);
        assert!(!format!("{details:?}").contains("secret"));
        assert_eq!(
            serde_json::to_string(&Message::check(&details)).unwrap(),
            r#"{"kind":"subscription","action":"check","id":"1","verifier":"secret"}"#
        );
    }
}
