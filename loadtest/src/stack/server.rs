//! A child process with an HTTP port.

use std::{process::Command, sync::OnceLock, time::Duration};

use anyhow::{Context, Result, ensure};
use reqwest::Client;
use watcher_testkit::{PATIENCE, Process, wait_for};

/// A Kafka consumer group may take a while to form on a busy machine.
const START_LIMIT: Duration = Duration::from_secs(90);

/// A client for the servers that this program starts, which no proxy setting may divert.
pub fn http_client() -> Result<Client> {
    // Building one loads the system's certificates, which would stall scenarios that are running.
    static SHARED: OnceLock<Client> = OnceLock::new();
    if let Some(client) = SHARED.get() {
        return Ok(client.clone());
    }
    let client = Client::builder().no_proxy().timeout(PATIENCE).build()?;
    Ok(SHARED.get_or_init(|| client).clone())
}

pub struct Server {
    pub process: Process,
    pub port: u16,
    http: Client,
}

impl Server {
    /// Starts `command`, and waits until `ready_path` on `port` answers with success.
    pub async fn start(command: &mut Command, port: u16, ready_path: &str) -> Result<Self> {
        let server = Self {
            process: Process::spawn(command)?,
            port,
            http: http_client()?,
        };
        let what = format!("{} to be ready", command.get_program().display());
        let probe = async || match server.get(ready_path).await {
            Ok(_) => Some(true),
            Err(_) => super::usage::has_exited(server.pid()).then_some(false),
        };
        let ready = wait_for(&what, START_LIMIT, probe).await.unwrap_or(false);
        let output = server.process.output();
        ensure!(ready, "waited in vain for {what}. It said:\n{output}");
        Ok(server)
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub async fn get(&self, path: &str) -> Result<String> {
        let response = self.http.get(self.url(path)).send().await?;
        Ok(response.error_for_status()?.text().await?)
    }

    /// A Prometheus metric, summed over its labels. One that was never touched is 0.
    pub async fn metric(&self, name: &str) -> Result<f64> {
        let metrics = self.get("/metrics").await?;
        let samples = metrics.lines().filter_map(|line| {
            let rest = line.strip_prefix(name)?;
            rest.starts_with(['{', ' '])
                .then(|| rest.rsplit(' ').next())?
        });
        let sum = samples.map(str::parse::<f64>).sum::<Result<f64, _>>();
        Ok(sum.with_context(|| format!("{name} is not a number"))? + 0.0)
    }

    /// Waits until a metric has reached `target`.
    pub async fn metric_reaches(&self, name: &str, target: f64, limit: Duration) -> Result<()> {
        let deadline = tokio::time::Instant::now() + limit;
        loop {
            let value = self.metric(name).await?;
            if value >= target {
                return Ok(());
            }
            let in_time = tokio::time::Instant::now() < deadline;
            ensure!(in_time, "{name} is {value}, not {target}, after {limit:?}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}
