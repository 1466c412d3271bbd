//! `supergraph.graphql`: the subgraphs that events and queries are joined with, and routers for it.

use std::{env, fmt, fs, path::PathBuf, process::Command};

use anyhow::Result;
use tempfile::TempDir;
use watcher_testkit::free_port;

use super::server::Server;

const SUPERGRAPH: &str = include_str!("../../supergraph.graphql");
const HIVE_ROUTER_CONFIG: &str = include_str!("../../../router/configs/hive-router.yaml");
const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// A router that can serve the supergraph, with the path of its program.
pub enum RouterKind {
    Ours(Command),
    HiveGateway,
    HiveRouter {
        program: PathBuf,
        /// Whether equal subscriptions share a stream. That is cheaper, but can break a resume.
        deduplicates: bool,
    },
}

impl fmt::Display for RouterKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ours(_) => "watcher-router",
            Self::HiveGateway => "Hive Gateway",
            Self::HiveRouter { .. } => "Hive Router",
        })
    }
}

pub struct Federation {
    pub parcels: Server,
    folder: TempDir,
}

impl Federation {
    /// Starts the other subgraphs. Without `ticks`, nobody can subscribe.
    pub async fn start(ticks: Option<&Server>) -> Result<Self> {
        let (parcels, folder) = (start_parcels(free_port()?).await?, TempDir::new()?);
        let url = parcels.url("/graphql");
        let supergraph = (SUPERGRAPH.replace("$ARCHIVE", &url))
            .replace("$PARCELS", &url)
            .replace("$TICKS", &ticks.unwrap_or(&parcels).url("/graphql"));
        fs::write(folder.path().join("supergraph.graphql"), supergraph)?;
        Ok(Self { parcels, folder })
    }

    /// Brings a killed `parcels` back at its address.
    pub async fn restart_parcels(&mut self) -> Result<()> {
        self.parcels = start_parcels(self.parcels.port).await?;
        Ok(())
    }

    /// Hive's routers get the configurations that the manual recommends.
    pub async fn start_router(&self, router: RouterKind) -> Result<Server> {
        let (port, supergraph) = (free_port()?, self.folder.path().join("supergraph.graphql"));
        match router {
            RouterKind::Ours(mut command) => {
                command.arg("--supergraph").arg(supergraph);
                command.arg(format!("--listen=127.0.0.1:{port}"));
                command.args(["--callback-listen=127.0.0.1:0", "--heartbeat-interval=30s"]);
                Server::start(&mut command, port, "/health").await
            }
            RouterKind::HiveGateway => {
                let mut command =
                    Command::new(format!("{ROOT}/e2e/node_modules/.bin/hive-gateway"));
                command
                    .arg("supergraph")
                    .arg(supergraph)
                    .arg("--config-path");
                command.arg(format!("{ROOT}/router/configs/hive-gateway.config.ts"));
                command.args([
                    "--fork",
                    "1",
                    "--host",
                    "127.0.0.1",
                    "--port",
                    &port.to_string(),
                ]);
                command.env("NODE_ENV", "production");
                let callbacks = format!("http://127.0.0.1:{port}/callback");
                command.env("CALLBACK_PUBLIC_URL", callbacks);
                Server::start(&mut command, port, "/readiness").await
            }
            RouterKind::HiveRouter {
                program,
                deduplicates,
            } => {
                let config = self.folder.path().join("hive-router.yaml");
                let shaping = format!(
                    "  all: {{ dedupe_enabled: false }}\n  \
                     router:\n    dedupe: {{ enabled: {deduplicates} }}\n"
                );
                let text = HIVE_ROUTER_CONFIG.replace("[orders,", "[ticks, orders,");
                fs::write(&config, text.replace("  router:\n", &shaping))?;
                let mut command = Command::new(program);
                command.env("ROUTER_CONFIG_FILE_PATH", config);
                command.env("SUPERGRAPH_FILE_PATH", supergraph);
                // By default it logs each request, which ours does not.
                command.env("LOG_LEVEL", "warn");
                command
                    .env("HOST", "127.0.0.1")
                    .env("PORT", port.to_string());
                let callbacks = format!("127.0.0.1:{}", free_port()?);
                command.env(
                    "CALLBACK_PUBLIC_URL",
                    format!("http://{callbacks}/callback"),
                );
                command.env("CALLBACK_LISTEN", callbacks);
                Server::start(&mut command, port, "/readiness").await
            }
        }
    }
}

async fn start_parcels(port: u16) -> Result<Server> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["parcels", &format!("--listen=127.0.0.1:{port}")]);
    Server::start(&mut command, port, "/health").await
}
