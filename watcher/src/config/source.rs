//! `--source [NAME=]URL`.

use std::{fmt, str::FromStr};

use watcher_redis::RedisUrl;

use super::split_name;

/// The source of a `@watch` that names none.
pub(super) const DEFAULT_SOURCE: &str = "default";

/// A broker, under the name that `@watch(source:)` uses.
#[derive(Clone, Debug)]
pub struct NamedSource {
    pub name: String,
    pub url: SourceUrl,
}

#[derive(Clone, Debug)]
pub enum SourceUrl {
    Kafka(KafkaUrl),
    RedisStreams(RedisUrl),
}

/// `kafka://HOST:PORT[,HOST:PORT][?librdkafka.property=value&…]`. It prints without properties,
/// which may be secrets.
#[derive(Clone)]
pub struct KafkaUrl {
    pub brokers: String,
    pub properties: Vec<(String, String)>,
}

impl fmt::Debug for KafkaUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kafka://{}", self.brokers)
    }
}

impl FromStr for NamedSource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, url) = split_name(text);
        let name = name.unwrap_or(DEFAULT_SOURCE);
        let plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if name.is_empty() || !name.chars().all(plain) {
            return Err("a source's name is made of letters, digits, '.', '_' and '-'".into());
        }
        Ok(Self {
            name: name.to_owned(),
            url: url.parse()?,
        })
    }
}

impl FromStr for SourceUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let usage = "write kafka://HOST:PORT or redis+stream://HOST:PORT";
        let (scheme, rest) = text.split_once("://").ok_or(usage)?;
        match scheme.to_ascii_lowercase().as_str() {
            "kafka" => kafka_url(rest).map(Self::Kafka),
            scheme if scheme.starts_with("redis") && !scheme.contains("pubsub") => {
                let url = format!("{}://{rest}", scheme.replace("+stream", "")).parse();
                url.map(Self::RedisStreams).map_err(|e| format!("{e}"))
            }
            scheme => Err(format!("this watcher cannot read {scheme}://; {usage}")),
        }
    }
}

fn kafka_url(rest: &str) -> Result<KafkaUrl, String> {
    let (brokers, query) = rest.split_once('?').unwrap_or((rest, ""));
    let brokers = brokers.trim_end_matches('/');
    if brokers.is_empty() || brokers.contains(['@', '/']) {
        return Err("write kafka://HOST:PORT[,HOST:PORT][?property=value]".into());
    }
    let properties = url::form_urlencoded::parse(query.as_bytes());
    Ok(KafkaUrl {
        brokers: brokers.to_owned(),
        properties: properties.into_owned().collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_property_is_not_taken_for_a_name_and_is_not_printed() {
        let source: NamedSource = " KAFKA://a:1,b:2/?sasl.password=s%26cret".parse().unwrap();
        assert_eq!(source.name, "default");
        assert!(!format!("{source:?}").contains("cret"));
        let SourceUrl::Kafka(url) = source.url else {
            panic!("not Kafka");
        };
        assert_eq!(url.brokers, "a:1,b:2");
        assert_eq!(url.properties, [("sasl.password".into(), "s&cret".into())]);
    }

    #[test]
    fn an_unusable_source_names_the_cause() {
        let error = |text: &str| text.parse::<NamedSource>().unwrap_err();
        assert!(error("localhost:9092").contains("kafka://HOST:PORT"));
        assert!(error("nats://localhost").contains("nats://"));
        assert!(error("a b=kafka://localhost").contains("name"));
    }
}
