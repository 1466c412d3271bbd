//! Which broker a URL names.

use anyhow::{Context, Result, ensure};
use rdkafka::ClientConfig;
use watcher_redis::Redis;

pub(crate) enum Target {
    Kafka(ClientConfig),
    #[cfg(feature = "rabbitmq")]
    RabbitMq(crate::rabbitmq::Exchange),
    Redis(Redis),
    Channels(Redis),
}

impl Target {
    pub fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        match scheme.as_str() {
            "kafka" => Self::kafka(rest),
            #[cfg(feature = "rabbitmq")]
            "amqp" | "amqps" => crate::rabbitmq::Exchange::parse(url).map(Self::RabbitMq),
            #[cfg(not(feature = "rabbitmq"))]
            "amqp" | "amqps" => anyhow::bail!(
                "this build leaves RabbitMQ out; get it with \
                 `cargo build --workspace --features rabbitmq`"
            ),
            _ => {
                let plain = scheme.replace("+stream", "").replace("+pubsub", "");
                let url = format!("{plain}://{rest}").parse();
                let usage = "the broker must be kafka://HOST:PORT, amqp://HOST or a Redis URL";
                let redis = Redis::new(&url.context(usage)?);
                Ok(match scheme.contains("+pubsub") {
                    true => Self::Channels(redis),
                    false => Self::Redis(redis),
                })
            }
        }
    }

    fn kafka(rest: &str) -> Result<Self> {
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
