//! What the router holds for a client that has stopped reading a stream that others follow.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use axum::body::Bytes;
use futures_util::{SinkExt, StreamExt, TryStreamExt, stream::BoxStream};
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};
use tokio_tungstenite::{
    connect_async,
    tungstenite::{ClientRequestBuilder, Message},
};
use watcher_testkit::PATIENCE;

use super::{
    Bench,
    lab::{Lab, Sender},
    report::{Finding, Target},
};
use crate::{
    stack::{
        Server, http_client,
        usage::{self, MIB},
    },
    traffic::MULTIPART_ACCEPT,
};

const HEALTHY: usize = 99;
/// Ten times what the router's default limits let a client fall behind.
const EVENTS: usize = 100_000;
/// Far below those limits, so that no healthy client is cut off.
const EVENTS_AT_ONCE: usize = 200;
/// Twice the default `--max-client-lag`.
const GOAL_MIB: f64 = 8.0;
/// In each event once and in no transport's framing, so counting it counts events.
const MARK: char = '@';
/// The shared client's own time-out would end a stream in the middle of a run.
const STREAM_LIMIT: Duration = Duration::from_secs(3600);
const STREAMS: &str = "watcher_router_client_streams";

#[derive(Clone, Copy)]
enum Transport {
    Multipart,
    Sse,
    WebSocket,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Multipart => "Multipart",
            Self::Sse => "SSE",
            Self::WebSocket => "WebSocket",
        })
    }
}

/// It reads from its socket only while it is polled.
type Client = BoxStream<'static, Result<Bytes>>;

impl Transport {
    async fn subscribe(self, router: &Server, request: &Value) -> Result<Client> {
        let url = router.url("/graphql");
        let accept = match self {
            Self::Multipart => MULTIPART_ACCEPT,
            Self::Sse => "text/event-stream",
            Self::WebSocket => return websocket(&url.replacen("http", "ws", 1), request).await,
        };
        let post = http_client()?.post(url).timeout(STREAM_LIMIT);
        let post = post.header("accept", accept).json(request);
        let response = post.send().await?.error_for_status()?;
        Ok(response.bytes_stream().err_into().boxed())
    }
}

async fn websocket(url: &str, request: &Value) -> Result<Client> {
    let handshake = ClientRequestBuilder::new(url.parse()?);
    let (mut socket, _) =
        connect_async(handshake.with_sub_protocol("graphql-transport-ws")).await?;
    for message in [
        json!({ "type": "connection_init" }),
        json!({ "type": "subscribe", "id": "1", "payload": request }),
    ] {
        socket.send(Message::text(message.to_string())).await?;
    }
    Ok(socket.map_ok(Message::into_data).err_into().boxed())
}

pub async fn measure(bench: &Bench) -> Result<Finding> {
    let title = format!("Router memory for one stalled client among {HEALTHY} healthy ones");
    let (mut finding, mut most) = (Finding::new(title, "MiB"), 0.0_f64);
    for transport in [Transport::Multipart, Transport::Sse, Transport::WebSocket] {
        eprintln!("  {transport}");
        let growth = growth(bench, transport).await? / MIB;
        (finding, most) = (finding.bar(transport, growth), most.max(growth));
    }
    Ok(finding.target(Target::at_most(GOAL_MIB, "MiB", most)))
}

/// How far the router's peak memory rises when a stalled client joins the healthy ones.
async fn growth(bench: &Bench, transport: Transport) -> Result<f64> {
    let mut lab = Lab::start(bench, Sender::Watcher).await?;
    lab.workload.event = lab.workload.event.replacen("The", &format!("Th{MARK}"), 1);
    lab.stack.add_subgraph().await?;
    lab.stack.add_sharing_router(&[]).await?;
    let request = lab.workload.request(0, None);

    let (received, mut readers) = (Arc::new(AtomicUsize::new(0)), JoinSet::new());
    for _ in 0..HEALTHY {
        let client = transport.subscribe(&lab.stack.routers[0], &request).await?;
        readers.spawn(count_events(client, received.clone()));
    }
    await_clients(&lab, HEALTHY).await?;
    // As long as the run that follows, or the allocator's own growth would be counted.
    let events = bench.scaled(EVENTS);
    let before = peak_memory(&mut lab, &received, events).await?;

    let _stalled = transport.subscribe(&lab.stack.routers[0], &request).await?;
    await_clients(&lab, HEALTHY + 1).await?;
    let after = peak_memory(&mut lab, &received, events).await?;
    eprintln!("    {:.1} MiB, then {:.1}", before / MIB, after / MIB);
    Ok(after - before)
}

async fn count_events(mut client: Client, received: Arc<AtomicUsize>) {
    while let Some(Ok(bytes)) = client.next().await {
        let marks = bytes.iter().filter(|&&byte| byte == MARK as u8);
        received.fetch_add(marks.count(), Relaxed);
    }
}

/// Waits until that many share one subscription, which the watcher serves.
async fn await_clients(lab: &Lab, clients: usize) -> Result<()> {
    let (router, watcher) = (&lab.stack.routers[0], lab.process());
    let (clients, served) = (clients as f64, "watcher_subscriptions");
    router.metric_reaches(STREAMS, clients, PATIENCE).await?;
    watcher.metric_reaches(served, 1.0, PATIENCE).await?;
    let streams = router.metric("watcher_router_subgraph_subscriptions");
    ensure!(streams.await? == 1.0, "the clients do not share a stream");
    Ok(())
}

/// Publishes `events` in step with the healthy clients, each of which must get them all.
async fn peak_memory(lab: &mut Lab, received: &AtomicUsize, events: usize) -> Result<f64> {
    let (pid, mut peak) = (lab.stack.routers[0].pid(), 0.0_f64);
    for _ in 0..events / EVENTS_AT_ONCE {
        let due = received.load(Relaxed) + EVENTS_AT_ONCE * HEALTHY;
        let deadline = Instant::now() + PATIENCE;
        lab.publish(EVENTS_AT_ONCE, &(0..1)).await?;
        while received.load(Relaxed) < due {
            ensure!(Instant::now() < deadline, "a healthy client missed events");
            sleep(Duration::from_millis(2)).await;
            peak = peak.max(usage::memory(pid)?);
        }
    }
    Ok(peak)
}
