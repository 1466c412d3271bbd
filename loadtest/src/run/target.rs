//! The stack that `loadtest run` drives: a private one, or the user's.

use anyhow::{Context, Result, ensure};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use tokio::process::Command;
use watcher_testkit::{KafkaServer, RedisServer};

use crate::{
    stack::{Binaries, Stack, TICKS, Topic, Wiring},
    traffic::{Sink, Workload},
};

const NOTIFICATION_QUERY: &str = "subscription($key: ID!, $after: String) { \
    event: notificationReceived(userId: $key, after: $after) { number: message cursor } }";
const NOTIFICATION_EVENT: &str = concat!(
    r#"{"id":"$key-$number","userId":"$key","type":"SYSTEM_ALERT","message":"$number","#,
    r#""read":false,"createdAt":"2025-01-01T12:00:00.000Z"}"#
);

#[derive(clap::Args)]
#[command(next_help_heading = "Your own stack")]
pub struct OwnStack {
    /// A router's GraphQL endpoint; clients spread over several (repeats)
    #[arg(long, value_name = "URL", requires = "broker")]
    url: Vec<reqwest::Url>,
    /// The broker that its watcher reads: kafka://HOST:PORT, or a Redis URL for streams
    #[arg(long, value_name = "URL", requires = "url")]
    broker: Option<String>,
    /// A header for every subscription, as "Name: value" (repeats)
    #[arg(long, value_name = "HEADER", value_parser = header, requires = "url")]
    header: Vec<(HeaderName, HeaderValue)>,
    /// A shell command that kills one of its router pods, for the pod-death scenario
    #[arg(long, value_name = "COMMAND", requires = "url")]
    kill_with: Option<String>,
    /// The topic to publish on
    #[arg(long, value_name = "NAME", default_value = "notifications.system")]
    #[arg(requires = "url")]
    topic: String,
    /// The subscription. It takes $key and $after, and has the aliases `event` and `number` (a
    /// string), and `cursor` to resume by
    #[arg(long, value_name = "TEXT", default_value = NOTIFICATION_QUERY, requires = "url")]
    query: String,
    /// The event, in which $key and $number are replaced
    #[arg(long, value_name = "JSON", default_value = NOTIFICATION_EVENT, requires = "url")]
    event: String,
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':').context("write it as Name: value")?;
    Ok((name.trim().parse()?, value.trim().parse()?))
}

pub struct Target {
    pub urls: Vec<String>,
    pub headers: HeaderMap,
    pub workload: Workload,
    pub sink: Sink,
    pods: Pods,
}

enum Pods {
    Private {
        stack: Box<Stack>,
        _servers: Box<(RedisServer, Option<KafkaServer>)>,
    },
    Foreign {
        kill_with: Option<String>,
    },
}

impl Target {
    /// The user's stack, if the command line names one.
    pub async fn own(own: OwnStack) -> Result<Option<Self>> {
        let Some(broker) = own.broker else {
            return Ok(None);
        };
        let workload = Workload {
            topic: own.topic,
            query: own.query,
            event: own.event,
            key_prefix: String::new(),
        };
        let numbered = workload.event.contains("$number");
        ensure!(numbered, "--event must contain $number");
        serde_json::from_str::<serde_json::Value>(&workload.event(0, 0))
            .context("--event is not JSON")?;
        Ok(Some(Self {
            urls: own.url.into_iter().map(String::from).collect(),
            headers: own.header.into_iter().collect(),
            workload,
            sink: Sink::broker(&broker).await?,
            pods: Pods::Foreign {
                kill_with: own.kill_with,
            },
        }))
    }

    /// Starts Redis, a subgraph, two watchers and two routers.
    pub async fn private(binaries: &Binaries, with_kafka: bool) -> Result<Self> {
        let redis = RedisServer::start().await?;
        let (mut wiring, mut kafka) = (Wiring::ticks(redis.url()), None);
        if with_kafka {
            let address = kafka.insert(KafkaServer::start().await?).address();
            wiring = wiring.fed_by(&Topic::create(&address, TICKS, super::LANES).await?);
        }
        let sink = Sink::broker(wiring.source.as_ref().unwrap_or(&wiring.redis_url)).await?;
        let mut stack = Box::new(Stack::new(binaries, wiring)?);
        stack.add_subgraph().await?;
        for _ in 0..2 {
            stack.add_watcher(&[]).await?;
            stack.add_router(&[]).await?;
        }
        Ok(Self {
            urls: stack.urls(),
            headers: HeaderMap::new(),
            workload: Workload::ticks(TICKS),
            sink,
            pods: Pods::Private {
                stack,
                _servers: Box::new((redis, kafka)),
            },
        })
    }

    pub fn can_kill_pod(&self) -> bool {
        !matches!(self.pods, Pods::Foreign { kill_with: None })
    }

    pub async fn kill_pod(&mut self) -> Result<()> {
        match &mut self.pods {
            Pods::Private { stack, .. } => stack.routers[0].process.kill(),
            Pods::Foreign { kill_with } => {
                let command = kill_with.as_ref().context("give --kill-with")?;
                let status = Command::new("sh").args(["-c", command]).status().await?;
                ensure!(status.success(), "--kill-with ended with {status}");
            }
        }
        Ok(())
    }
}
