//! Serves an async-graphql schema whose subscriptions Watcher delivers.
//!
//! A subscription's resolver runs once, after validation and guards, and only decides: it returns
//! [`accept`] with a [`Grant`], or an error. Resolvers find the request's `HeaderMap` and the
//! [`Registrar`](crate::Registrar) in their context.
//!
//! ```no_run
//! use async_graphql::{Context, EmptyMutation, ID, Object, Result, SimpleObject, Subscription};
//! use watcher_subgraph::{
//!     AllowList, Grant, Keyspace, Redis, Registrar,
//!     graphql::{self, Events, accept, directives::*},
//! };
//!
//! #[derive(SimpleObject)]
//! struct Message {
//!     text: String,
//! }
//!
//! struct Subscription;
//!
//! #[Subscription]
//! impl Subscription {
//!     #[graphql(
//!         directive = watch::apply(["chat.messages"]),
//!         directive = match_argument::apply("room", "roomId")
//!     )]
//!     async fn messages(&self, ctx: &Context<'_>, room: ID) -> Result<Events<Message>> {
//!         accept(ctx, Grant::default())
//!     }
//! }
//! # struct Query;
//! # #[Object]
//! # impl Query { async fn up(&self) -> bool { true } }
//!
//! # async fn serve(listener: tokio::net::TcpListener) -> Result<(), Box<dyn std::error::Error>> {
//! let redis = Redis::new(&"redis://127.0.0.1".parse()?);
//! let registrar = Registrar::new(redis, Keyspace::new("", "chat")?, AllowList::default())?;
//! let schema = graphql::schema(Query, EmptyMutation, Subscription).finish();
//! axum::serve(listener, graphql::routes(schema, registrar)).await?;
//! # Ok(())
//! # }
//! ```

pub mod directives;
mod operation;
mod routes;
mod watched;

use std::sync::Arc;

use async_graphql::{
    Context, ObjectType, SDLExportOptions, Schema, SchemaBuilder, SubscriptionType,
};
use futures_util::stream;
use parking_lot::Mutex;
pub use routes::routes;
pub use watched::Watched;

use crate::Grant;

/// What a subscription's resolver returns. `T` gives the field its type; the values come from the
/// watcher, so the stream is empty.
pub type Events<T> = stream::Empty<T>;

/// Where [`accept`] leaves its grant for the request's handler.
#[derive(Clone, Default)]
struct Verdict(Arc<Mutex<Option<Grant>>>);

/// Allows the subscription being resolved, on the terms of `grant`.
pub fn accept<T>(ctx: &Context<'_>, grant: Grant) -> async_graphql::Result<Events<T>> {
    *ctx.data::<Verdict>()?.0.lock() = Some(grant);
    Ok(stream::empty())
}

/// Starts a federated schema whose SDL has its subscriptions and their [`directives`].
pub fn schema<Q, M, S>(query: Q, mutation: M, subscription: S) -> SchemaBuilder<Q, M, Watched<S>>
where
    Q: ObjectType + 'static,
    M: ObjectType + 'static,
    S: SubscriptionType + 'static,
{
    Schema::build(query, mutation, Watched(subscription))
        .enable_federation()
        .enable_subscription_in_federation()
}

/// The SDL to give to `watcher run --schema` and to composition.
pub fn sdl<Q, M, S>(schema: &Schema<Q, M, Watched<S>>) -> String
where
    Q: ObjectType + 'static,
    M: ObjectType + 'static,
    S: SubscriptionType + 'static,
{
    let options = SDLExportOptions::new().federation().use_space_ident();
    schema.sdl_with_options(options.prefer_single_line_descriptions())
}
