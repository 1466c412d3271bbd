//! Where Redis is. Nothing here prints a password, not even for text that does not parse.

use std::{fmt, str::FromStr};

use percent_encoding::percent_decode_str;
use url::Host;

/// One of these, with `rediss` in place of `redis` for TLS:
///
/// ```text
/// redis://[USER:PASSWORD@]HOST[:PORT][/DB]
/// redis+sentinel://[USER:PASSWORD@]HOST[:PORT],.../SERVICE[/DB][?sentinel_username=..&sentinel_password=..]
/// redis+cluster://[USER:PASSWORD@]HOST[:PORT],...
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct RedisUrl {
    pub(crate) topology: Topology,
    pub(crate) tls: bool,
    pub(crate) login: Login,
    /// Never empty.
    pub(crate) addresses: Vec<Address>,
    pub(crate) db: u16,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Topology {
    Single,
    Sentinel { service: String, login: Login },
    Cluster,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Login {
    pub username: Option<String>,
    pub password: Option<String>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Address {
    pub host: String,
    pub port: u16,
}

/// Text that is not a [`RedisUrl`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a Redis URL: {0}")]
pub struct InvalidRedisUrl(&'static str);

type Parsed<T> = Result<T, InvalidRedisUrl>;

const SCHEMES: InvalidRedisUrl = InvalidRedisUrl(
    "it must start with redis://, redis+sentinel:// or redis+cluster:// (rediss for TLS)",
);

impl FromStr for RedisUrl {
    type Err = InvalidRedisUrl;

    // By hand, because a list of hosts is not a URL to the `url` crate.
    fn from_str(text: &str) -> Parsed<Self> {
        let (scheme, rest) = text.trim().split_once("://").ok_or(SCHEMES)?;
        let scheme = scheme.to_ascii_lowercase();
        let (transport, mode) = scheme.split_at(scheme.find('+').unwrap_or(scheme.len()));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (userinfo, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let mut path = path.split('/').filter(|segment| !segment.is_empty());

        let tls = match transport {
            "redis" => false,
            "rediss" => true,
            _ => return Err(SCHEMES),
        };
        let (topology, default_port) = match mode {
            "" => (Topology::Single, 6379),
            "+cluster" => (Topology::Cluster, 6379),
            "+sentinel" => (sentinel(path.next(), query)?, 26379),
            _ => return Err(SCHEMES),
        };
        let addresses = hosts.split(',').map(|host| address(host, default_port));
        let addresses = addresses.collect::<Parsed<Vec<_>>>()?;
        let db = path.next().map_or(Some(0), |db| db.parse().ok());
        let db = db.filter(|_| path.next().is_none());
        let db = db.ok_or(InvalidRedisUrl("the database must be a number"))?;

        match topology {
            Topology::Single if addresses.len() > 1 => Err(InvalidRedisUrl(
                "several hosts need redis+sentinel:// or redis+cluster://",
            )),
            Topology::Cluster if db != 0 => Err(InvalidRedisUrl("a cluster has only database 0")),
            Topology::Single | Topology::Cluster if !query.is_empty() => Err(InvalidRedisUrl(
                "only redis+sentinel:// takes options (write a ? in a password as %3F)",
            )),
            _ => Ok(Self {
                topology,
                tls,
                login: login(userinfo)?,
                addresses,
                db,
            }),
        }
    }
}

fn login(userinfo: &str) -> Parsed<Login> {
    match userinfo.split_once(':') {
        Some((username, password)) => Ok(Login {
            username: decode(username)?,
            password: decode(password)?,
        }),
        None if userinfo.is_empty() => Ok(Login::default()),
        // Some clients read a lone word as a user and others as a password.
        None => Err(InvalidRedisUrl(
            "write the login as USER:PASSWORD@ or :PASSWORD@",
        )),
    }
}

fn sentinel(service: Option<&str>, query: &str) -> Parsed<Topology> {
    let service = decode(service.unwrap_or_default())?.ok_or(InvalidRedisUrl(
        "name the service after the sentinels, as in redis+sentinel://a:26379,b:26379/mymaster",
    ))?;
    let mut login = Login::default();
    for option in query.split('&').filter(|option| !option.is_empty()) {
        match option.split_once('=') {
            Some(("sentinel_username", value)) => login.username = decode(value)?,
            Some(("sentinel_password", value)) => login.password = decode(value)?,
            _ => {
                return Err(InvalidRedisUrl(
                    "the options are sentinel_username and sentinel_password",
                ));
            }
        }
    }
    Ok(Topology::Sentinel { service, login })
}

fn address(text: &str, default_port: u16) -> Parsed<Address> {
    let text = text.trim();
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()),
        _ => (text, Some(default_port)),
    };
    let port = port.filter(|&port| port != 0).ok_or(InvalidRedisUrl(
        "a port must be a number from 1 to 65535 (write a ? in a password as %3F)",
    ))?;
    let host = match Host::parse(host) {
        Ok(Host::Ipv6(ip)) => ip.to_string(),
        Ok(host) => host.to_string(),
        Err(_) => return Err(InvalidRedisUrl("a host is missing or malformed")),
    };
    Ok(Address { host, port })
}

fn decode(text: &str) -> Parsed<Option<String>> {
    let text = percent_decode_str(text).decode_utf8();
    let text = text.map_err(|_| InvalidRedisUrl("a %-escape is not UTF-8"))?;
    Ok((!text.is_empty()).then(|| text.into_owned()))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self { host, port } => write!(f, "{host}:{port}"),
        }
    }
}

impl fmt::Display for RedisUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.tls { "rediss" } else { "redis" })?;
        f.write_str(match self.topology {
            Topology::Single => "://",
            Topology::Sentinel { .. } => "+sentinel://",
            Topology::Cluster => "+cluster://",
        })?;
        if self.login != Login::default() {
            let username = self.login.username.as_deref().unwrap_or_default();
            write!(f, "{username}:***@")?;
        }
        let addresses: Vec<_> = self.addresses.iter().map(Address::to_string).collect();
        f.write_str(&addresses.join(","))?;
        if let Topology::Sentinel { service, .. } = &self.topology {
            write!(f, "/{service}")?;
        }
        match self.db {
            0 => Ok(()),
            db => write!(f, "/{db}"),
        }
    }
}

impl fmt::Debug for RedisUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_read_and_shown_without_its_passwords() {
        for (text, shown) in [
            ("redis://cache", "redis://cache:6379"),
            (" REDIS://Cache:7000/\r\n", "redis://cache:7000"),
            ("rediss://:hunter2@[::1]/3", "rediss://:***@[::1]:6379/3"),
            ("redis://app:hunter2@a_b:1", "redis://app:***@a_b:1"),
            ("redis+cluster://a, b:2", "redis+cluster://a:6379,b:2"),
            (
                "rediss+sentinel://a,b:2/main/1?sentinel_password=hunter2@",
                "rediss+sentinel://a:26379,b:2/main/1",
            ),
        ] {
            let url: RedisUrl = text.parse().unwrap();
            assert_eq!(format!("{url} {url:?}"), format!("{shown} {shown}"));
        }
    }

    #[test]
    fn a_password_may_be_escaped_or_pasted_as_it_is() {
        for text in ["redis://:a%2Fb%40c%3A+@h", "redis://:a/b@c:+@h"] {
            let url: RedisUrl = text.parse().unwrap();
            assert_eq!(url.login.password.as_deref(), Some("a/b@c:+"));
        }
    }

    #[test]
    fn an_error_names_the_cause_and_no_password() {
        for (text, cause) in [
            ("cache:6379", "must start with"),
            ("http://:hunter2@cache", "must start with"),
            ("redis://:hunter2@", "host is missing"),
            ("redis://hunter2@cache", "USER:PASSWORD@"),
            ("redis://:hunter2?@cache", "%3F"),
            ("redis://:hunter2@cache:99999", "port"),
            ("redis://cache/one", "database"),
            ("redis://cache?password=hunter2", "options"),
            ("redis://a,b", "several hosts"),
            ("redis+cluster://a/1", "database 0"),
            ("redis+sentinel://a", "name the service"),
            ("redis+sentinel://a/m?password=hunter2", "sentinel_password"),
        ] {
            let error = text.parse::<RedisUrl>().unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
