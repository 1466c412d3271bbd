//! Finds subscriptions for the operator's commands.

use std::{
    collections::BTreeMap,
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use url::Url;
use watcher_proto::{Record, SubscriptionKey};

use super::scope::Scope;
use crate::{
    schema::Schema,
    store::{Registration, Store},
};

const RECORDS_PER_READ: usize = 512;
/// The last millisecond of the year 9999, past which there is no timestamp.
const END_OF_TIME: u64 = 253_402_300_799_999;

/// All that are given must hold.
#[derive(Args, Debug, Default)]
pub struct Criteria {
    /// Only this subscription
    key: Option<SubscriptionKey>,
    /// Only those that this topic feeds
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    /// Only those that an argument or a forced match ties to this value, such as userId=42.
    /// Repeatable
    #[arg(long = "match", value_name = "[PATH=]VALUE")]
    matches: Vec<String>,
    /// Only those of this router pod: its callback origin, or only the host
    #[arg(long, value_name = "ORIGIN")]
    pod: Option<String>,
}

/// A subscription as an operator may see it: without its verifier, its URL and its variables.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    key: String,
    subgraph: String,
    pod: String,
    created_at: String,
    expires_at: Option<String>,
    operation_name: Option<String>,
    topics: Vec<String>,
    #[serde(rename = "match")]
    matches: BTreeMap<String, Vec<String>>,
    #[serde(skip)]
    pub query: String,
    #[serde(skip)]
    pub store: Store,
    #[serde(skip)]
    pub registration: Registration,
}

/// Oldest first.
pub async fn find(criteria: &Criteria, scope: &Scope) -> Result<Vec<Listed>> {
    let mut found = Vec::new();
    for store in scope.stores().await? {
        let sdl = store.sdl().await?.unwrap_or_default();
        let schema = Schema::parse(&sdl, Path::new(store.keys().subgraph()))?;
        let registrations = store.registrations().await?.into_iter();
        let wanted = registrations.filter(|it| criteria.key.is_none_or(|key| key == it.key));
        for chunk in wanted.collect::<Vec<_>>().chunks(RECORDS_PER_READ) {
            let records = store.records(chunk).await?.into_iter().flatten();
            let all = records
                .filter_map(|stored| Some(Listed::new(stored.record.ok()?, &schema, &store)));
            found.extend(all.filter(|listed| criteria.admit(listed)));
        }
    }
    found.sort_by(|a, b| a.created_at.cmp(&b.created_at));
    Ok(found)
}

impl Criteria {
    pub fn key(key: SubscriptionKey) -> Self {
        Self {
            key: Some(key),
            ..Self::default()
        }
    }

    pub fn is_everything(&self) -> bool {
        self.key.is_none() && self.topic.is_none() && self.matches.is_empty() && self.pod.is_none()
    }

    fn admit(&self, listed: &Listed) -> bool {
        let has_match = |wanted: &String| {
            let mut pairs = listed
                .matches
                .iter()
                .flat_map(|(path, all)| all.iter().map(move |it| (path, it)));
            pairs.any(|(path, value)| wanted == value || *wanted == format!("{path}={value}"))
        };
        let is_pod = |wanted: &String| {
            let wanted = wanted.trim().trim_end_matches('/').to_lowercase();
            let address = listed.pod.split_once("://").unwrap_or_default().1;
            let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
            [&listed.pod[..], address, host].contains(&&wanted[..])
        };
        self.topic
            .as_ref()
            .is_none_or(|topic| listed.topics.contains(topic))
            && self.matches.iter().all(has_match)
            && self.pod.as_ref().is_none_or(is_pod)
    }
}

impl Listed {
    pub const HEADING: [&str; 6] = ["KEY", "SUBGRAPH", "POD", "SINCE", "TOPICS", "MATCH"];

    fn new(record: Record, schema: &Schema, store: &Store) -> Self {
        let (name, forced) = (
            record.operation_name.as_deref(),
            record.forced_match.as_deref(),
        );
        let filter = schema
            .prepare(&record.query, name, &record.variables, forced)
            .map(|it| it.filter)
            .ok();
        let topics = filter.iter().flat_map(|filter| filter.topics());
        let url = Url::parse(&record.callback.callback_url);
        let time = |unix_ms: u64| {
            let time = UNIX_EPOCH + Duration::from_millis(unix_ms.min(END_OF_TIME));
            humantime::format_rfc3339_seconds(time).to_string()
        };
        let key = record.key();
        Self {
            key: key.to_string(),
            subgraph: store.keys().subgraph().to_owned(),
            pod: url
                .map(|url| url.origin().ascii_serialization())
                .unwrap_or_default(),
            created_at: time(record.created_at),
            expires_at: record.expires_at.map(time),
            topics: topics.map(|topic| topic.name.to_string()).collect(),
            matches: filter.map(|filter| filter.matches()).unwrap_or_default(),
            operation_name: record.operation_name,
            query: record.query,
            store: store.clone(),
            registration: Registration {
                key,
                nonce: record.nonce,
            },
        }
    }

    pub fn row(&self) -> [String; 6] {
        let matches = self
            .matches
            .iter()
            .map(|(path, values)| format!("{path}={}", values.join(",")));
        let matches = matches.collect::<Vec<_>>().join(" ");
        [
            &self.key,
            &self.subgraph,
            &self.pod,
            &self.created_at,
            &self.topics.join(","),
            &matches,
        ]
        .map(String::clone)
    }
}
