//! The receiver that all senders share: nginx, answering 204 and counting.

use std::{cell::Cell, collections::HashMap, fs, process::Command, time::Duration};

use anyhow::{Context, Result};
use tempfile::TempDir;
use watcher_testkit::free_port;

use crate::stack::Server;

const CONFIG: &str = include_str!("nginx.conf");

pub struct Nginx {
    server: Server,
    /// Its counter includes the requests that read it.
    own_requests: Cell<u64>,
    ids: Cell<u8>,
    folder: TempDir,
}

impl Nginx {
    pub async fn start() -> Result<Self> {
        let (port, folder) = (free_port()?, TempDir::new()?);
        let config = folder.path().join("nginx.conf");
        fs::write(&config, CONFIG.replace("PORT", &port.to_string()))?;
        let mut command = Command::new("nginx");
        command.arg("-p").arg(folder.path()).arg("-c").arg(config);
        Ok(Self {
            server: Server::start(command.args(["-e", "stderr"]), port, "/status").await?,
            own_requests: Cell::new(1),
            ids: Cell::new(0),
            folder,
        })
    }

    /// A new id in the form of a UUID. It logs the first, and then every 256th.
    pub fn new_id(&self) -> String {
        let serial = self.ids.replace(self.ids.get().wrapping_add(1));
        format!("{serial:02x}{}", [6, 4, 4, 4, 12].map(hex).join("-"))
    }

    pub fn callback_url(&self, id: &str) -> String {
        self.server.url(&format!("/callback/{id}"))
    }

    /// How many callbacks it has had.
    pub async fn callbacks(&self) -> Result<u64> {
        let status = self.server.get("/status").await?;
        self.own_requests.set(self.own_requests.get() + 1);
        let totals = status.lines().nth(2).unwrap_or_default();
        let requests = totals.split_whitespace().nth(2);
        let requests: u64 = requests.context("no counter in nginx's status")?.parse()?;
        Ok(requests - self.own_requests.get())
    }

    /// Among the ids that it logs, the longest time between two callbacks after Unix time `from`,
    /// or from the last one to `to`. `None` if it logged none.
    pub fn longest_silence(&self, from: f64, to: f64) -> Result<Option<Duration>> {
        let mut latest = HashMap::new();
        let mut gaps = Vec::new();
        for Arrival { time, path, .. } in self.arrivals()? {
            if time <= to {
                let before = latest.insert(path, time).unwrap_or(from);
                gaps.extend((time > from).then_some(time - before));
            }
        }
        gaps.extend(latest.values().map(|time| to - time));
        let longest = gaps.into_iter().reduce(f64::max);
        Ok(longest.map(|seconds| Duration::from_secs_f64(seconds.max(0.0))))
    }

    /// The size of the last body that it logged.
    pub fn body_bytes(&self) -> Result<usize> {
        let last = self.arrivals()?.pop();
        Ok(last.context("nginx logged no callback")?.body_bytes)
    }

    fn arrivals(&self) -> Result<Vec<Arrival>> {
        let log = fs::read_to_string(self.folder.path().join("sample.log"))?;
        let (whole_lines, _) = log.rsplit_once('\n').unwrap_or_default();
        let parse = |line| Arrival::parse(line).with_context(|| format!("nginx logged {line:?}"));
        whole_lines.lines().map(parse).collect()
    }
}

pub fn hex(digits: usize) -> String {
    String::from_iter((0..digits).map(|_| fastrand::digit(16)))
}

/// A line of nginx's log.
struct Arrival {
    time: f64,
    path: String,
    body_bytes: usize,
}

impl Arrival {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.split(' ');
        Some(Self {
            time: fields.next()?.parse().ok()?,
            path: fields.next()?.to_owned(),
            body_bytes: fields.next()?.parse().ok()?,
        })
    }
}
