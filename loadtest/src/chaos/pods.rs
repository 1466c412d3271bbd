//! Router pods die, hang and refuse.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use redis::AsyncCommands;
use tokio::{net::TcpListener, time::sleep};
use watcher_proto::record_ttl;
use watcher_testkit::wait_for;

use super::{
    proxy::Proxy,
    rig::{CALM, RECOVERY_LIMIT, Rig, Setting},
    verdict::{Bound, Cost, Outcome},
};
use crate::{
    stack::{connect_redis, loopback},
    table::millis,
};

/// The routers' default.
const HEARTBEAT_INTERVAL_MS: u64 = 5000;
const OUTAGE: Duration = Duration::from_secs(10);
/// Room for a busy machine. Waiting behind a hung pod would cost seconds.
const LATENCY_MARGIN: Duration = Duration::from_millis(250);

pub async fn kill(setting: &Setting<'_>) -> Result<Outcome> {
    let (redis, mut rig) = Rig::standard(setting).await?;
    let doomed = loopback(rig.stack.add_router(&[]).await?);
    rig.stack.add_router(&[]).await?;
    let mut traffic = rig.load().await?;

    let mut redis = connect_redis(&redis.url()).await?;
    let pattern = format!("{}sub:*", rig.stack.wiring.redis_prefix);
    let mut records = Vec::new();
    for key in redis.keys::<_, Vec<String>>(pattern).await? {
        let url: String = redis.hget(&key, "callbackUrl").await?;
        records.extend(url.contains(&doomed).then_some(key));
    }
    ensure!(!records.is_empty(), "no record names the first router");

    rig.stack.routers[0].process.kill();
    let killed = rig.note("SIGKILL to router 0");
    let (outcome, history) = rig.finish(&mut traffic, Cost::Reconnects, killed).await?;

    let ttl = record_ttl(HEARTBEAT_INTERVAL_MS);
    // The last time that one was surely there, so that a slow poll is not blamed on the watcher.
    let mut last_seen = Duration::ZERO;
    while last_seen <= ttl {
        let asked = killed.elapsed();
        if redis.exists::<_, usize>(&records).await? == 0 {
            break;
        }
        last_seen = asked;
        sleep(Duration::from_millis(200)).await;
    }
    let clients = history.inboxes.len() as f64;
    let forgotten = async || {
        sleep(Duration::from_millis(200)).await;
        (rig.total("watcher_subscriptions").await.ok()? == clients).then_some(())
    };
    wait_for("watchers to forget the dead pod", RECOVERY_LIMIT, forgotten).await?;

    let bystanders = history.inboxes.iter().filter(|inbox| inbox.pod == 1);
    Ok(outcome.with([
        Bound::seconds("s until records go", Some(last_seen), ttl.as_secs_f64()),
        Bound::zero(
            "closed on the other pod",
            bystanders.map(|i| i.closes).sum(),
        ),
    ]))
}

/// Router 0 is healthy, router 1 hangs and router 2 answers 503. Both come back.
pub async fn hang_and_refuse(setting: &Setting<'_>) -> Result<Outcome> {
    // A router that takes no callbacks takes no heartbeats, and must not give up meanwhile.
    let patient = "--heartbeat-interval=30s";
    let (_redis, mut rig) = Rig::standard(setting).await?;
    rig.stack.add_router(&[]).await?;
    rig.stack.add_router(&[patient]).await?;
    let listener = TcpListener::bind(loopback(0)).await?;
    let proxied = format!("--public-url=http://{}/callback", listener.local_addr()?);
    let proxy = Proxy::start(listener, rig.stack.add_router(&[patient, &proxied]).await?)?;
    let mut traffic = rig.load().await?;

    let struck = rig.note("router 1 hangs, and router 2 answers 503");
    rig.stack.routers[1].process.freeze()?;
    proxy.set_refusing(true);
    sleep(OUTAGE).await;
    rig.stack.routers[1].process.thaw()?;
    proxy.set_refusing(false);
    let healed = rig.note("both are back");
    ensure!(proxy.refused() > 0, "no callback went through the proxy");

    let (outcome, history) = rig.finish(&mut traffic, Cost::Repeats, healed).await?;
    let healthy_p95 = |from: Instant, to: Instant| {
        let latencies = history.latencies(|d| d.inbox.pod == 0 && (from..to).contains(&d.sent.at));
        latencies
            .percentile(95)
            .context("the healthy pod got nothing")
    };
    let added = healthy_p95(struck, healed)?.saturating_sub(healthy_p95(struck - CALM, struck)?);
    let dead_letters = rig.total("watcher_dead_letters_total").await?;
    Ok(outcome.with([
        Bound::at_most(
            "ms added to healthy p95",
            millis(added),
            setting.time_limit(millis(LATENCY_MARGIN)),
        ),
        Bound::at_most("dead letters", dead_letters, 0.0),
    ]))
}
