//! Keeps a sender as busy as it can be, and takes what each delivery costs.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use tokio::time::sleep;
use watcher_testkit::PATIENCE;

use super::{Bench, lab::Lab};
use crate::{table::number, traffic::Crowd};

/// Deliveries that may be outstanding: enough to keep the sender busy, yet no backlog.
const WINDOW: usize = 6400;
const POLL: Duration = Duration::from_millis(5);
const QUIET: Duration = Duration::from_millis(300);

/// Deliveries, and what they took.
#[derive(Clone, Copy)]
pub struct Sample {
    pub count: f64,
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub redis_cpu_seconds: f64,
}

impl Sample {
    pub fn per_cpu_second(&self) -> f64 {
        self.count / self.cpu_seconds
    }

    pub fn redis_micros_each(&self) -> f64 {
        self.redis_cpu_seconds * 1e6 / self.count
    }

    /// Times `work`, which returns how much it did.
    pub async fn take(
        lab: &mut Lab,
        work: impl AsyncFnOnce(&mut Lab) -> Result<usize>,
    ) -> Result<Self> {
        let (start, [cpu, redis_cpu]) = (Instant::now(), lab.cpu_times()?);
        let count = work(lab).await? as f64;
        let [cpu_after, redis_cpu_after] = lab.cpu_times()?;
        ensure!(cpu_after > cpu, "too little CPU time passed to measure");
        Ok(Self {
            count,
            seconds: start.elapsed().as_secs_f64(),
            cpu_seconds: cpu_after - cpu,
            redis_cpu_seconds: redis_cpu_after - redis_cpu,
        })
    }

    /// The middle one of three samples, after one that only warms the sender up.
    pub async fn median(mut take: impl AsyncFnMut() -> Result<Self>) -> Result<Self> {
        take().await?;
        let mut samples = [take().await?, take().await?, take().await?];
        samples.sort_by(|a, b| a.per_cpu_second().total_cmp(&b.per_cpu_second()));
        let rates = samples.map(|sample| number(sample.per_cpu_second()));
        eprintln!("    {} per CPU-second", rates.join(", "));
        Ok(samples[1])
    }
}

/// Events go round `keys`, and each is for `audience` subscribers.
pub struct Pump<'a> {
    pub keys: Range<usize>,
    pub audience: usize,
    /// The clients that count deliveries, if nginx does not.
    pub crowd: Option<&'a Crowd>,
}

impl Pump<'_> {
    pub async fn measure(&self, bench: &Bench, lab: &mut Lab) -> Result<Sample> {
        self.settle(lab).await?;
        Sample::median(async || Sample::take(lab, async |lab| self.run(bench, lab).await).await)
            .await
    }

    /// Lets any first checks pass, which would count as deliveries.
    async fn settle(&self, lab: &Lab) -> Result<()> {
        const TRICKLE: u64 = 200;
        let mut last = self.arrived(lab).await?;
        loop {
            sleep(QUIET).await;
            let now = self.arrived(lab).await?;
            if now - std::mem::replace(&mut last, now) < TRICKLE {
                return Ok(());
            }
        }
    }

    /// Publishes for a while, waits until all has arrived, and returns how many deliveries that was.
    /// A sender that mostly waits gets longer, because CPU time is counted in ticks of 10 ms.
    async fn run(&self, bench: &Bench, lab: &mut Lab) -> Result<usize> {
        let (span, half_window) = (bench.sample_time, bench.scaled(WINDOW) / 2);
        let (start, before) = (Instant::now(), self.arrived(lab).await?);
        let (mut due, enough_cpu) = (0_usize, lab.cpu_times()?[0] + span.as_secs_f64() / 3.0);
        loop {
            let outstanding = due.saturating_sub((self.arrived(lab).await? - before) as usize);
            let publishing = start.elapsed() < span
                || start.elapsed() < span * 4 && lab.cpu_times()?[0] < enough_cpu;
            if publishing && outstanding <= half_window {
                let events = half_window / self.audience;
                lab.publish(events, &self.keys).await?;
                due += events * self.audience;
            } else if outstanding == 0 {
                return Ok(due);
            } else {
                let in_time = start.elapsed() < span * 4 + PATIENCE;
                ensure!(in_time, "{outstanding} of {due} deliveries never arrived");
                sleep(POLL).await;
            }
        }
    }

    async fn arrived(&self, lab: &Lab) -> Result<u64> {
        match self.crowd {
            Some(crowd) => Ok(crowd.received()),
            None => lab.nginx.callbacks().await,
        }
    }
}
