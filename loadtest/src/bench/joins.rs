//! What a join costs the router, beside Hive Gateway and Hive Router.
//!
//! Each event is joined with one entity of a second subgraph, and every client checks every join.
//! Events come flat out in bursts on all streams, and then at a steady pace: in bursts on one stream,
//! and one at a time on all. Queries are all different.
//!
//! Hive Router is at its cheapest: it deduplicates subscriptions and nothing else, and logs no request.

use std::{
    cell::Cell,
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use reqwest::header::{ACCEPT, HeaderMap};
use serde_json::json;
use tokio::time::{sleep, sleep_until};
use watcher_testkit::PATIENCE;

use super::{
    Bench,
    lab::{Lab, Sender},
    pump::Sample,
    report::{Finding, Target},
};
use crate::{
    parcels::PAGE,
    stack::{Federation, RouterKind, Server, http_client, usage::CpuClock},
    traffic::{Crowd, SSE},
};

const STREAMS: usize = 20;
const CLIENTS_PER_STREAM: usize = 5;
const CLIENTS: usize = STREAMS * CLIENTS_PER_STREAM;
/// What Hive Router's queue holds. It drops the rest.
const BURST: usize = 16;
/// The same for every router, since an event costs more when the process has been idle.
const PACE: Duration = Duration::from_millis(100);
const QUERIES_AT_ONCE: usize = 32;
const QUERIES_IN_A_ROW: usize = 10;
const POLL: Duration = Duration::from_millis(2);

fn routers(bench: &Bench, deduplicates: bool) -> Result<Vec<RouterKind>> {
    let mut routers = vec![RouterKind::Ours(bench.binaries.command("watcher-router")?)];
    if !bench.alone {
        routers.push(RouterKind::HiveGateway);
        let hive_router = |program| RouterKind::HiveRouter {
            program,
            deduplicates,
        };
        routers.extend(bench.hive_router.clone().map(hive_router));
    }
    Ok(routers)
}

/// The first of `rates`, ours, against the highest of the others.
fn lead(rates: &[f64]) -> Option<f64> {
    let (ours, others) = rates.split_first()?;
    Some(ours / others.iter().copied().reduce(f64::max)?)
}

fn with_target(finding: Finding, times: f64) -> Finding {
    match lead(&Vec::from_iter(finding.bars.iter().map(|bar| bar.value))) {
        Some(ratio) => finding.target(Target::at_least(times, "× the faster", ratio)),
        None => finding,
    }
}

/// Repeats `round`, which returns how much it did, and counts the CPU time of the router alone.
async fn sample(
    bench: &Bench,
    router: &Server,
    mut round: impl AsyncFnMut() -> Result<usize>,
) -> Result<f64> {
    let median = Sample::median(async || {
        let (start, clock) = (Instant::now(), CpuClock::start(router.pid())?);
        let mut count = 0;
        while start.elapsed() < bench.sample_time {
            count += round().await?;
        }
        Ok(Sample {
            count: count as f64,
            seconds: start.elapsed().as_secs_f64(),
            cpu_seconds: clock.seconds()?,
            redis_cpu_seconds: 0.0,
        })
    });
    Ok(median.await?.per_cpu_second())
}

pub async fn events(bench: &Bench) -> Result<Finding> {
    let title = format!("Joined events, flat out, to {CLIENTS_PER_STREAM} clients each");
    let mut finding = Finding::new(title, "events per CPU-second");
    for router in routers(bench, true)? {
        let name = router.to_string();
        eprintln!("  {name}");
        // Hive Gateway alone makes a subscription for each client of a stream.
        let subscriptions = match router {
            RouterKind::HiveGateway => CLIENTS,
            _ => STREAMS,
        };
        let mut lab = Lab::start(bench, Sender::Watcher).await?;
        lab.stack.add_subgraph().await?;
        let federation = Federation::start(lab.stack.subgraphs.first()).await?;
        let router = federation.start_router(router).await?;
        let (urls, workload) = (vec![router.url("/graphql")], lab.workload.clone().joined());
        // Hive Gateway does not speak multipart.
        let headers = HeaderMap::from_iter([(ACCEPT, SSE.try_into()?)]);
        let mut crowd = Crowd::new(urls, &workload, headers)?;
        crowd.join(CLIENTS, STREAMS).await?;
        // Hive Gateway answers a client before it has subscribed.
        let watcher = lab.process();
        watcher
            .metric_reaches("watcher_subscriptions", subscriptions as f64, PATIENCE)
            .await?;

        let mut rate = async |events, keys, pace| {
            let round = async || {
                let due = Instant::now() + pace;
                let delivered = deliver(&mut lab, &crowd, events, &keys).await;
                sleep_until(due.into()).await;
                delivered
            };
            sample(bench, &router, round).await
        };
        let flat_out = rate(BURST * STREAMS, 0..STREAMS, Duration::ZERO).await?;
        let in_bursts = rate(BURST, 0..1, PACE).await?;
        let singly = rate(STREAMS, 0..STREAMS, PACE).await?;
        finding = (finding.beside(&format!("in paced bursts for {name}"), in_bursts))
            .beside(&format!("one at a time for {name}"), singly)
            .bar(&name, flat_out);
        for inbox in crowd.inboxes() {
            let (joined, all) = (inbox.joined, inbox.receipts.len());
            ensure!(joined == all, "{name} joined {joined} of {all} events");
        }
    }
    Ok(with_target(finding, 5.0))
}

/// Publishes `events` at once, and waits until all of their clients have them.
async fn deliver(
    lab: &mut Lab,
    crowd: &Crowd,
    events: usize,
    keys: &Range<usize>,
) -> Result<usize> {
    let due = crowd.received() + (events * CLIENTS_PER_STREAM) as u64;
    let start = Instant::now();
    lab.publish(events, keys).await?;
    while let missing @ 1.. = due.saturating_sub(crowd.received()) {
        ensure!(
            start.elapsed() < PATIENCE,
            "{missing} deliveries never arrived"
        );
        sleep(POLL).await;
    }
    Ok(events)
}

pub async fn joined_queries(bench: &Bench) -> Result<Finding> {
    let title = format!("Queries that join {PAGE} entities");
    let finding = queries(
        bench,
        title,
        "parcel { label carrier grams }",
        "Northern Freight",
    );
    Ok(with_target(finding.await?, 1.0))
}

pub async fn plain_queries(bench: &Bench) -> Result<Finding> {
    queries(bench, "Queries with no join".into(), "", "129.95").await
}

/// Each tick of an answer must show `proof`.
async fn queries(bench: &Bench, title: String, extra: &str, proof: &str) -> Result<Finding> {
    let query = format!(
        "query Recent($from: Int!) {{ recent(from: $from) {{ number amount updatedAt {extra} }} }}"
    );
    let mut finding = Finding::new(title, "queries per CPU-second");
    let (federation, http) = (Federation::start(None).await?, http_client()?);
    for router in routers(bench, false)? {
        let name = router.to_string();
        eprintln!("  {name}");
        let router = federation.start_router(router).await?;
        // No two are equal, so that no router can share a request.
        let (url, from) = (router.url("/graphql"), Cell::new(0));
        let ask_some = async || {
            for _ in 0..QUERIES_IN_A_ROW {
                let variables = json!({ "from": from.replace(from.get() + PAGE) });
                let request = http
                    .post(&url)
                    .json(&json!({ "query": query, "variables": variables }));
                let reply = request.send().await?.text().await?;
                ensure!(
                    reply.matches(proof).count() == PAGE,
                    "{name} answered {reply}"
                );
            }
            Ok(QUERIES_IN_A_ROW)
        };
        let round = async || {
            let counts = try_join_all((0..QUERIES_AT_ONCE).map(|_| ask_some())).await?;
            Ok(counts.into_iter().sum())
        };
        let rate = sample(bench, &router, round).await?;
        finding = finding.bar(name, rate);
    }
    Ok(finding)
}
