//! Orders. One type is the stored document, the event and the GraphQL object, so their names agree.

use anyhow::{Result, ensure};
use async_graphql::{Enum, ID, InputObject, SimpleObject};
use example_service::{Cursors, now};
use serde::{Deserialize, Serialize};
use ulid::Ulid;

#[derive(SimpleObject, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub id: ID,
    user_id: ID,
    status: OrderStatus,
    items: Vec<OrderItem>,
    total: f64,
    created_at: String,
    updated_at: String,
    #[graphql(flatten)]
    #[serde(skip)]
    cursors: Cursors,
}

#[derive(SimpleObject, InputObject, Serialize, Deserialize)]
#[graphql(input_name = "OrderItemInput")]
#[serde(rename_all = "camelCase")]
pub struct OrderItem {
    #[graphql(validator(min_length = 1, max_length = 200))]
    product_id: ID,
    #[graphql(validator(min_length = 1, chars_max_length = 200))]
    name: String,
    #[graphql(validator(minimum = 1, maximum = 1_000_000))]
    quantity: i32,
    #[graphql(validator(minimum = 0.0, maximum = 1_000_000_000.0))]
    price: f64,
}

#[derive(Enum, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum OrderStatus {
    Placed,
    Confirmed,
    Preparing,
    Shipped,
    Delivered,
    Cancelled,
}

#[derive(SimpleObject, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OrderStatusUpdate {
    order_id: ID,
    previous_status: OrderStatus,
    new_status: OrderStatus,
    timestamp: String,
    #[graphql(flatten)]
    #[serde(skip)]
    cursors: Cursors,
}

#[derive(InputObject)]
pub struct PlaceOrderInput {
    #[graphql(default_with = "ID::from(\"guest\")")]
    #[graphql(validator(min_length = 1, max_length = 200))]
    user_id: ID,
    #[graphql(validator(min_items = 1, max_items = 500))]
    items: Vec<OrderItem>,
}

impl Order {
    pub fn place(PlaceOrderInput { user_id, items }: PlaceOrderInput) -> Self {
        let cents = |item: &OrderItem| item.price * 100.0 * f64::from(item.quantity);
        let created_at = now();
        Self {
            id: Ulid::generate().into(),
            user_id,
            status: OrderStatus::Placed,
            total: items.iter().map(cents).sum::<f64>().round() / 100.0,
            items,
            updated_at: created_at.clone(),
            created_at,
            cursors: Cursors::default(),
        }
    }

    pub fn advance(&mut self, new_status: OrderStatus) -> Result<OrderStatusUpdate> {
        let previous_status = self.status;
        ensure!(
            previous_status < new_status && previous_status < OrderStatus::Delivered,
            "an order cannot go from {previous_status:?} to {new_status:?}"
        );
        self.status = new_status;
        self.updated_at = now();
        Ok(OrderStatusUpdate {
            order_id: self.id.clone(),
            previous_status,
            new_status,
            timestamp: self.updated_at.clone(),
            cursors: Cursors::default(),
        })
    }
}
