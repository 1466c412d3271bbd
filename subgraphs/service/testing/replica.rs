//! Runs an example subgraph's binary in a test. Each example includes this file.

use std::{fs, process::Command};

use serde_json::{Value, json};
use watcher_subgraph::Redis;
use watcher_testkit::{PATIENCE, Process, eventually, free_port};

const BINARY: &str = env!(concat!("CARGO_BIN_EXE_", env!("CARGO_PKG_NAME")));

pub struct Replica {
    _process: Process,
    origin: String,
    http: reqwest::Client,
}

impl Replica {
    pub async fn start(configure: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let address = format!("127.0.0.1:{}", free_port().unwrap());
        let process = Process::spawn(configure(Command::new(BINARY).args(["--listen", &address])));
        let replica = Self {
            _process: process.unwrap(),
            origin: format!("http://{address}"),
            http: reqwest::Client::builder().no_proxy().build().unwrap(),
        };
        eventually("/health", async || {
            let health = replica.http.get(format!("{}/health", replica.origin));
            health.send().await.is_ok_and(|reply| reply.status() == 200)
        })
        .await;
        replica
    }

    pub async fn respond(&self, query: &str) -> Value {
        let request = self.http.post(format!("{}/graphql", self.origin));
        let response = request.json(&json!({ "query": query })).send().await;
        response.unwrap().json().await.unwrap()
    }

    /// The value of the operation's only root field.
    pub async fn ask(&self, query: &str) -> Value {
        let response = self.respond(query).await;
        assert_eq!(response.get("errors"), None, "{query}");
        let mut fields = response["data"].as_object().unwrap().values();
        fields.next().unwrap().clone()
    }
}

pub fn redis(url: &str) -> Redis {
    Redis::new(&url.parse().unwrap()).dedicated(PATIENCE)
}

/// The events of a Redis stream, once there are at least `count`.
pub async fn published(url: &str, topic: &str, count: usize) -> Vec<Value> {
    let mut entries: Vec<(String, Vec<String>)> = Vec::new();
    let (mut redis, mut range) = (redis(url), redis::cmd("XRANGE"));
    range.arg(&[topic, "-", "+"]);
    eventually(topic, async || {
        entries = range.query_async(&mut redis).await.unwrap();
        entries.len() >= count
    })
    .await;
    let events = entries.iter().map(|(_, fields)| fields.last().unwrap());
    events.map(|json| json.parse().unwrap()).collect()
}

#[test]
fn the_committed_schema_is_current() {
    let printed = Command::new(BINARY).arg("--print-schema").output().unwrap();
    let committed = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/schema.graphql"));
    assert_eq!(
        committed.unwrap().replace("\r\n", "\n"),
        String::from_utf8(printed.stdout).unwrap(),
        "write the output of --print-schema to schema.graphql"
    );
}
