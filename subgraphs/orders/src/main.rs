//! Example subgraph: orders, their changes of status, and a subscription to each.

mod model;
mod schema;

use anyhow::Result;
use example_service::Service;
use watcher_subgraph::graphql;

use crate::schema::{Mutation, Query, Subscription};

#[tokio::main]
async fn main() -> Result<()> {
    let service = Service::from_flags("orders", "127.0.0.1:4011")?;
    let schema = graphql::schema(Query, Mutation, Subscription).data(service.store.clone());
    service.serve(schema.finish(), async { Ok(()) }).await
}
