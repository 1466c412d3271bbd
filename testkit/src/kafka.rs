//! A private Apache Kafka, started by `./dev kafka`.

use std::{process::Command, time::Duration};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::{Process, free_port, wait_for};

const DEV: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../dev");
/// The first start also downloads Kafka.
const START_LIMIT: Duration = Duration::from_secs(600);

/// A single broker that creates topics on first use, and keeps its data across restarts.
pub struct KafkaServer {
    process: Process,
    port: u16,
    controller_port: u16,
    folder: TempDir,
}

impl KafkaServer {
    /// Returns once the broker serves requests.
    pub async fn start() -> Result<Self> {
        let (port, controller_port, folder) = (free_port()?, free_port()?, TempDir::new()?);
        Ok(Self {
            process: launch(port, controller_port, &folder).await?,
            port,
            controller_port,
            folder,
        })
    }

    /// `HOST:PORT`, for `bootstrap.servers`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Its `kafka://` URL.
    pub fn url(&self) -> String {
        format!("kafka://{}", self.address())
    }

    /// The broker's process, to freeze, terminate or kill.
    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }

    /// Kills the broker if it still runs, and starts it again on the same ports and data.
    pub async fn restart(&mut self) -> Result<()> {
        self.process.kill();
        self.process = launch(self.port, self.controller_port, &self.folder).await?;
        Ok(())
    }
}

async fn launch(port: u16, controller_port: u16, folder: &TempDir) -> Result<Process> {
    let mut process = Process::spawn(
        Command::new(DEV)
            .args(["kafka", "--port", &port.to_string()])
            .args(["--controller-port", &controller_port.to_string()])
            .arg("--dir")
            .arg(folder.path()),
    )?;
    let started = wait_for("Kafka to start", START_LIMIT, async || {
        if process.output().contains("Kafka Server started") {
            return Some(true);
        }
        let exit = tokio::time::timeout(Duration::from_millis(100), process.exit_status());
        exit.await.ok().map(|_| false)
    });
    let started = started.await.unwrap_or(false);
    ensure!(started, "Kafka did not start:\n{}", process.output());
    Ok(process)
}
