//! Prometheus metrics. `client_*` faces clients; `subgraph_*` and `callback_*` face subgraphs.

use metrics::{Counter, Gauge, counter, gauge, with_local_recorder};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

/// One router's metrics. Those on hot paths are looked up once, here.
pub struct Metrics {
    recorder: PrometheusRecorder,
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
    pub fn new() -> Self {
        let recorder = PrometheusBuilder::new().build_recorder();
        let level = |name: &'static str| with_local_recorder(&recorder, || gauge!(name));
        let total = |name: &'static str| with_local_recorder(&recorder, || counter!(name));
        Self {
            client_connections: level("watcher_router_client_connections"),
            client_streams: level("watcher_router_client_streams"),
            client_events: total("watcher_router_client_events_total"),
            subgraph_subscriptions: level("watcher_router_subgraph_subscriptions"),
            subgraph_requests: total("watcher_router_subgraph_requests_total"),
            shared_queries: total("watcher_router_shared_queries_total"),
            shared_subscriptions: total("watcher_router_shared_subscriptions_total"),
            callback_requests: total("watcher_router_callback_requests_total"),
            callback_events: total("watcher_router_callback_events_total"),
            callback_checks: total("watcher_router_callback_checks_total"),
            callback_backpressure: total("watcher_router_callback_backpressure_total"),
            callback_rejected: total("watcher_router_callback_rejected_total"),
            recorder,
        }
    }

    pub fn stream_ended(&self, reason: &'static str) {
        self.count(
            "watcher_router_client_streams_ended_total",
            "reason",
            reason,
        );
    }

    pub fn refused(&self, status: http::StatusCode) {
        self.count(
            "watcher_router_client_refusals_total",
            "status",
            status.as_str(),
        );
    }

    pub fn subgraph_failed(&self, subgraph: &str) {
        self.count(
            "watcher_router_subgraph_failures_total",
            "subgraph",
            subgraph,
        );
    }

    pub fn schema_reloaded(&self, outcome: &'static str) {
        self.count("watcher_router_schema_reloads_total", "outcome", outcome);
    }

    pub fn render(&self) -> String {
        self.recorder.handle().render()
    }

    fn count(&self, name: &'static str, label: &'static str, value: &str) {
        with_local_recorder(&self.recorder, || counter!(name, label => value.to_owned()))
            .increment(1);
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
