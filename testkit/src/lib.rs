//! Private loopback servers and child processes for tests and load runs. Each stops when dropped.

mod flags;
mod kafka;
mod postgres;
mod process;
mod redis;
mod redis_topologies;
mod wait;

pub use flags::check_flags_page;
pub use kafka::KafkaServer;
pub use postgres::PostgresServer;
pub use process::{Process, free_port};
pub use redis::RedisServer;
pub use redis_topologies::{RedisCluster, RedisSentinel, TlsRedis};
pub use wait::{PATIENCE, eventually, wait_for};
