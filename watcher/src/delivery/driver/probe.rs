//! Tries a callback URL the way that delivery would.

use std::time::Duration;

use anyhow::{Context, Result};
use url::Url;
use watcher_proto::callback::{CallbackDetails, Message, PROTOCOL};

use super::connection::{Connection, Post};
use crate::delivery::engine::Origin;

/// The status with which the router answers a check for a subscription that it cannot know.
pub async fn probe(url: &Url, limit: Duration) -> Result<u16> {
    let check = Message::check(&CallbackDetails {
        subscription_id: "watcher-doctor".to_owned(),
        callback_url: url.to_string(),
        verifier: "none".to_owned(),
        heartbeat_interval_ms: 0,
    });
    let post = Post {
        path: &format!("{}/{}", url.path().trim_end_matches('/'), check.id),
        protocol: PROTOCOL,
        headers: &[],
        body: &serde_json::to_vec(&check)?,
    };
    let origin = Origin::of(url);
    let send = async { Connection::open(&origin).await?.send(&origin, post).await };
    let (answer, _) = tokio::time::timeout(limit, send)
        .await
        .context("no answer")??;
    answer.status(0).map_err(anyhow::Error::msg)
}
