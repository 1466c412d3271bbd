//! Structured logs on standard error.

use std::{
    io::IsTerminal,
    time::{Duration, Instant},
};

use clap::{Args, ValueEnum};
use parking_lot::Mutex;
use tracing_subscriber::EnvFilter;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Logging")]
pub struct LogSettings {
    /// Lines for people, or one JSON object per line
    #[arg(
        long,
        env = "WATCHER_LOG_FORMAT",
        value_name = "FORMAT",
        ignore_case = true,
        default_value = "text"
    )]
    pub log_format: LogFormat,

    /// error, warn, info, debug (which names every subscription that starts or ends), or a filter
    /// such as info,watcher::source=debug
    #[arg(
        long,
        env = "WATCHER_LOG_LEVEL",
        value_name = "FILTER",
        default_value = "info"
    )]
    pub log_level: String,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl LogSettings {
    /// Starts logging. Call it once.
    pub fn install(&self) -> anyhow::Result<()> {
        // Brokers' clients repeat each error many times a second, and `Condition` reports it. At
        // finer levels some would print credentials.
        let silenced = "rdkafka=off,librdkafka=off,lapin=off,amq_protocol=off,reqsign=off";
        let filter = EnvFilter::try_new(format!("{silenced},{}", self.log_level))
            .map_err(|error| anyhow::anyhow!("invalid value for --log-level: {error}"))?;
        let logs = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_target(false)
            .with_writer(std::io::stderr);
        match self.log_format {
            LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
            LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).init(),
        }
        Ok(())
    }
}

/// Lets a line that could repeat without end through once in ten seconds. Metrics have the count.
#[derive(Default)]
pub struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    pub fn allows(&self) -> bool {
        let mut last = self.0.lock();
        let due = last.is_none_or(|at| at.elapsed() >= Duration::from_secs(10));
        if due {
            *last = Some(Instant::now());
        }
        due
    }
}
