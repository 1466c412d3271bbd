//! From a client's request to the requests that subgraphs get. Nothing here does I/O.

mod expand;
mod fetch;
mod plan;
mod request;
mod resume;

pub use expand::fill_if_empty;
pub use fetch::{Fetch, Fingerprint};
pub use plan::{Plan, QueryPlan, SubscriptionPlan, plan};
pub use request::Request;
pub use resume::CursorPath;
