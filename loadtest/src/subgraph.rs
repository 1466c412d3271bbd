//! The subgraph of the private stacks: it registers whatever its router has validated.

use std::net::SocketAddr;

use anyhow::Result;
use axum::{
    Json, Router,
    extract::State,
    routing::{get, post},
};
use tokio::net::TcpListener;
use watcher_proto::{AllowList, Keyspace};
use watcher_redis::{Redis, RedisUrl};
use watcher_subgraph::{Accepted, Grant, GraphQlRequest, Refusal, Registrar};

use crate::stack::TICKS;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    listen: SocketAddr,
    #[arg(long)]
    redis: RedisUrl,
    #[arg(long)]
    redis_prefix: String,
}

pub async fn run(args: Args) -> Result<()> {
    let keys = Keyspace::new(&args.redis_prefix, TICKS)?;
    let registrar = Registrar::new(Redis::new(&args.redis), keys, AllowList::default())?;
    let app = Router::new()
        .route("/graphql", post(register))
        .route("/health", get(async || ()))
        .with_state(registrar);
    Ok(axum::serve(TcpListener::bind(args.listen).await?, app).await?)
}

async fn register(
    State(registrar): State<Registrar>,
    Json(request): Json<GraphQlRequest>,
) -> Result<Accepted, Refusal> {
    registrar.register(&request, Grant::default()).await
}
