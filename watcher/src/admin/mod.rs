//! The watcher's own HTTP servers.

mod probes;
mod subgraph;

pub use probes::probes;
pub use subgraph::{ServedSubgraph, subgraph_routes};
