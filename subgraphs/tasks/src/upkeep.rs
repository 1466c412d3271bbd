//! What every replica does in the background.

use std::time::Duration;

use crate::board::Board;

/// Five missed heartbeats.
pub const SILENCE: Duration = Duration::from_secs(10);
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

const SAMPLE_JOB: &str = "warehouse";
const SAMPLE_TASKS: [&str; 5] = [
    "Unload the morning delivery",
    "Restock aisle 4",
    "Pack the express orders",
    "Inspect returned kettles",
    "Print tomorrow's labels",
];

/// Adds the sample tasks once Redis answers, and logs out silent users for ever.
pub async fn run(board: &Board) -> anyhow::Result<()> {
    let (mut seeded, mut failing) = (false, false);
    loop {
        seeded = seeded || seed(board).await.is_ok();
        let swept = board.sweep(SILENCE).await;
        match &swept {
            Ok(users) if !users.is_empty() => tracing::info!(?users, "logged out after silence"),
            Err(error) if !failing => tracing::warn!("cannot sweep, retrying: {}", error.message),
            _ => {}
        }
        failing = swept.is_err();
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}

async fn seed(board: &Board) -> async_graphql::Result<()> {
    for (number, title) in SAMPLE_TASKS.iter().enumerate() {
        // Fixed ids, so that replicas agree. They sort before any ULID.
        board
            .create(&format!("00{number}"), SAMPLE_JOB, title)
            .await?;
    }
    Ok(())
}
