//! A connection to PostgreSQL that opens when it is needed, and brings the tables up to date.

use std::{error::Error, time::Duration};

use postgres_native_tls::MakeTlsConnector;
use tokio::time::timeout;
use tokio_postgres::{
    Client, GenericClient, Row,
    types::{ToSql, Type},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::info;

use super::ArchiveError;
use crate::config::ArchiveUrl;

const TIMEOUT: Duration = Duration::from_secs(10);
/// In order, from version 1. One that has been released never changes.
const MIGRATIONS: [&str; 1] = [include_str!("migrations/1.sql")];
/// Watchers take turns to migrate, and one that freezes in its turn is thrown out.
const BEGIN_MIGRATING: &str = "
    SET LOCAL idle_in_transaction_session_timeout = '5s';
    SELECT pg_advisory_xact_lock(hashtext('watcher_migrations'));
    CREATE TABLE IF NOT EXISTS watcher_migrations (
      version integer PRIMARY KEY,
      applied_at timestamptz NOT NULL DEFAULT now()
    )";

pub struct Database {
    url: ArchiveUrl,
    open: Option<(Client, AbortOnDropHandle<()>)>,
}

impl Database {
    pub fn new(url: &ArchiveUrl) -> Self {
        Self {
            url: url.clone(),
            open: None,
        }
    }

    /// Statements are unnamed, so that they pass through a pooler. A failure drops the connection.
    pub async fn query(
        &mut self,
        statement: &str,
        parameters: &[(&(dyn ToSql + Sync), Type)],
    ) -> Result<Vec<Row>, ArchiveError> {
        let open = match self.open.take().filter(|open| !open.0.is_closed()) {
            Some(open) => open,
            None => timeout(TIMEOUT, connect(&self.url)).await??,
        };
        let answer = timeout(TIMEOUT, open.0.query_typed(statement, parameters)).await;
        if answer.is_err() {
            // A statement that waits for a lock outlives its connection, and retries would pile up.
            let (token, tls) = (
                open.0.cancel_token(),
                MakeTlsConnector::new(self.url.tls.clone()),
            );
            tokio::spawn(async move { timeout(TIMEOUT, token.cancel_query(tls)).await });
        }
        let rows = answer??;
        self.open = Some(open);
        Ok(rows)
    }
}

async fn connect(url: &ArchiveUrl) -> Result<(Client, AbortOnDropHandle<()>), ArchiveError> {
    let tls = MakeTlsConnector::new(url.tls.clone());
    let (mut client, connection) = url.config.connect(tls).await?;
    // Its error also reaches the statement that is waiting.
    let task = AbortOnDropHandle::new(tokio::spawn(async { drop(connection.await) }));
    // Tables that are up to date need no lock, and no right to create any.
    if !due_migrations(&client).await?.is_empty() {
        migrate(&mut client).await?;
    }
    Ok((client, task))
}

async fn migrate(client: &mut Client) -> Result<(), ArchiveError> {
    let turn = client.transaction().await?;
    turn.batch_execute(BEGIN_MIGRATING).await?;
    let due = due_migrations(&turn).await?;
    for (version, migration) in (MIGRATIONS.len() - due.len() + 1..).zip(due) {
        let note = format!("INSERT INTO watcher_migrations VALUES ({version})");
        turn.batch_execute(migration).await?;
        turn.batch_execute(&note).await?;
    }
    turn.commit().await?;
    if !due.is_empty() {
        info!("migrated the archive to version {}", MIGRATIONS.len());
    }
    Ok(())
}

async fn due_migrations(
    client: &impl GenericClient,
) -> Result<&'static [&'static str], ArchiveError> {
    let exists = "SELECT WHERE to_regclass('watcher_migrations') IS NOT NULL";
    if client.query_typed(exists, &[]).await?.is_empty() {
        return Ok(&MIGRATIONS);
    }
    let latest = "SELECT version FROM watcher_migrations ORDER BY version DESC LIMIT 1";
    let rows = client.query_typed(latest, &[]).await?;
    let version: i32 = rows.first().map_or(Ok(0), |row| row.try_get(0))?;
    let due = MIGRATIONS.get(version as usize..);
    due.ok_or(ArchiveError::NewerTables(version))
}

/// The driver's own message says only "db error". The server's details could quote an event.
pub fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
