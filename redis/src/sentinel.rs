//! Asking Sentinel for the primary, and noticing when it elects another.

use std::{collections::HashMap, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use redis::{ErrorKind, RedisError, RedisResult, Value, aio::MultiplexedConnection};
use tokio::time::{sleep, timeout};

use crate::{
    server::{CONNECT_TIMEOUT, Server},
    url::Address,
};

/// After one sentinel has answered, how long the others get to name a later election.
const SECOND_OPINIONS: Duration = Duration::from_millis(200);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The sentinels that monitor one service.
pub(crate) struct Sentinels {
    pub servers: Vec<Server>,
    pub service: String,
}

/// A primary, and the election that made it one.
pub(crate) struct Primary {
    pub address: Address,
    epoch: u64,
}

impl Sentinels {
    /// The latest primary that any reachable sentinel knows.
    pub async fn primary(&self) -> RedisResult<Primary> {
        let ask = async |server| self.ask(server, &mut None).await;
        let mut answers = FuturesUnordered::new();
        for server in &self.servers {
            answers.push(ask(server));
        }
        let mut failure = RedisError::from((ErrorKind::EmptySentinelList, "no sentinels"));
        let mut latest = loop {
            match answers.next().await.ok_or(failure)? {
                Ok(primary) => break primary,
                Err(error) => failure = error,
            }
        };
        let mut others = std::pin::pin!(answers.take_until(sleep(SECOND_OPINIONS)));
        while let Some(answer) = others.next().await {
            match answer {
                Ok(primary) if primary.epoch > latest.epoch => latest = primary,
                _ => {}
            }
        }
        Ok(latest)
    }

    /// Returns once any sentinel names a successor to `current`.
    pub async fn successor(&self, current: &Primary) -> Option<Address> {
        let mut polls = FuturesUnordered::new();
        for server in &self.servers {
            polls.push(self.poll(server, current));
        }
        polls.next().await
    }

    async fn poll(&self, server: &Server, current: &Primary) -> Address {
        let mut connection = None;
        loop {
            sleep(POLL_INTERVAL).await;
            if let Ok(primary) = self.ask(server, &mut connection).await
                && primary.epoch > current.epoch
                && primary.address != current.address
            {
                return primary.address;
            }
        }
    }

    /// Leaves the connection in `kept` if it worked.
    async fn ask(
        &self,
        server: &Server,
        kept: &mut Option<MultiplexedConnection>,
    ) -> RedisResult<Primary> {
        let answer = timeout(CONNECT_TIMEOUT, async {
            let mut connection = match kept.take() {
                Some(connection) => connection,
                None => server.connect().await?,
            };
            let primary = self.query(&mut connection).await?;
            *kept = Some(connection);
            RedisResult::Ok(primary)
        });
        let cause = match answer.await {
            Ok(Ok(primary)) => return Ok(primary),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "timed out".to_owned(),
        };
        let detail = format!("{:?} at {}: {cause}", self.service, server.address);
        let kind = ErrorKind::MasterNameNotFoundBySentinel;
        Err((kind, "no sentinel names the primary", detail).into())
    }

    async fn query(&self, connection: &mut MultiplexedConnection) -> RedisResult<Primary> {
        // In mid-failover, only the second command already has the new address.
        let (state, (host, port)): (HashMap<String, String>, _) = redis::pipe()
            .cmd("SENTINEL")
            .arg(&["MASTER", &self.service])
            .cmd("SENTINEL")
            .arg(&["GET-MASTER-ADDR-BY-NAME", &self.service])
            .query_async(connection)
            .await?;
        let epoch = state.get("config-epoch").and_then(|n| n.parse().ok());
        Ok(Primary {
            address: Address { host, port },
            epoch: epoch.unwrap_or_default(),
        })
    }
}

/// Fails if the server says that it is a replica. A user whose ACL lacks `ROLE` takes Sentinel's word.
pub(crate) async fn confirm_primary(connection: &mut MultiplexedConnection) -> RedisResult<()> {
    let role = redis::cmd("ROLE");
    match timeout(CONNECT_TIMEOUT, role.query_async::<Vec<Value>>(connection)).await {
        Ok(Ok(role)) if role.first() != Some(&Value::BulkString(b"master".into())) => {
            let kind = ErrorKind::MasterNameNotFoundBySentinel;
            Err((kind, "the server that Sentinel names is not a primary yet").into())
        }
        _ => Ok(()),
    }
}
