//! Private loopback servers and child processes for tests and load runs. Each stops when dropped.

mod process;
mod redis;
mod wait;

pub use process::{Process, free_port};
pub use redis::RedisServer;
pub use wait::{PATIENCE, eventually, wait_for};
