//! Which client headers reach subgraphs, and which of those tell two callers apart.

use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use http::{HeaderMap, HeaderName, HeaderValue};

/// Credentials, which subgraphs verify, and tracing: nothing that is taken on a proxy's word.
pub const USUAL: &str = "authorization,cookie,x-request-id,traceparent,tracestate";

/// These describe one hop or one body, so the router writes its own.
const NEVER_FORWARDED: &[&str] = &[
    "accept",
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// These name a request, not a caller. They never repeat, so they would end all sharing.
const TRACING: &[&str] = &["x-request-id", "traceparent", "tracestate"];

/// The forwarded headers that must be equal for two operations to share a request.
#[derive(Clone)]
pub enum SharingKey {
    /// All but those for tracing.
    All,
    Only(Vec<HeaderName>),
}

impl SharingKey {
    /// A header that is not forwarded is never compared, so it would keep nobody apart.
    pub(crate) fn check(&self, forwarded: &[HeaderName]) -> Result<()> {
        if let Self::Only(names) = self
            && let Some(name) = names.iter().find(|name| !forwarded.contains(name))
        {
            bail!("--dedup-headers names {name}, which is not a --forward-header");
        }
        Ok(())
    }

    pub(crate) fn includes(&self, name: &HeaderName) -> bool {
        match self {
            Self::All => !TRACING.contains(&name.as_str()),
            Self::Only(names) => names.contains(name),
        }
    }
}

impl FromStr for SharingKey {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.trim().to_ascii_lowercase().as_str() {
            "all" => Self::All,
            "none" => Self::Only(Vec::new()),
            list => Self::Only(list.split(',').map(forwardable).collect::<Result<_>>()?),
        })
    }
}

pub fn forwardable(text: &str) -> Result<HeaderName> {
    let name: HeaderName = text.trim().parse()?;
    ensure!(
        !NEVER_FORWARDED.contains(&name.as_str()),
        "{name} cannot be forwarded"
    );
    Ok(name)
}

/// Copies the named headers, in the order of `names`.
pub fn select(names: &[HeaderName], headers: &HeaderMap) -> HeaderMap {
    let mut selected = HeaderMap::new();
    for name in names {
        // A clone would keep the connection's whole read buffer alive.
        let values = headers.get_all(name).iter().map(HeaderValue::as_bytes);
        for value in values.flat_map(HeaderValue::from_bytes) {
            selected.append(name, value);
        }
    }
    selected
}
