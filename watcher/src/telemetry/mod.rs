//! What the watcher says about itself: readiness, metrics and logs.

mod health;
mod logging;
mod metrics;

pub use health::{Condition, Health};
pub use logging::{LogSettings, Throttle};
pub use metrics::{EndReason, Metrics, install_metrics};
