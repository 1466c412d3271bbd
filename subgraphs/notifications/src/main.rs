//! Example subgraph: each user's notifications, with one for every order that they place.

mod caller;
mod model;
mod orders;
mod schema;
mod token;

use anyhow::Result;
use example_service::Service;
use watcher_subgraph::graphql;

use crate::{
    schema::{Mutation, Query, Subscription},
    token::TokenFlags,
};

#[tokio::main]
async fn main() -> Result<()> {
    let (service, tokens) =
        Service::with_own_flags::<TokenFlags>("notifications", "127.0.0.1:4012")?;
    let schema = graphql::schema(Query, Mutation, Subscription)
        .data(service.store.clone())
        .data(tokens.verifier()?);
    let follow_orders = orders::follow(&service.broker, &service.store);
    service.serve(schema.finish(), follow_orders).await
}
