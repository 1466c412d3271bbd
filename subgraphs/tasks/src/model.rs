//! Tasks. The scripts and the Python worker write these types as JSON, under the same names.

use async_graphql::{Enum, ID, SimpleObject};
use example_service::Cursors;
use serde::Deserialize;

#[derive(Debug, SimpleObject, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub id: ID,
    pub job_id: ID,
    pub title: String,
    pub state: TaskState,
    /// Who has claimed it, or finished it.
    pub assignee: Option<ID>,
    /// From 0 to 100.
    pub progress: i32,
    /// Rises with every change, which tells a replayed event from news.
    pub version: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum TaskState {
    Open,
    Claimed,
    Done,
}

/// The whole board from the query; the part that changed from the subscription.
#[derive(SimpleObject, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskBoard {
    pub change: BoardChange,
    /// Whom the change concerns.
    pub user_id: Option<ID>,
    /// Unix time in milliseconds, by Redis's clock.
    pub at: f64,
    /// Oldest first.
    pub tasks: Vec<Task>,
    /// Everyone with a heartbeat. Null on the worker's events.
    pub online: Option<Vec<ID>>,
    #[graphql(flatten)]
    #[serde(skip)]
    cursors: Cursors,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum BoardChange {
    Snapshot,
    Created,
    Claimed,
    Released,
    Progress,
    Completed,
    /// A user's first heartbeat. Sent to every job that has tasks.
    Login,
    /// A user fell silent. Sent to every job that has tasks, with all that were released.
    ForceLogout,
}
