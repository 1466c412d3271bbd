//! Waiting on conditions instead of sleeping.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

/// How long a test waits for something that should happen at once, on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Polls `probe` until it returns a value, or fails after `limit`, naming `what`.
pub async fn wait_for<T>(
    what: &str,
    limit: Duration,
    mut probe: impl AsyncFnMut() -> Option<T>,
) -> Result<T> {
    let deadline = Instant::now() + limit;
    loop {
        if let Some(value) = probe().await {
            return Ok(value);
        }
        if Instant::now() > deadline {
            bail!("gave up after {limit:?} waiting for {what}");
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Polls `holds` until it is true, and panics if [`PATIENCE`] runs out first.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    if let Err(error) = wait_for(what, PATIENCE, async || holds().await.then_some(())).await {
        panic!("{error}");
    }
}
