//! The router's few background jobs. None of them is per client.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{error, info, warn};

use crate::{config::Config, graph::Graph, pipeline::Pipeline, registry::Ending};

/// Two sweeps make a heartbeat interval, so silence is borne for two and a half to three.
const SILENT_SWEEPS: u8 = 6;
const SCHEMA_POLL: Duration = Duration::from_millis(500);
const DRAIN_POLL: Duration = Duration::from_millis(100);

/// The file that the graph comes from, and what was last read from it.
pub struct SchemaFile {
    path: PathBuf,
    text: String,
}

impl SchemaFile {
    pub async fn load(config: &Config) -> Result<(Self, Graph)> {
        let path = config.supergraph.as_ref().or(config.schema.as_ref());
        let path = path.context("--supergraph or --schema is needed")?.clone();
        let text = tokio::fs::read_to_string(&path).await;
        let text = text.with_context(|| format!("cannot read {}", path.display()))?;
        let file = Self { path, text };
        let graph = file.parse(config)?;
        Ok((file, graph))
    }

    /// Loads each new version of the file. One that cannot be served changes nothing.
    pub async fn follow(mut self, pipeline: Arc<Pipeline>) {
        let mut last_seen = None;
        loop {
            sleep(SCHEMA_POLL).await;
            let text = tokio::fs::read_to_string(&self.path)
                .await
                .map_err(|e| e.to_string());
            // Half a file may be a valid schema too, so a change must last for two reads.
            if last_seen.as_ref() != Some(&text) {
                if let Err(cause) = &text {
                    warn!(file = %self.path.display(), cause, "cannot read the schema");
                }
                last_seen = Some(text);
            } else if let Some(text) = text.ok().filter(|text| *text != self.text) {
                self.text = text.clone();
                let (file, pipeline) = (
                    Self {
                        path: self.path.clone(),
                        text,
                    },
                    pipeline.clone(),
                );
                // A panic there has been printed, and leaves the old graph in place.
                let _ = tokio::task::spawn_blocking(move || file.apply(&pipeline)).await;
            }
        }
    }

    fn apply(&self, pipeline: &Pipeline) {
        match self.parse(&pipeline.config) {
            Ok(graph) => {
                let subscriptions_ended = pipeline.replace_graph(graph);
                pipeline.metrics.schema_reloaded("loaded");
                info!(subscriptions_ended, "loaded a new schema");
            }
            Err(cause) => {
                pipeline.metrics.schema_reloaded("refused");
                error!("keeping the old schema: {cause:#}");
            }
        }
    }

    fn parse(&self, config: &Config) -> Result<Graph> {
        Graph::parse(&self.text, &self.path, config)
            .with_context(|| format!("cannot serve {}", self.path.display()))
    }
}

/// Ends subscriptions whose emitter has gone silent. Counting sweeps, not reading a clock, keeps
/// a pause of this process from being blamed on the emitters.
pub async fn watch_heartbeats(pipeline: Arc<Pipeline>) {
    let interval = pipeline.config.heartbeat_interval;
    if interval.is_zero() {
        return;
    }
    let ending = Ending::heartbeat_missed();
    loop {
        sleep(interval / 2).await;
        let mut silent = pipeline.registry.registrations();
        silent.retain(|registration| registration.sweep() >= SILENT_SWEEPS);
        for registration in &silent {
            pipeline.registry.end(registration, &ending);
        }
        if !silent.is_empty() {
            warn!(
                subscriptions = silent.len(),
                "ended subscriptions whose heartbeats stopped"
            );
        }
    }
}

/// Frees what would otherwise grow with traffic.
pub async fn tidy(pipeline: Arc<Pipeline>) {
    loop {
        sleep(Duration::from_secs(10)).await;
        pipeline.admission.forget_idle_addresses();
        pipeline.metrics.fold_samples();
    }
}

/// Ends the streams one by one over the drain period, so that their clients do not all come back
/// at once. Until its turn, a stream gets its events.
pub async fn drain(pipeline: &Pipeline) {
    let mailboxes = pipeline.registry.close();
    pipeline.draining.cancel();
    info!(streams = mailboxes.len(), "draining");
    let (start, ending) = (Instant::now(), Ending::shutting_down());
    for (index, mailbox) in mailboxes.iter().enumerate() {
        let share = index as f64 / mailboxes.len() as f64;
        let turn = start + pipeline.config.drain_period.mul_f64(share);
        // A stream whose client has left needs no turn.
        while Arc::strong_count(mailbox) > 1 && Instant::now() < turn {
            sleep_until(turn.min(Instant::now() + DRAIN_POLL)).await;
        }
        mailbox.end(&ending);
    }
}
