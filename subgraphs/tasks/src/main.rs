//! Example subgraph: tasks that users claim, and lose when their heartbeat stops.

mod board;
mod model;
mod schema;
#[cfg(test)]
mod tests;
mod upkeep;

use anyhow::Result;
use example_service::Service;
use watcher_subgraph::graphql;

use crate::{
    board::Board,
    schema::{Mutation, Query, Subscription},
};

#[tokio::main]
async fn main() -> Result<()> {
    let service = Service::from_flags("tasks", "127.0.0.1:4013")?;
    let board = Board::new(service.redis.clone());
    let schema = graphql::schema(Query, Mutation, Subscription).data(board.clone());
    service.serve(schema.finish(), upkeep::run(&board)).await
}
