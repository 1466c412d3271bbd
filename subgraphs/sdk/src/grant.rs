//! The terms on which a subgraph allows a subscription.

use std::time::SystemTime;

use serde_json::{Map, Value};

/// What a subscriber may see, and for how long. The default adds no restriction.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Grant {
    pub(crate) forced_match: Map<String, Value>,
    pub(crate) expires_at: Option<SystemTime>,
}

impl Grant {
    /// Delivers only events that have `value` at `path`, whatever the operation's arguments say.
    ///
    /// A list means any of its items; null or an empty list matches nothing. Every forced path must
    /// match, and forcing a path again replaces its value.
    pub fn force_match(mut self, path: impl Into<String>, value: impl Into<Value>) -> Self {
        self.forced_match.insert(path.into(), value.into());
        self
    }

    /// Ends the subscription at this time with `SUBSCRIPTION_EXPIRED`.
    pub fn expires_at(mut self, time: SystemTime) -> Self {
        self.expires_at = Some(time);
        self
    }
}
