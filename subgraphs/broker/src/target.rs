//! Which broker a URL names.

use anyhow::{Context, Result, ensure};
use rdkafka::ClientConfig;
use watcher_redis::Redis;

pub(crate) enum Target {
    Kafka(ClientConfig),
    Redis(Redis),
}

impl Target {
    pub fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        if scheme != "kafka" {
            let url = format!("{}://{rest}", scheme.replace("+stream", "")).parse();
            let url = url.context("the broker must be kafka://HOST:PORT or a Redis URL")?;
            return Ok(Self::Redis(Redis::new(&url)));
        }
        let (servers, properties) = rest.split_once('?').unwrap_or((rest, ""));
        let servers = servers.trim_end_matches('/');
        ensure!(
            !servers.is_empty(),
            "kafka:// must be followed by HOST:PORT"
        );
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", servers);
        for (name, value) in url::form_urlencoded::parse(properties.as_bytes()) {
            config.set(name, value);
        }
        Ok(Self::Kafka(config))
    }
}
