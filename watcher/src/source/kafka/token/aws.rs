//! AWS credentials, from wherever the AWS tools would find them.

use anyhow::{Context as _, Result};
use bytes::Bytes;
use reqsign_aws_core::{Credential, DefaultCredentialProvider};
use reqsign_core::{Context, Error, FileRead, HttpSend, OsEnv, ProvideCredential};

/// Tries the environment, the profile, a web identity, the container's role and the instance's.
pub async fn credentials() -> Result<Credential> {
    let context = Context::new()
        .with_env(OsEnv)
        .with_file_read(Files)
        .with_http_send(Http(reqwest::Client::builder().build()?));
    let provider = DefaultCredentialProvider::new();
    let found = provider.provide_credential(&context).await?;
    found.context("found no AWS credentials in the environment, a profile or a role")
}

#[derive(Debug)]
struct Files;

impl FileRead for Files {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        let read = tokio::fs::read(path).await;
        read.map_err(|error| Error::unexpected(format!("cannot read {path}: {error}")))
    }
}

#[derive(Debug)]
struct Http(reqwest::Client);

impl HttpSend for Http {
    async fn http_send(
        &self,
        request: http::Request<Bytes>,
    ) -> reqsign_core::Result<http::Response<Bytes>> {
        let exchange = async {
            let response = self.0.execute(request.try_into()?).await?;
            let (status, headers) = (response.status(), response.headers().clone());
            let mut answer = http::Response::new(response.bytes().await?);
            (*answer.status_mut(), *answer.headers_mut()) = (status, headers);
            Ok(answer)
        };
        // A web identity token travels in the URL.
        let failure = |error: reqwest::Error| Error::unexpected(error.without_url().to_string());
        exchange.await.map_err(failure)
    }
}
