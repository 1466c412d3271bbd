//! Example subgraph: each user's notifications, with one for every order that they place.

mod model;
mod orders;
mod schema;

use anyhow::Result;
use example_service::Service;
use watcher_subgraph::graphql;

use crate::schema::{Mutation, Query, Subscription};

#[tokio::main]
async fn main() -> Result<()> {
    let service = Service::from_flags("notifications", "127.0.0.1:4012")?;
    let schema = graphql::schema(Query, Mutation, Subscription).data(service.store.clone());
    let follow_orders = orders::follow(&service.broker, &service.store);
    service.serve(schema.finish(), follow_orders).await
}
