//! `traceparent` and `X-Request-ID`, from a record and a subscribe request to the callback.

use crate::harness::{Stack, Subscriber};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PUBLISHER: &str = "b7ad6b7169203331";

async fn deliver_a_traced_event(stack: &Stack) -> Subscriber {
    let fields = [("requestId", "request-7")];
    let subscriber = stack.db.register(stack.router.subscriber(), &fields).await;
    let traceparent = format!("00-{TRACE}-{PUBLISHER}-01");
    let record = (
        "orders",
        "*",
        "data",
        r#"{"n":1}"#,
        "traceparent",
        traceparent,
    );
    stack.db.run("XADD", record).await;
    stack.db.publish(2..=2).await;
    subscriber.expect("1 2").await;
    subscriber
}

#[tokio::test]
async fn without_an_endpoint_only_the_request_id_travels() {
    let subscriber = deliver_a_traced_event(&Stack::start("").await).await;
    let headers = &subscriber.attempts(1)[0].headers;
    assert_eq!(headers["x-request-id"], "request-7");
    assert!(!headers.contains_key("traceparent"));
}

/// otel-tui is the OpenTelemetry Collector's receiver with a screen, which `script` gives a terminal.
/// It outlives that terminal, so `setpriv` ends it with `script`.
#[cfg(feature = "otlp")]
#[tokio::test]
#[ignore = "needs otel-tui"]
async fn a_real_receiver_sees_the_trace_run_from_the_record_to_its_callback() {
    use std::process::Command;

    use watcher_testkit::{Process, eventually, free_port};

    let (http, grpc) = (free_port().unwrap(), free_port().unwrap());
    let viewer = format!(
        "stty cols 240 rows 60; \
         exec setpriv --pdeathsig KILL \
         otel-tui --host 127.0.0.1 --http {http} --grpc {grpc} --disable-internal-metrics"
    );
    let mut script = Command::new("script");
    script
        .env("TERM", "xterm")
        .args(["-qefc", &viewer, "/dev/null"]);
    let receiver = Process::spawn(&mut script).unwrap();
    let is_listening = async || {
        tokio::net::TcpStream::connect(("127.0.0.1", http))
            .await
            .is_ok()
    };
    eventually("the receiver", is_listening).await;

    let mut stack = Stack::start(&format!("--otlp-endpoint http://127.0.0.1:{http}")).await;
    let subscriber = deliver_a_traced_event(&stack).await;
    let sent = subscriber.attempts(1)[0].headers["traceparent"].clone();
    let parts: Vec<_> = sent.to_str().unwrap().split('-').collect();
    assert!(parts[1] == TRACE && parts[2] != PUBLISHER, "{sent:?}");
    assert!(
        !subscriber.attempts(2)[0]
            .headers
            .contains_key("traceparent")
    );

    stack.watcher.stop().await;
    let shows = |text: &str| receiver.output().contains(text);
    let shows_both_spans = async || shows(TRACE) && shows("span count: 2");
    eventually("the trace", shows_both_spans).await;
}
