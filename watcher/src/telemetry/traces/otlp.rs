//! The spans of a callback, and their export. Export has its own thread and a bounded queue, so a
//! collector that is slow or away costs spans and nothing else.

use std::{
    collections::HashMap,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Context as _, Result, ensure};
use opentelemetry::{
    Context, KeyValue, global,
    propagation::TextMapPropagator,
    trace::{SpanKind, Status, TraceContextExt, Tracer},
};
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use url::Url;

use super::TracedDelivery;

const TRACES_PATH: &str = "/v1/traces";

pub struct Exporter(SdkTracerProvider);

impl Exporter {
    pub fn start(endpoint: &Url) -> Result<Self> {
        ensure!(
            endpoint.scheme().starts_with("http"),
            "write --otlp-endpoint http://HOST:4318"
        );
        let base = endpoint
            .as_str()
            .trim_end_matches('/')
            .trim_end_matches(TRACES_PATH);
        let exporter = SpanExporter::builder()
            .with_http()
            .with_endpoint(format!("{base}{TRACES_PATH}"));
        let name = std::env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| "watcher".to_owned());
        let provider = SdkTracerProvider::builder()
            .with_resource(Resource::builder().with_service_name(name).build())
            .with_batch_exporter(
                exporter
                    .build()
                    .context("cannot export to --otlp-endpoint")?,
            )
            .build();
        global::set_tracer_provider(provider.clone());
        Ok(Self(provider))
    }

    /// Sends what is still queued.
    pub fn stop(self) {
        if let Err(error) = self.0.shutdown_with_timeout(Duration::from_secs(1)) {
            tracing::warn!("cannot export the last spans: {error}");
        }
    }
}

/// For each delivery in a request: a span from the log to the router's answer, and within it one for
/// the request.
pub struct CallbackSpans(Vec<[Context; 2]>);

impl CallbackSpans {
    pub fn start(deliveries: Vec<TracedDelivery>, router: &str) -> Self {
        let tracer = global::tracer("watcher");
        let start = |delivery: TracedDelivery| {
            let parent = TraceContextPropagator::new().extract(&delivery.context);
            let mut attributes = vec![
                KeyValue::new("messaging.destination.name", delivery.topic.clone()),
                KeyValue::new("messaging.message.id", delivery.origin),
                KeyValue::new("watcher.cursor", delivery.cursor.to_string()),
                KeyValue::new("watcher.subscription", delivery.subscription.to_string()),
            ];
            attributes.extend(
                delivery
                    .request_id
                    .map(|id| KeyValue::new("watcher.request_id", id)),
            );
            let logged_at = UNIX_EPOCH + Duration::from_millis(delivery.cursor.position.millis);
            let whole = tracer.span_builder(format!("deliver {}", delivery.topic));
            let whole = whole
                .with_kind(SpanKind::Consumer)
                .with_start_time(logged_at);
            let whole = parent.with_span(
                whole
                    .with_attributes(attributes)
                    .start_with_context(&tracer, &parent),
            );

            let post = tracer.span_builder("callback").with_kind(SpanKind::Client);
            let post = post.with_attributes([KeyValue::new("server.address", router.to_owned())]);
            [
                whole.with_span(post.start_with_context(&tracer, &whole)),
                whole,
            ]
        };
        Self(deliveries.into_iter().map(start).collect())
    }

    /// What lets the router continue the trace. A batch can continue only its first.
    pub fn headers(&self) -> HashMap<String, String> {
        let mut headers = HashMap::new();
        if let Some([post, _]) = self.0.first() {
            TraceContextPropagator::new().inject_context(post, &mut headers);
        }
        headers.retain(|_, value| !value.is_empty());
        headers
    }

    /// `answer` gives each delivery's HTTP status, or why it has none.
    pub fn end(self, answer: impl Fn(usize) -> Result<u16, String>) {
        for (index, contexts) in self.0.iter().enumerate() {
            let answer = answer(index);
            for span in contexts.iter().map(Context::span) {
                if let Ok(status) = answer {
                    span.set_attribute(KeyValue::new(
                        "http.response.status_code",
                        i64::from(status),
                    ));
                }
                match &answer {
                    Ok(200..300) => {}
                    Ok(status) => span.set_status(Status::error(format!("HTTP {status}"))),
                    Err(cause) => span.set_status(Status::error(cause.clone())),
                }
                span.end();
            }
        }
    }
}
