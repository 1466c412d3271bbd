//! An example subgraph's life: flags, logs, serving, and stopping on a signal.

use std::{io::IsTerminal, net::SocketAddr};

use anyhow::{Context, Result};
use async_graphql::{ObjectType, Schema, SubscriptionType};
use axum::routing::get;
use clap::{Args, CommandFactory, FromArgMatches, Parser};
use example_broker::Publisher;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing_subscriber::EnvFilter;
use watcher_subgraph::{
    AllowList, Keyspace, OriginPattern, Redis, RedisUrl, Registrar,
    graphql::{self, Watched},
};

use crate::Store;

/// An example subgraph. It keeps its data in Redis and leaves its subscriptions to the watcher.
#[derive(Parser)]
#[command(version)]
struct Flags {
    /// Where to serve /graphql and /health
    #[arg(long, env = "SUBGRAPH_LISTEN", value_name = "ADDR", required = false)]
    listen: SocketAddr,
    /// The watcher's Redis, which also holds this subgraph's data
    #[arg(long, env = "SUBGRAPH_REDIS", hide_env_values = true)]
    #[arg(value_name = "URL", default_value = "redis://127.0.0.1:6379")]
    redis: String,
    /// The watcher's --redis-prefix
    #[arg(long, env = "SUBGRAPH_REDIS_PREFIX", value_name = "TEXT")]
    redis_prefix: Option<String>,
    /// Where events go: kafka://HOST:PORT, amqp://HOST or a Redis URL
    /// [default: streams on --redis]
    #[arg(long, env = "SUBGRAPH_BROKER", hide_env_values = true)]
    #[arg(value_name = "URL")]
    broker: Option<String>,
    /// A callback origin to allow, such as http://*.routers.svc:4001 [default: loopback only]
    #[arg(long, env = "SUBGRAPH_ALLOW_CALLBACK", value_delimiter = ',')]
    #[arg(value_name = "PATTERN")]
    allow_callback: Vec<OriginPattern>,
    /// Print the schema and exit
    #[arg(long)]
    print_schema: bool,
}

#[derive(Args)]
struct NoMoreFlags;

/// A configured subgraph that is not serving yet.
pub struct Service {
    /// The connection to `--redis`.
    pub redis: Redis,
    /// The URL of the broker.
    pub broker: String,
    /// The subgraph's documents.
    pub store: Store,
    registrar: Registrar,
    flags: Flags,
}

impl Service {
    /// Reads the command line of the subgraph `name`, and sets up logging.
    pub fn from_flags(name: &'static str, default_listen: &'static str) -> Result<Self> {
        Ok(Self::with_own_flags::<NoMoreFlags>(name, default_listen)?.0)
    }

    /// The same, for a subgraph that adds the flags `A`.
    pub fn with_own_flags<A: Args>(
        name: &'static str,
        default_listen: &'static str,
    ) -> Result<(Self, A)> {
        let command = A::augment_args(Flags::command().name(name));
        let command = command.mut_arg("listen", |flag| flag.default_value(default_listen));
        let matches = command.get_matches();
        let flags = Flags::from_arg_matches(&matches)?;
        tracing_subscriber::fmt()
            .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into()))
            .with_ansi(std::io::stderr().is_terminal())
            .with_writer(std::io::stderr)
            .init();

        // Not parsed by clap, whose error would quote the password.
        let url: RedisUrl = flags.redis.parse().context("--redis")?;
        let redis = Redis::new(&url);
        let prefix = flags.redis_prefix.as_deref().unwrap_or_default();
        let allow = AllowList::new(flags.allow_callback.clone());
        let service = Self {
            registrar: Registrar::new(redis.clone(), Keyspace::new(prefix, name)?, allow)?,
            store: Store::new(redis.clone(), prefix, name),
            broker: flags.broker.as_ref().unwrap_or(&flags.redis).clone(),
            redis,
            flags,
        };
        Ok((service, A::from_arg_matches(&matches)?))
    }

    /// Serves `schema`, publishes the store's events and runs `background`, until SIGTERM or Ctrl-C.
    pub async fn serve<Q, M, S>(
        &self,
        schema: Schema<Q, M, Watched<S>>,
        background: impl Future<Output = Result<()>>,
    ) -> Result<()>
    where
        Q: ObjectType + 'static,
        M: ObjectType + 'static,
        S: SubscriptionType + 'static,
    {
        if self.flags.print_schema {
            print!("{}", graphql::sdl(&schema));
            return Ok(());
        }
        let publisher = Publisher::connect(&self.broker).await.context("--broker")?;
        let address = self.flags.listen;
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
        tracing::info!("serving http://{}/graphql", listener.local_addr()?);

        let mut terminate = signal(SignalKind::terminate())?;
        let stop = async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = tokio::signal::ctrl_c() => {}
            }
        };
        let app = graphql::routes(schema, self.registrar.clone());
        let app = app.route("/health", get(async || "ok\n"));
        tokio::select! {
            served = axum::serve(listener, app).with_graceful_shutdown(stop) => Ok(served?),
            never = self.store.outbox.relay(&publisher) => match never {},
            Err(error) = background => Err(error),
        }
    }
}
