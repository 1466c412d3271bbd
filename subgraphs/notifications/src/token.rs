//! Verifies a request's bearer JWT. No message here quotes the token or the key.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, ensure};
use axum::http::{HeaderMap, header::AUTHORIZATION};
use clap::Args;
use jsonwebtoken::{Algorithm, DecodingKey, Validation, errors::ErrorKind};
use openssl::rsa::Rsa;
use serde::Deserialize;

/// RFC 7518's minimum for HS256.
const MIN_SECRET_BYTES: usize = 32;
/// In base64.
const HS256_SIGNATURE_LEN: usize = 43;

#[derive(Args)]
pub struct TokenFlags {
    /// Require a bearer JWT, and serve only its `sub`, until its `exp`. The key is a shared secret
    /// (HS256) or an RSA public key in PEM (RS256) [default: anyone may act for any user]
    #[arg(long, env = "SUBGRAPH_JWT_KEY", hide_env_values = true)]
    #[arg(value_name = "KEY", group = "key", allow_hyphen_values = true)]
    jwt_key: Option<String>,
    /// The same, with the key in a file
    #[arg(long, env = "SUBGRAPH_JWT_KEY_FILE")]
    #[arg(value_name = "FILE", group = "key")]
    jwt_key_file: Option<PathBuf>,
    /// The `iss` that tokens must have [default: any]
    #[arg(long, env = "SUBGRAPH_JWT_ISSUER")]
    #[arg(value_name = "TEXT", requires = "key")]
    jwt_issuer: Option<String>,
    /// The `aud` that tokens must have [default: they must have none]
    #[arg(long, env = "SUBGRAPH_JWT_AUDIENCE")]
    #[arg(value_name = "TEXT", requires = "key")]
    jwt_audience: Option<String>,
}

impl TokenFlags {
    pub fn verifier(self) -> Result<Option<Verifier>> {
        let (key, algorithm) = match (self.jwt_key, self.jwt_key_file) {
            (Some(text), _) => parse_key(&text).context("--jwt-key")?,
            (None, Some(file)) => {
                let text = fs::read_to_string(&file).map_err(Into::into);
                let key = text.and_then(|text| parse_key(&text));
                key.with_context(|| format!("--jwt-key-file {}", file.display()))?
            }
            (None, None) => return Ok(None),
        };
        // It fails only if there is a provider already.
        let _ = jsonwebtoken_openssl::DEFAULT_PROVIDER.install_default();

        let mut rules = Validation::new(algorithm);
        // The watcher ends a subscription at `exp` exactly.
        rules.leeway = 0;
        rules.validate_nbf = true;
        if let Some(issuer) = self.jwt_issuer {
            rules.set_issuer(&[issuer]);
            rules.required_spec_claims.insert("iss".to_owned());
        }
        if let Some(audience) = self.jwt_audience {
            rules.set_audience(&[audience]);
            rules.required_spec_claims.insert("aud".to_owned());
        }
        Ok(Some(Verifier { key, rules }))
    }
}

/// The key decides the algorithm, so a public key can never serve as a shared secret.
fn parse_key(text: &str) -> Result<(DecodingKey, Algorithm)> {
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.contains("-----BEGIN") {
        let der = Rsa::public_key_from_pem(text.as_bytes())
            .or_else(|_| Rsa::public_key_from_pem_pkcs1(text.as_bytes()))
            .and_then(|key| key.public_key_to_der_pkcs1());
        let der = der.ok().context("the PEM is not an RSA public key")?;
        return Ok((DecodingKey::from_rsa_der(&der), Algorithm::RS256));
    }
    ensure!(!text.contains("\"kty\""), "this is a JWK; give it as PEM");
    // As a shared secret, a public key would let anybody sign.
    let is_bare_key = text.len() >= 120
        && ["MII", "MIG", "MFkw", "MHYw", "ssh-"]
            .iter()
            .any(|it| text.starts_with(it));
    ensure!(
        !is_bare_key,
        "this looks like a public key; give it as PEM, with its BEGIN and END lines"
    );
    ensure!(
        text.len() >= MIN_SECRET_BYTES,
        "a shared secret needs at least {MIN_SECRET_BYTES} bytes"
    );
    Ok((DecodingKey::from_secret(text.as_bytes()), Algorithm::HS256))
}

pub struct Verifier {
    key: DecodingKey,
    rules: Validation,
}

pub struct Token {
    pub user_id: String,
    pub expiry: SystemTime,
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
    exp: f64,
}

impl Verifier {
    pub fn verify(&self, headers: &HeaderMap) -> Result<Token, &'static str> {
        let token = bearer(headers).ok_or("send the header `Authorization: Bearer JWT`")?;
        // The provider panics when it compares an HMAC of another length.
        let signature = token.rsplit('.').next().unwrap_or_default();
        if self.rules.algorithms == [Algorithm::HS256] && signature.len() != HS256_SIGNATURE_LEN {
            return Err(cause(&ErrorKind::InvalidSignature));
        }
        let decoded = jsonwebtoken::decode(token, &self.key, &self.rules);
        let Claims { sub, exp } = decoded.map_err(|error| cause(error.kind()))?.claims;
        let expiry = Duration::try_from_secs_f64(exp).ok();
        match expiry.and_then(|since| UNIX_EPOCH.checked_add(since)) {
            Some(expiry) if !sub.is_empty() => Ok(Token {
                user_id: sub,
                expiry,
            }),
            _ => Err(MALFORMED),
        }
    }
}

const MALFORMED: &str = "the token is not a JWT with a `sub` and an `exp`";

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn cause(error: &ErrorKind) -> &'static str {
    match error {
        ErrorKind::ExpiredSignature => "the token has expired",
        ErrorKind::ImmatureSignature => "the token is not valid yet",
        ErrorKind::InvalidSignature | ErrorKind::InvalidAlgorithm => {
            "the token is not signed with this service's key"
        }
        ErrorKind::InvalidIssuer => "the token's `iss` is not --jwt-issuer",
        ErrorKind::InvalidAudience => "the token's `aud` is not --jwt-audience",
        ErrorKind::MissingRequiredClaim(claim) if claim != "exp" => {
            "the token lacks the `iss` or `aud` that this service requires"
        }
        _ => MALFORMED,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_public_key_without_its_pem_lines_is_no_secret() {
        let pem =
            String::from_utf8(Rsa::generate(2048).unwrap().public_key_to_pem().unwrap()).unwrap();
        let bare: String = pem
            .lines()
            .filter(|line| !line.starts_with("-----"))
            .collect();
        assert!(parse_key(&pem).is_ok() && parse_key(&bare).is_err());
    }
}
