//! What the watcher says about itself: readiness, metrics and logs.

mod end_reason;
mod health;
mod logging;
mod metrics;

pub use end_reason::EndReason;
pub use health::{Condition, Health};
pub use logging::{LogSettings, Throttle};
pub use metrics::{Metrics, install_metrics};
