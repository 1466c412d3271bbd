//! Connecting to one server, whatever its role.

use std::time::Duration;

use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo,
    RedisConnectionInfo, RedisResult, aio::MultiplexedConnection, io::tcp::TcpSettings,
};

use crate::url::{Address, Login};

/// How long a server may take to accept a connection and a login.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Everything needed to connect to one server.
#[derive(Clone)]
pub(crate) struct Server {
    pub address: Address,
    pub tls: bool,
    pub login: Login,
    pub db: u16,
}

impl Server {
    /// The connection has no time-out of its own: callers set theirs.
    pub async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(None);
        Client::open(self.info()?)?
            .get_multiplexed_async_connection_with_config(&config)
            .await
    }

    pub fn info(&self) -> RedisResult<ConnectionInfo> {
        let Address { host, port } = self.address.clone();
        let address = if self.tls {
            ConnectionAddr::TcpTls {
                host,
                port,
                insecure: false,
                tls_params: None,
            }
        } else {
            ConnectionAddr::Tcp(host, port)
        };
        let mut settings = RedisConnectionInfo::default().set_db(self.db.into());
        if let Some(username) = &self.login.username {
            // The library logs in only when given a password, which a `nopass` user lacks.
            settings = settings.set_username(username).set_password("");
        }
        if let Some(password) = &self.login.password {
            settings = settings.set_password(password);
        }
        let info = address.into_connection_info()?;
        Ok(info.set_redis_settings(settings).set_tcp_settings(tcp()))
    }
}

/// Calls share a connection, so Nagle's algorithm would hold one back until another is answered.
pub(crate) fn tcp() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}
