//! OAuth's client credentials grant.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use reqwest::{Client, redirect::Policy};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::Token;
use crate::config::Properties;

const MAX_ANSWER_BYTES: usize = 256 * 1024;
/// For a token that does not say how long it lasts, and the most that any is trusted for.
const DEFAULT_LIFETIME: u64 = 300;
const MAX_LIFETIME: u64 = 86_400;

#[derive(Clone)]
pub struct Provider {
    endpoint: Url,
    client_id: String,
    client_secret: String,
    scope: Option<String>,
}

impl Provider {
    pub fn take_from(properties: &mut Properties) -> Result<Self> {
        let mut take = |name: &str| {
            let name = format!("sasl.oauthbearer.{name}");
            let value = properties.remove(&name);
            value.with_context(|| format!("OIDC needs the property {name}"))
        };
        let endpoint = take("token.endpoint.url")?.parse();
        Ok(Self {
            endpoint: endpoint.context("sasl.oauthbearer.token.endpoint.url is not a URL")?,
            client_id: take("client.id")?,
            client_secret: take("client.secret")?,
            scope: take("scope").ok(),
        })
    }

    pub(super) async fn issue(&self) -> Result<Token> {
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .extend_pairs(self.scope.iter().map(|scope| ("scope", scope)))
            .finish();
        let client = Client::builder().redirect(Policy::none()).build()?;
        let request = client
            .post(self.endpoint.clone())
            .basic_auth(&self.client_id, Some(&self.client_secret))
            .header("content-type", "application/x-www-form-urlencoded")
            .header("accept", "application/json");
        let response = request.body(form).send().await;
        let mut response = response.map_err(reqwest::Error::without_url)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            body.extend(chunk);
            ensure!(body.len() <= MAX_ANSWER_BYTES, "the answer is too large");
        }

        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let Some(text) = answer["access_token"].as_str() else {
            // Not its description, which some providers fill with what they were sent.
            let code = answer["error"].as_str().unwrap_or("no access_token");
            bail!(
                "the token endpoint answered {}: {code:.40}",
                response.status()
            );
        };
        let now = SystemTime::now();
        let lifetime = seconds(&answer["expires_in"]).or_else(|| lifetime_of(text, now));
        let lifetime = lifetime.unwrap_or(DEFAULT_LIFETIME).min(MAX_LIFETIME);
        Ok(Token {
            text: text.to_owned(),
            expires_at: now + Duration::from_secs(lifetime),
        })
    }
}

/// Some providers write numbers as text.
fn seconds(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

fn lifetime_of(jwt: &str, now: SystemTime) -> Option<u64> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?;
    let expiry = seconds(&serde_json::from_slice::<Value>(&claims).ok()?["exp"])?;
    expiry.checked_sub(now.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs())
}
