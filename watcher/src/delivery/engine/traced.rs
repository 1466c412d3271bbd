//! Which of a request's events have a trace to continue.

use std::collections::HashMap;

use super::{Engine, Ticket, request::Message};
use crate::telemetry::TracedDelivery;

impl Engine {
    /// Each with the index of its message. Call it before the engine takes further input.
    pub fn traced(&self, ticket: &Ticket) -> (Vec<usize>, Vec<TracedDelivery>) {
        let traced = ticket
            .messages
            .iter()
            .enumerate()
            .filter_map(|(index, &(id, message))| {
                let subscription = self.subscriptions.get(id)?;
                let mut items = subscription.backlog.as_ref()?.items().iter();
                let item = items.find(|item| message == Message::Next(item.position))?;
                let (event, text) = (item.event()?, |bytes: &[u8]| {
                    String::from_utf8_lossy(bytes).into_owned()
                });
                let fields = event.fields();
                let headers = fields
                    .headers
                    .iter()
                    .map(|(name, value)| (text(name).to_lowercase(), value));
                let context =
                    headers.filter(|(name, _)| name == "traceparent" || name == "tracestate");
                let context: HashMap<_, _> =
                    context.map(|(name, value)| (name, text(value))).collect();
                let delivery = context.contains_key("traceparent").then(|| TracedDelivery {
                    context,
                    topic: event.topic.name.clone(),
                    origin: text(fields.origin),
                    cursor: self.cursor(item.position),
                    subscription: subscription.key,
                    request_id: subscription.identity.request_id().map(str::to_owned),
                });
                Some((index, delivery?))
            });
        traced.unzip()
    }
}
