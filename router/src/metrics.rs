//! Prometheus metrics. `client_*` faces clients; `subgraph_*` and `callback_*` face subgraphs.

use std::{sync::Arc, time::UNIX_EPOCH};

use anyhow::Result;
use metrics::{
    Counter, Gauge, Histogram, counter, describe_counter, describe_gauge, describe_histogram,
    gauge, histogram, with_local_recorder,
};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

use crate::graph::Subgraph;

const SECONDS: &[f64] = &[
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0,
];

/// A counter with one label.
struct Labelled {
    name: &'static str,
    help: &'static str,
    label: &'static str,
    usual_values: &'static [&'static str],
}

const STREAMS_ENDED: Labelled = Labelled {
    name: "watcher_router_client_streams_ended_total",
    help: "Clients' subscriptions that have ended",
    label: "reason",
    usual_values: &[
        "client_left",
        "completed",
        "expired",
        "heartbeat_missed",
        "lagged",
        "refused",
        "schema_reload",
        "shutting_down",
    ],
};
const REFUSALS: Labelled = Labelled {
    name: "watcher_router_client_refusals_total",
    help: "Refused requests",
    label: "status",
    usual_values: &[
        "400", "401", "403", "405", "406", "408", "413", "415", "429", "500", "502", "503", "504",
    ],
};
const RELOADS: Labelled = Labelled {
    name: "watcher_router_schema_reloads_total",
    help: "Changes of the schema file",
    label: "outcome",
    usual_values: &["loaded", "refused"],
};
const SUBGRAPH_FAILURES: Labelled = Labelled {
    name: "watcher_router_subgraph_failures_total",
    help: "Requests to a subgraph that had no usable answer",
    label: "subgraph",
    usual_values: &[],
};

/// One router's metrics. Those on hot paths are looked up once, here.
pub struct Metrics {
    recorder: PrometheusRecorder,
    pub request_seconds: Histogram,
    pub client_connections: Gauge,
    pub client_streams: Gauge,
    pub client_events: Counter,
    pub subgraph_subscriptions: Gauge,
    pub subgraph_requests: Counter,
    pub shared_queries: Counter,
    pub shared_subscriptions: Counter,
    pub callback_requests: Counter,
    pub callback_events: Counter,
    pub callback_checks: Counter,
    pub callback_backpressure: Counter,
    pub callback_rejected: Counter,
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let recorder = PrometheusBuilder::new()
            .set_buckets(SECONDS)?
            .build_recorder();
        let level = |name: &'static str, help: &'static str| {
            with_local_recorder(&recorder, || {
                describe_gauge!(name, help);
                gauge!(name)
            })
        };
        let total = |name: &'static str, help: &'static str| {
            with_local_recorder(&recorder, || {
                describe_counter!(name, help);
                counter!(name)
            })
        };
        for series in [STREAMS_ENDED, REFUSALS, RELOADS, SUBGRAPH_FAILURES] {
            with_local_recorder(&recorder, || describe_counter!(series.name, series.help));
        }
        level(
            "process_start_time_seconds",
            "When the router started, in Unix time",
        )
        .set(UNIX_EPOCH.elapsed()?.as_secs_f64());
        Ok(Self {
            request_seconds: with_local_recorder(&recorder, || {
                let name = "watcher_router_request_seconds";
                describe_histogram!(name, "From a request to its response, or to its acceptance");
                histogram!(name)
            }),
            client_connections: level(
                "watcher_router_client_connections",
                "Open WebSockets and streaming responses",
            ),
            client_streams: level("watcher_router_client_streams", "Clients' subscriptions"),
            client_events: total(
                "watcher_router_client_events_total",
                "Events handed to clients",
            ),
            subgraph_subscriptions: level(
                "watcher_router_subgraph_subscriptions",
                "Registrations at subgraphs",
            ),
            subgraph_requests: total(
                "watcher_router_subgraph_requests_total",
                "Requests to subgraphs",
            ),
            shared_queries: total(
                "watcher_router_shared_queries_total",
                "Queries that joined an equal one",
            ),
            shared_subscriptions: total(
                "watcher_router_shared_subscriptions_total",
                "Subscriptions that joined an equal one",
            ),
            callback_requests: total(
                "watcher_router_callback_requests_total",
                "Requests to the callback port",
            ),
            callback_events: total("watcher_router_callback_events_total", "Accepted events"),
            callback_checks: total(
                "watcher_router_callback_checks_total",
                "Accepted heartbeats",
            ),
            callback_backpressure: total(
                "watcher_router_callback_backpressure_total",
                "Events that met a full stream",
            ),
            callback_rejected: total(
                "watcher_router_callback_rejected_total",
                "Callback messages refused for another reason than a full stream",
            ),
            recorder,
        })
    }

    /// `rate()` misses a series' first increment unless it has seen the series at zero.
    pub fn start_series(&self, subgraphs: &[Arc<Subgraph>]) {
        for series in [STREAMS_ENDED, REFUSALS, RELOADS] {
            for value in series.usual_values {
                self.add(&series, value, 0);
            }
        }
        for subgraph in subgraphs {
            self.add(&SUBGRAPH_FAILURES, &subgraph.name, 0);
        }
    }

    pub fn stream_ended(&self, reason: &'static str) {
        self.add(&STREAMS_ENDED, reason, 1);
    }

    pub fn refused(&self, status: http::StatusCode) {
        if !status.is_success() {
            self.add(&REFUSALS, status.as_str(), 1);
        }
    }

    pub fn subgraph_failed(&self, subgraph: &str) {
        self.add(&SUBGRAPH_FAILURES, subgraph, 1);
    }

    pub fn schema_reloaded(&self, outcome: &'static str) {
        self.add(&RELOADS, outcome, 1);
    }

    pub fn render(&self) -> String {
        self.recorder.handle().render()
    }

    /// Samples pile up until they are put into buckets, here or by a scrape.
    pub fn fold_samples(&self) {
        self.recorder.handle().run_upkeep();
    }

    fn add(&self, series: &Labelled, value: &str, amount: u64) {
        let counter = || counter!(series.name, series.label => value.to_owned());
        with_local_recorder(&self.recorder, counter).increment(amount);
    }
}

/// Adds one to a gauge for as long as it lives.
pub struct Counted(Gauge);

impl Counted {
    pub fn new(gauge: &Gauge) -> Self {
        gauge.increment(1);
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.decrement(1);
    }
}
