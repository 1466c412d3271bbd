//! A PostgreSQL URL, with TLS settings that mean what they do to `psql`.

use std::{fmt, str::FromStr};

use percent_encoding::percent_decode_str;
use tokio_native_tls::native_tls::{Certificate, TlsConnector};
use tokio_postgres::config::{Config, Host, SslMode};

const USAGE: &str = "write postgres://USER:PASSWORD@HOST[:PORT]/DATABASE[?PARAMETER=VALUE&…], \
                     with any '@' in a part as %40";

/// It prints without its credentials.
#[derive(Clone)]
pub struct ArchiveUrl {
    pub config: Config,
    pub tls: TlsConnector,
}

impl FromStr for ArchiveUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.trim().split_once("://").ok_or(USAGE)?;
        let (user, place) = rest.split_at(rest.find('@').map_or(0, |at| at + 1));
        let is_postgres = ["postgres", "postgresql"].contains(&&*scheme.to_ascii_lowercase());
        // After a second '@', the end of a password would be taken for the host, and printed.
        if !is_postgres || place.contains('@') {
            return Err(USAGE.into());
        }
        let (place, query) = place.split_once('?').unwrap_or((place, ""));

        // The driver knows neither of these, so they are not passed on.
        let (mut mode, mut roots, mut others) = (None, None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value.to_ascii_lowercase()),
                Some(("sslrootcert", file)) => {
                    roots = Some(percent_decode_str(file).decode_utf8_lossy());
                }
                _ => others.push(pair),
            }
        }
        let url = format!("postgres://{user}{place}?{}", others.join("&"));
        let mut config = Config::from_str(&url).map_err(|error| {
            let cause = std::error::Error::source(&error).map(ToString::to_string);
            format!("{}; {USAGE}", cause.unwrap_or_default())
        })?;
        if config.get_hosts().is_empty() {
            return Err(USAGE.into());
        }
        if config.get_application_name().is_none() {
            config.application_name("watcher");
        }
        let (mode, tls) = tls(mode.as_deref(), roots.as_deref())?;
        config.ssl_mode(mode);
        Ok(Self { config, tls })
    }
}

fn tls(mode: Option<&str>, roots: Option<&str>) -> Result<(SslMode, TlsConnector), String> {
    let default = match roots {
        Some("system") => "verify-full",
        _ => "prefer",
    };
    let (mode, checks_issuer, checks_name) = match mode.unwrap_or(default) {
        "disable" => (SslMode::Disable, false, false),
        "allow" | "prefer" => (SslMode::Prefer, roots.is_some(), false),
        "require" => (SslMode::Require, roots.is_some(), false),
        "verify-ca" => (SslMode::Require, true, false),
        "verify-full" => (SslMode::Require, true, true),
        _ => return Err("sslmode is disable, prefer, require, verify-ca or verify-full".into()),
    };
    let mut tls = TlsConnector::builder();
    tls.danger_accept_invalid_certs(!checks_issuer);
    tls.danger_accept_invalid_hostnames(!checks_name);
    postgres_native_tls::set_postgresql_alpn(&mut tls);
    if let Some(file) = roots.filter(|&file| file != "system") {
        let pem = std::fs::read(file).map_err(|error| format!("cannot read {file}: {error}"))?;
        let roots = Certificate::stack_from_pem(&pem).unwrap_or_default();
        if roots.is_empty() {
            return Err(format!("{file} holds no certificate in PEM"));
        }
        tls.disable_built_in_roots(true);
        for root in roots {
            tls.add_root_certificate(root);
        }
    }
    Ok((mode, tls.build().map_err(|error| error.to_string())?))
}

impl fmt::Debug for ArchiveUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts = self.config.get_hosts().iter().map(|host| match host {
            Host::Tcp(name) => name.clone(),
            Host::Unix(folder) => folder.display().to_string(),
        });
        let hosts = hosts.collect::<Vec<_>>().join(",");
        let port = self.config.get_ports().first().unwrap_or(&5432);
        let database = self.config.get_dbname().unwrap_or_default();
        write!(f, "postgres://{hosts}:{port}/{database}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_never_printed() {
        for text in [
            " PostgreSQL://me:s3?c/r%40t@db:6432/shop?sslmode=Require ",
            "postgres://db:6432/shop?user=me&sslmode=require&password=s3?c/r%40t",
        ] {
            let url: ArchiveUrl = text.parse().unwrap();
            assert_eq!(url.config.get_password(), Some(&b"s3?c/r@t"[..]));
            assert_eq!(url.config.get_ssl_mode(), SslMode::Require);
            assert_eq!(format!("{url:?}"), "postgres://db:6432/shop");
        }
    }

    #[test]
    fn an_unusable_url_names_the_cause() {
        for (text, cause) in [
            ("mysql://me:s3@db/shop", "postgres://"),
            ("postgres://me:p@s3@db/shop", "%40"),
            ("postgres://me:s3/shop", "port"),
            ("postgres://me:s3@db/shop?sslmode=on", "verify-full"),
            ("postgres://me:s3@db/shop?pool=1", "pool"),
            ("postgres://me:s3@db/shop?sslrootcert=no.pem", "no.pem"),
        ] {
            let error = text.parse::<ArchiveUrl>().unwrap_err();
            assert!(error.contains(cause) && !error.contains("s3"), "{error}");
        }
    }
}
