//! `watcher subscriptions list`, `show` and `revoke`.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Subcommand;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use watcher_proto::SubscriptionKey;

use super::{
    listing::{Criteria, Listed, find},
    output::{print_json, print_line, print_table},
    scope::Scope,
};

/// Long enough for a takeover.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(250);

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Print the live subscriptions
    List {
        #[command(flatten)]
        criteria: Criteria,
        #[command(flatten)]
        scope: Scope,
    },
    /// Ask a subscription's watcher for its position, last heartbeat and last error
    Show {
        /// As `subscriptions list` shows it
        key: SubscriptionKey,
        #[command(flatten)]
        scope: Scope,
    },
    /// End subscriptions with SUBSCRIPTION_REVOKED, on every router pod
    ///
    /// For one user's: --match userId=42. Whether they may subscribe again is up to the subgraph.
    Revoke {
        #[command(flatten)]
        criteria: Criteria,
        #[command(flatten)]
        scope: Scope,
    },
}

impl Command {
    pub async fn execute(&self) -> Result<()> {
        match self {
            Self::List { criteria, scope } => list(criteria, scope).await,
            Self::Show { key, scope } => show(*key, scope).await,
            Self::Revoke { criteria, scope } => revoke(criteria, scope).await,
        }
    }
}

async fn list(criteria: &Criteria, scope: &Scope) -> Result<()> {
    let found = find(criteria, scope).await?;
    match (scope.json, found.is_empty()) {
        (true, _) => print_json(&found),
        (false, true) => print_line("No subscriptions."),
        (false, false) => print_table(
            Some(Listed::HEADING),
            found.iter().map(Listed::row).collect(),
        ),
    }
}

async fn show(key: SubscriptionKey, scope: &Scope) -> Result<()> {
    let found = find(&Criteria::key(key), scope).await?.pop();
    let listed =
        found.with_context(|| format!("there is no subscription {key}; it may have ended"))?;
    let deadline = Instant::now() + PATIENCE;
    let report = loop {
        listed.store.ask_for_report(&listed.registration).await?;
        sleep(POLL * 2).await;
        match listed.store.report(&listed.registration).await? {
            Some(report) => break serde_json::from_str(&report)?,
            None if Instant::now() >= deadline => {
                break json!({ "state": "no watcher answers for it" });
            }
            None => {}
        }
    };
    let parts = [json!(listed), json!({ "query": listed.query }), report];
    let fields: serde_json::Map<_, _> = parts
        .iter()
        .filter_map(Value::as_object)
        .flatten()
        .map(|(k, v)| (k.clone(), v.clone()))
        .collect();
    if scope.json {
        return print_json(&fields);
    }
    let row = |(name, value)| match value {
        Value::Null => [name, "-".to_owned()],
        Value::String(text) => [name, text.split_whitespace().collect::<Vec<_>>().join(" ")],
        other => [name, other.to_string()],
    };
    print_table(None, fields.into_iter().map(row).collect())
}

async fn revoke(criteria: &Criteria, scope: &Scope) -> Result<()> {
    ensure!(
        !criteria.is_everything(),
        "say which: with a KEY, --match, --topic or --pod"
    );
    let found = find(criteria, scope).await?;
    // Asking again catches a subscription that was on its way between two watchers.
    let (mut live, deadline): (Vec<_>, _) = (found.iter().collect(), Instant::now() + PATIENCE);
    while !live.is_empty() && Instant::now() < deadline {
        for listed in std::mem::take(&mut live) {
            live.extend(
                listed
                    .store
                    .revoke(&listed.registration)
                    .await?
                    .then_some(listed),
            );
        }
        sleep(POLL).await;
    }
    let (all, pending) = (found.len(), live.len());
    match scope.json {
        true => print_json(&json!({ "revoked": found, "pending": pending }))?,
        false => print_line(&format!(
            "Revoked {all} subscription{}.",
            if all == 1 { "" } else { "s" }
        ))?,
    }
    if pending > 0 {
        bail!("{pending} of them get no more events, but their routers have yet to be told");
    }
    Ok(())
}
