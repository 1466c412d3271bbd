//! Requests to subgraphs. Nothing is retried: a mutation may have run.

mod client;
mod in_flight;
mod merge;

pub use client::{Answer, Client, Outcome};
pub use in_flight::InFlight;
pub use merge::Merger;
