//! `/health`, `/ready` and `/metrics`.

use axum::{Router, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use metrics_exporter_prometheus::PrometheusHandle;
use tokio_util::sync::CancellationToken;

use crate::telemetry::Health;

/// `/health` says only that the process runs: restarting it would mend neither Redis nor Kafka,
/// and would stop the heartbeats. `/ready` says that nothing published from now on is missed.
pub fn probes(health: Health, metrics: PrometheusHandle, stop: CancellationToken) -> Router {
    metrics::describe_gauge!("watcher_ready", "1 while Redis and every source answer");
    let (is_ready, conditions) = (metrics::gauge!("watcher_ready"), health.clone());
    let ready = async move || {
        let mut problems = health.problems();
        problems.extend(stop.is_cancelled().then(|| "shutting down".to_owned()));
        match problems.is_empty() {
            true => (StatusCode::OK, "ready\n".to_owned()),
            false => (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n"),
        }
    };
    let render = async move || {
        is_ready.set(u8::from(conditions.problems().is_empty()));

        (
            [(CONTENT_TYPE, "text/plain; version=0.0.4")],
            metrics.render(),
        )
    };
    Router::new()
        .route("/health", get("ok\n"))
        .route("/ready", get(ready))
        .route("/metrics", get(render))
}
