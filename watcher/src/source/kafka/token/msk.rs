//! Amazon MSK's IAM tokens: a URL presigned with Signature Version 4, in base64.
//!
//! reqsign presigns only as S3 wants it, with the payload unsigned, so the signing is done here.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use hmac::{Hmac, Mac};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqsign_aws_core::Credential;
use sha2::{Digest, Sha256};

use super::{Token, aws};
use crate::config::Properties;

const LIFETIME: Duration = Duration::from_secs(900);
const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

#[derive(Clone)]
pub struct Signer {
    region: String,
}

impl Signer {
    /// The region is `aws.region`, else the one in the brokers' names, else `AWS_REGION`.
    pub fn take_from(properties: &mut Properties, brokers: &str) -> Result<Self> {
        let in_name = || {
            let (before, _) = brokers.split_once(".amazonaws.com")?;
            before.rsplit('.').next().map(str::to_owned)
        };
        let region = properties.remove("aws.region").or_else(in_name);
        let region = region.or_else(|| std::env::var("AWS_REGION").ok());
        let region = region.context("MSK IAM needs the property aws.region, or AWS_REGION")?;
        Ok(Self { region })
    }

    pub(super) async fn issue(&self) -> Result<Token> {
        let (credential, now) = (aws::credentials().await?, SystemTime::now());
        // A token lasts no longer than the role's session that signed it.
        let session_end = credential.expires_in.map(|at| at.as_system_time());
        Ok(Token {
            text: BASE64_URL_SAFE_NO_PAD.encode(self.presign(&credential, now)?),
            expires_at: session_end.unwrap_or(now + LIFETIME).min(now + LIFETIME),
        })
    }

    fn presign(&self, credential: &Credential, now: SystemTime) -> Result<String> {
        let time = humantime::format_rfc3339_seconds(now).to_string();
        let (time, region) = (time.replace(['-', ':'], ""), &self.region);
        let host = format!("kafka.{region}.amazonaws.com");
        let scope = format!("{}/{region}/kafka-cluster/aws4_request", &time[..8]);
        // In the order of their names.
        let parameters = [
            ("Action", Some("kafka-cluster:Connect".to_owned())),
            ("X-Amz-Algorithm", Some(ALGORITHM.to_owned())),
            (
                "X-Amz-Credential",
                Some(format!("{}/{scope}", credential.access_key_id)),
            ),
            ("X-Amz-Date", Some(time.clone())),
            ("X-Amz-Expires", Some(LIFETIME.as_secs().to_string())),
            ("X-Amz-Security-Token", credential.session_token.clone()),
            ("X-Amz-SignedHeaders", Some("host".to_owned())),
        ];
        let written = parameters.into_iter().filter_map(|(name, value)| {
            Some(format!("{name}={}", utf8_percent_encode(&value?, ESCAPED)))
        });
        let query = Vec::from_iter(written).join("&");

        let request = format!(
            "GET\n/\n{query}\nhost:{host}\n\nhost\n{:x}",
            Sha256::digest("")
        );
        let statement = format!(
            "{ALGORITHM}\n{time}\n{scope}\n{:x}",
            Sha256::digest(request)
        );
        let mut key = format!("AWS4{}", credential.secret_access_key).into_bytes();
        for part in scope.split('/') {
            key = hmac(&key, part)?.to_vec();
        }
        let signature = hmac(&key, &statement)?;
        Ok(format!(
            "https://{host}/?{query}&X-Amz-Signature={signature:x}&User-Agent=watcher"
        ))
    }
}

fn hmac(key: &[u8], text: &str) -> Result<sha2::digest::Output<Sha256>> {
    let mac = Hmac::<Sha256>::new_from_slice(key)?.chain_update(text);
    Ok(mac.finalize().into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The signatures are those of AWS's own signer for Python, given the same keys and time.
    #[test]
    fn it_signs_as_aws_does() {
        let brokers = "b-1.shop.abc123.c2.kafka.eu-west-1.amazonaws.com:9098,b-2.shop";
        let signer = Signer::take_from(&mut Properties::new(), brokers).unwrap();
        let now = humantime::parse_rfc3339("2026-01-02T03:04:05Z").unwrap();
        for (session_token, signature) in [
            (
                None,
                "49c2a7495e7faad3b43168c12016d2ea58126ceea6d7debae40321df2caf9426",
            ),
            (
                Some("a+b/c=".to_owned()),
                "411fcedfaa43c4a23beede6f0a5abd4d93a54e86da5c0234414d961d1750c7e2",
            ),
        ] {
            let credential = Credential {
                access_key_id: "AKIDEXAMPLE".into(),
                secret_access_key: "example/secret+key".into(),
                session_token,
                expires_in: None,
            };
            let url = signer.presign(&credential, now).unwrap();
            assert!(
                url.contains(&format!("&X-Amz-Signature={signature}&")),
                "{url}"
            );
        }
    }
}
