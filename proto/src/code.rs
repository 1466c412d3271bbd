//! The codes that subscribers see in `extensions.code`.

use std::fmt;

use serde_json::{Value, json};

/// Why a subscriber missed an event, or why its stream ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorCode {
    /// One event was skipped. The stream goes on, and the error carries the event's cursor.
    EventDeadLettered,
    /// Ingest cannot prove continuity here. The stream goes on; query afresh.
    EventsLost,
    /// The log no longer holds that position.
    CursorExpired,
    /// The log never held that position.
    CursorInvalid,
    /// The subscriber fell too far behind; resume from the last cursor.
    SubscriptionLagged,
    /// The server is stopping; resume from the last cursor.
    ShuttingDown,
    /// The record's `expiresAt` passed.
    SubscriptionExpired,
    /// An operator ended it.
    SubscriptionRevoked,
    /// The watcher cannot serve the record.
    SubscriptionRejected,
    /// The operation is not valid in the new schema.
    SubscriptionSchemaReload,
}

impl ErrorCode {
    /// The code as it appears on the wire.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::EventDeadLettered => "EVENT_DEAD_LETTERED",
            Self::EventsLost => "EVENTS_LOST",
            Self::CursorExpired => "CURSOR_EXPIRED",
            Self::CursorInvalid => "CURSOR_INVALID",
            Self::SubscriptionLagged => "SUBSCRIPTION_LAGGED",
            Self::ShuttingDown => "SHUTTING_DOWN",
            Self::SubscriptionExpired => "SUBSCRIPTION_EXPIRED",
            Self::SubscriptionRevoked => "SUBSCRIPTION_REVOKED",
            Self::SubscriptionRejected => "SUBSCRIPTION_REJECTED",
            Self::SubscriptionSchemaReload => "SUBSCRIPTION_SCHEMA_RELOAD",
        }
    }

    /// A GraphQL error object that carries this code.
    pub fn error(self, message: &str) -> Value {
        json!({ "message": message, "extensions": { "code": self.as_str() } })
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
