//! Which origins may be called back. A callback URL comes from a request, so without a list
//! anyone who reaches a subgraph could aim POSTs at the inside of the network.

use std::{net::IpAddr, str::FromStr};

use ipnet::IpNet;
use url::{Host, Url};
use wildmatch::WildMatch;

/// The origins that may be called back. An empty list allows loopback only.
#[derive(Clone, Debug, Default)]
pub struct AllowList(Vec<OriginPattern>);

/// Why a callback URL may not be used.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallbackRefused {
    #[error("the callback URL is not an http or https URL without credentials")]
    Malformed,
    #[error("the callback origin {0} is not on the allow-list (see --allow-callback)")]
    NotAllowed(String),
}

impl AllowList {
    /// A list of these patterns, or of loopback if there are none.
    pub fn new(patterns: impl IntoIterator<Item = OriginPattern>) -> Self {
        Self(patterns.into_iter().collect())
    }

    /// Parses a callback URL, if it is allowed.
    pub fn check(&self, callback_url: &str) -> Result<Url, CallbackRefused> {
        let url = Url::parse(callback_url).map_err(|_| CallbackRefused::Malformed)?;
        let has_credentials = !url.username().is_empty() || url.password().is_some();
        if !matches!(url.scheme(), "http" | "https") || has_credentials {
            return Err(CallbackRefused::Malformed);
        }
        let allowed = if self.0.is_empty() {
            url.domain() == Some("localhost") || address(&url).is_some_and(|ip| ip.is_loopback())
        } else {
            self.0.iter().any(|pattern| pattern.matches(&url))
        };
        if allowed {
            Ok(url)
        } else {
            let origin = url.origin().ascii_serialization();
            Err(CallbackRefused::NotAllowed(origin))
        }
    }
}

fn address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Domain(_) => None,
        Host::Ipv4(ip) => Some(ip.into()),
        Host::Ipv6(ip) => Some(ip.into()),
    }
}

/// `[SCHEME://]HOST[:PORT]`, where HOST is a name, an address or a CIDR block.
///
/// `*` stands for any port, or for any text within one label of the host. A leading `*.` stands
/// for one or more labels. With a scheme and no port, the scheme's own port is meant.
#[derive(Clone, Debug)]
pub struct OriginPattern {
    scheme: Option<String>,
    host: HostPattern,
    port: Option<u16>,
}

#[derive(Clone, Debug)]
enum HostPattern {
    Any,
    Block(IpNet),
    /// `numeric` keeps `10.0.*.*` from matching the name `10.0.example.com`.
    Labels {
        labels: Vec<WildMatch>,
        any_depth: bool,
        numeric: bool,
    },
}

/// Text that is not an [`OriginPattern`].
#[derive(Debug, thiserror::Error)]
#[error("{0}; write an origin such as http://*.routers.svc:4001 or 10.0.0.0/8")]
pub struct InvalidPattern(&'static str);

impl OriginPattern {
    fn matches(&self, url: &Url) -> bool {
        let port = url.port_or_known_default();
        self.scheme.as_ref().is_none_or(|s| s == url.scheme())
            && (self.port.is_none() || self.port == port)
            && self.host.matches(url)
    }
}

impl HostPattern {
    fn matches(&self, url: &Url) -> bool {
        match self {
            Self::Any => true,
            Self::Block(block) => address(url).is_some_and(|ip| block.contains(&ip)),
            Self::Labels {
                labels,
                any_depth,
                numeric,
            } => {
                let host = url.host_str().unwrap_or_default().trim_end_matches('.');
                let depth = host.split('.').count();
                let mut pairs = labels.iter().rev().zip(host.rsplit('.'));
                *numeric == address(url).is_some()
                    && (depth == labels.len() || *any_depth && depth > labels.len())
                    && pairs.all(|(pattern, label)| pattern.matches(label))
            }
        }
    }
}

impl FromStr for OriginPattern {
    type Err = InvalidPattern;

    fn from_str(text: &str) -> Result<Self, InvalidPattern> {
        let text = text.trim().trim_end_matches('/').to_ascii_lowercase();
        let (scheme, default_port, rest) = match text.split_once("://") {
            Some(("http", rest)) => (Some("http"), Some(80), rest),
            Some(("https", rest)) => (Some("https"), Some(443), rest),
            Some(_) => return Err(InvalidPattern("the scheme must be http or https")),
            None => (None, None, text.as_str()),
        };
        let (host, port) = match rest.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => match port {
                "*" => (host, None),
                _ => match port.parse() {
                    Ok(port) => (host, Some(port)),
                    Err(_) => return Err(InvalidPattern("it must end in a port, with no path")),
                },
            },
            _ => (rest, default_port),
        };
        Ok(Self {
            scheme: scheme.map(str::to_owned),
            host: host.parse()?,
            port,
        })
    }
}

impl FromStr for HostPattern {
    type Err = InvalidPattern;

    fn from_str(host: &str) -> Result<Self, InvalidPattern> {
        let host = host.trim_matches(['[', ']']).trim_end_matches('.');
        if host == "*" {
            return Ok(Self::Any);
        }
        let block = host.parse::<IpAddr>().map(IpNet::from);
        if let Ok(block) = block.or_else(|_| host.parse()) {
            return Ok(Self::Block(block));
        }
        let plain = |c: char| c.is_ascii_alphanumeric() || "*._-".contains(c);
        if host.is_empty() || !host.chars().all(plain) {
            return Err(InvalidPattern("it must name a host, with no path"));
        }
        let numeric = host.chars().all(|c| c.is_ascii_digit() || "*.".contains(c));
        if numeric && host.split('.').count() != 4 {
            return Err(InvalidPattern("an address has four parts"));
        }
        Ok(Self::Labels {
            labels: host.split('.').map(WildMatch::new).collect(),
            any_depth: host.starts_with("*."),
            numeric,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_is_loopback_only() {
        let list = AllowList::default();
        for url in ["http://localhost:1/a", "http://127.0.0.2/", "https://[::1]"] {
            assert!(list.check(url).is_ok(), "{url}");
        }
        for url in [
            "http://localhost.example/",
            "http://localhost@router.example/",
            "http://user:secret@localhost/",
            "ftp://localhost/",
            "localhost",
        ] {
            assert!(list.check(url).is_err(), "{url}");
        }
    }

    #[test]
    fn patterns_match_whole_origins() {
        for (pattern, url, allowed) in [
            (" HTTP://Router:4001/ ", "http://router:4001/cb/1", true),
            ("http://router:4001", "http://router:4002/", false),
            ("http://router:4001", "https://router:4001/", false),
            ("http://router:4001", "http://localhost:4001/", false),
            ("http://router", "http://router:81/", false),
            ("router", "https://router:81/", true),
            ("http://*.svc:*", "http://a.b.svc:9/", true),
            ("http://*.svc:*", "http://svc:9/", false),
            ("http://*.svc:*", "http://a.svc.example:9/", false),
            ("router-*", "http://router-0/", true),
            ("router-*", "http://router-0.example/", false),
            ("192.0.*.*", "http://192.0.2.1/", true),
            ("192.0.*.*", "http://192.0.a.example/", false),
            ("http://192.0.2.0/24:4001", "http://192.0.2.9:4001/", true),
            ("192.0.2.0/24", "http://198.51.100.1/", false),
            ("[2001:db8::/32]:80", "http://[2001:db8::1]/", true),
            ("*", "http://router.example/", true),
        ] {
            let list = AllowList::new([pattern.parse().unwrap()]);
            assert_eq!(list.check(url).is_ok(), allowed, "{pattern} on {url}");
        }
    }

    #[test]
    fn a_pattern_that_could_never_match_is_refused() {
        for pattern in ["", "ftp://a", "http://a/cb", "http://a:1/cb", "10.*"] {
            assert!(pattern.parse::<OriginPattern>().is_err(), "{pattern}");
        }
    }
}
