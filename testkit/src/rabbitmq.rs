//! A private RabbitMQ, started by `./dev rabbitmq`.

use anyhow::Result;

use crate::{Process, dev_server::DevServer, free_port};

/// A single node with the user `guest`. It keeps its data across restarts.
pub struct RabbitMqServer {
    process: Process,
    port: u16,
    server: DevServer,
}

impl RabbitMqServer {
    /// Returns once the broker serves requests.
    pub async fn start() -> Result<Self> {
        Self::start_with("").await
    }

    /// Starts a broker with further lines of `rabbitmq.conf`.
    pub async fn start_with(config: &str) -> Result<Self> {
        let (port, nodes, mapper) = (free_port()?, free_port()?, free_port()?);
        let arguments = format!("rabbitmq --port {port} --erlang-ports {nodes},{mapper}");
        let server = DevServer::new(&arguments, config, "Server startup complete")?;
        Ok(Self {
            process: server.launch().await?,
            port,
            server,
        })
    }

    /// Its `amqp://` URL.
    pub fn url(&self) -> String {
        format!("amqp://127.0.0.1:{}", self.port)
    }

    /// The broker's process, to freeze, terminate or kill.
    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }

    /// Kills the broker if it still runs, and starts it again on the same ports and data.
    pub async fn restart(&mut self) -> Result<()> {
        self.process.kill();
        self.process = self.server.launch().await?;
        Ok(())
    }
}
