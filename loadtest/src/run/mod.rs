//! `loadtest run`: four load scenarios, with real streaming clients.

mod target;

use std::{
    num::NonZeroUsize,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use tokio::time::sleep;

use self::target::{OwnStack, Target};
use crate::{
    stack::Binaries,
    table::{self, millis, number},
    traffic::{History, Traffic},
};

const LANES: usize = 4;
/// How long stragglers get after the last event, before they count as lost.
const DRAIN_LIMIT: Duration = Duration::from_secs(60);
const COLUMNS: [&str; 12] = [
    "Scenario",
    "Clients",
    "Events/s",
    "Deliveries due",
    "p50 (ms)",
    "p95 (ms)",
    "p99 (ms)",
    "Lost",
    "Repeated",
    "Reordered",
    "Closed",
    "Recovery (s)",
];

#[derive(clap::Args)]
pub struct Args {
    /// Run just this scenario (repeats)
    #[arg(long, value_name = "NAME", value_delimiter = ',', ignore_case = true)]
    only: Vec<Scenario>,
    /// A tenth of the clients, for 3 s each
    #[arg(long)]
    short: bool,
    /// Spread clients and events over this many keys; with 1, everybody gets every event
    /// [default: 1 for steady, otherwise 10]
    #[arg(long, value_name = "N")]
    keys: Option<NonZeroUsize>,
    /// Give the private stack Kafka in place of Redis streams
    #[arg(long, conflicts_with = "url")]
    kafka: bool,
    #[command(flatten)]
    binaries: Binaries,
    #[command(flatten)]
    own: OwnStack,
}

/// The one that kills a pod comes last, so that the others have the whole stack.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Scenario {
    /// 100 subscriptions, one event a second for 30 s
    Steady,
    /// 500 subscriptions, 50 events a second for 10 s
    Burst,
    /// The same with 5,000 subscriptions
    Tenfold,
    /// The same as burst, and a router pod dies halfway
    PodDeath,
}

struct Load {
    clients: usize,
    keys: usize,
    rate: f64,
    duration: Duration,
}

impl Scenario {
    fn load(self, short: bool, keys: Option<NonZeroUsize>) -> Load {
        let (clients, default_keys, rate, seconds) = match self {
            Self::Steady => (100, 1, 1.0, 30),
            Self::Burst | Self::PodDeath => (500, 10, 50.0, 10),
            Self::Tenfold => (5000, 10, 50.0, 10),
        };
        Load {
            clients: if short { clients / 10 } else { clients },
            keys: keys.map_or(default_keys, NonZeroUsize::get),
            rate,
            duration: Duration::from_secs(if short { 3 } else { seconds }),
        }
    }
}

pub async fn run(args: Args) -> Result<()> {
    let mut target = match Target::own(args.own).await? {
        Some(target) => target,
        None => Target::private(&args.binaries, args.kafka).await?,
    };
    let (mut rows, mut failed) = (Vec::new(), Vec::new());
    for scenario in crate::chosen(&args.only) {
        let (name, kills) = (crate::name_of(&scenario), scenario == Scenario::PodDeath);
        if kills && !target.can_kill_pod() {
            ensure!(args.only.is_empty(), "{name} needs --kill-with");
            eprintln!("{name}: not run, because it needs --kill-with");
            continue;
        }
        let load = scenario.load(args.short, args.keys);
        eprintln!("{name}: {} clients for {:?}", load.clients, load.duration);
        let (history, killed) = drive(&mut target, &load, kills).await?;

        let tally = history.tally();
        for (code, count) in &tally.notices {
            eprintln!("{name}: clients got the error {code} {count} times");
        }
        let missed = kills && tally.closed == 0;
        ensure!(!missed, "{name}: no client was on the pod that was killed");
        if tally.lost + tally.reordered + tally.strays > 0 || tally.owed == 0 {
            failed.push(format!("{name}: {tally:?}"));
        }
        let latencies = history.latencies(|_| true);
        let mut figures = vec![
            Some(load.clients as f64),
            history.rate(),
            Some(tally.owed as f64),
        ];
        figures.extend([50, 95, 99].map(|percent| latencies.percentile(percent).map(millis)));
        let counts = [tally.lost, tally.repeated, tally.reordered, tally.closed];
        figures.extend(counts.map(|count| Some(count as f64)));
        figures.push(killed.map(|at| history.recovery(at).as_secs_f64()));
        let cells = figures.iter().map(|f| f.map_or("-".to_owned(), number));
        rows.push([name].into_iter().chain(cells).collect());
    }
    println!("\n{}", table::markdown(&COLUMNS, &rows));
    ensure!(
        failed.is_empty(),
        "events were lost, reordered or misdelivered:\n{}",
        failed.join("\n")
    );
    Ok(())
}

/// What happened, and when the pod was killed.
async fn drive(
    target: &mut Target,
    load: &Load,
    kills: bool,
) -> Result<(History, Option<Instant>)> {
    let mut workload = target.workload.clone();
    workload.key_prefix = format!("load-{:08x}-", fastrand::u32(..));
    let (urls, headers) = (target.urls.clone(), target.headers.clone());
    let mut traffic = Traffic::subscribe(urls, headers, &workload, load.clients, load.keys).await?;

    traffic.producer.start(&target.sink, 0..LANES, load.rate);
    sleep(load.duration / 2).await;
    let mut killed = None;
    if kills {
        // A client that has seen no event has no cursor to resume from.
        let has_cursors = |h: &History| h.inboxes.iter().all(|i| !i.receipts.is_empty());
        traffic.history_when(DRAIN_LIMIT, has_cursors).await;
        killed = Some(Instant::now());
        target.kill_pod().await?;
    }
    sleep(load.duration / 2).await;
    traffic.producer.stop().await?;
    let history = traffic.history_when(DRAIN_LIMIT, |h| h.tally().lost == 0);
    Ok((history.await, killed))
}
