//! Turns each event on `orders.new` into one notification, however often it is delivered.

use anyhow::Result;
use async_graphql::ID;
use example_service::Store;
use serde::Deserialize;

use crate::model::{Notification, NotificationType};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PlacedOrder {
    id: ID,
    user_id: ID,
    total: f64,
}

pub async fn follow(broker: &str, store: &Store) -> Result<()> {
    let notify = |event| notify(store, event);
    match example_broker::consume(broker, "orders.new", "notifications", notify).await? {}
}

async fn notify(store: &Store, event: Vec<u8>) -> Result<()> {
    match serde_json::from_slice(&event) {
        Ok(PlacedOrder { id, user_id, total }) => {
            let message = format!("Your order for ${total:.2} has been placed.");
            let notification = Notification::new(user_id, NotificationType::OrderUpdate, message);
            notification.about(id).send(store).await
        }
        // It would fail again, and hold up every later order.
        Err(error) => {
            tracing::warn!(%error, "skipped an event on orders.new that is not an order");
            Ok(())
        }
    }
}
