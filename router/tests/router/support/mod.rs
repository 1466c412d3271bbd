//! A router process, its subgraph, and clients for every transport.

mod client;
mod emitter;
mod router;
mod socket;
mod subgraph;

pub use client::{Client, Item, TRANSPORTS, Transport};
pub use emitter::Emitter;
pub use router::{Router, SINGLE, SUPERGRAPH, start_up_error};
use serde_json::{Value, json};
pub use socket::Socket;
pub use subgraph::Subgraph;
use watcher_testkit::PATIENCE;

pub const TICKS: &str = "subscription { ticks { n } }";
pub const ALARMS: &str = "subscription { alarms { n } }";

pub fn tick(n: u64) -> Value {
    json!({ "data": { "ticks": { "n": n } } })
}

pub fn padded_tick(n: u64, bytes: usize) -> Value {
    json!({ "data": { "ticks": { "n": n, "padding": "x".repeat(bytes) } } })
}

pub async fn in_time<T>(future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(PATIENCE, future).await;
    outcome.expect("the router took too long")
}

/// A response's status, and the code of its first error.
pub async fn refusal(response: reqwest::Response) -> (u16, String) {
    let status = response.status().as_u16();
    let body: Value = response.json().await.unwrap();
    (status, first_code(&body["errors"]))
}

pub fn first_code(errors: &Value) -> String {
    let code = errors[0]["extensions"]["code"].as_str();
    code.unwrap_or_else(|| panic!("no code in {errors}")).into()
}
