//! `loadtest produce`: sample events for the example subgraphs.

use std::{
    num::NonZeroUsize,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::ValueEnum;
use example_broker::Publisher;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::time::sleep_until;
use ulid::Ulid;

const IN_FLIGHT: usize = 256;
const MAX_SIZE: ByteSize = ByteSize::mib(16);
const STATUSES: [&str; 5] = ["PLACED", "CONFIRMED", "PREPARING", "SHIPPED", "DELIVERED"];

#[derive(clap::Args)]
pub struct Args {
    /// Where to publish: kafka://HOST:PORT, amqp://HOST, redis+pubsub://HOST, or a Redis URL for
    /// streams
    #[arg(long, value_name = "URL", default_value = "redis://127.0.0.1:6379")]
    broker: String,
    /// What to publish; several take turns (repeats)
    #[arg(long, value_name = "TYPE", value_delimiter = ',', ignore_case = true)]
    #[arg(default_value = "status-changed")]
    event: Vec<Kind>,
    /// Publish here instead of on the event type's own topic
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    /// Events a second, on average
    #[arg(long, value_name = "N", default_value_t = 1.0)]
    rate: f64,
    /// Publish this many at once, with pauses between that keep the rate
    #[arg(long, value_name = "N", default_value = "1")]
    burst: NonZeroUsize,
    /// Pad each event to this size, such as 500 or 10KiB
    #[arg(long, value_name = "BYTES")]
    size: Option<ByteSize>,
    /// How many different orders and users: order-1 to order-N, user-1 to user-N
    #[arg(long, value_name = "N", default_value = "10")]
    keys: NonZeroUsize,
    /// Stop after this many events [default: run until interrupted]
    #[arg(long, value_name = "N")]
    count: Option<usize>,
    /// Stop after this long, such as 30s
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// An OrderStatusUpdate on orders.status.changed
    StatusChanged,
    /// An Order on orders.new
    NewOrder,
    /// A Notification on notifications.system
    Notification,
}

impl Kind {
    fn topic(self) -> &'static str {
        match self {
            Self::StatusChanged => "orders.status.changed",
            Self::NewOrder => "orders.new",
            Self::Notification => "notifications.system",
        }
    }

    /// The record key and body of this kind's event number `n`.
    fn sample(self, n: usize, keys: usize) -> (String, Value) {
        let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let (id, user) = (
            Ulid::generate().to_string(),
            format!("user-{}", n % keys + 1),
        );
        match self {
            Self::StatusChanged => {
                let (order, step) = (format!("order-{}", n % keys + 1), n / keys % 4);
                let event = json!({
                    "orderId": order, "previousStatus": STATUSES[step],
                    "newStatus": STATUSES[step + 1], "timestamp": now,
                });
                (order, event)
            }
            Self::NewOrder => {
                let quantity = fastrand::u32(1..=4);
                let event = json!({
                    "id": id, "userId": user, "status": "PLACED",
                    "items": [
                        { "productId": "tea", "name": "Tea", "quantity": quantity, "price": 4.5 },
                    ],
                    "total": f64::from(quantity) * 4.5, "createdAt": now, "updatedAt": now,
                });
                (id, event)
            }
            Self::Notification => {
                let event = json!({
                    "id": id, "userId": user, "type": "SYSTEM_ALERT",
                    "message": format!("Sample notification {}", n + 1),
                    "read": false, "createdAt": now,
                });
                (user, event)
            }
        }
    }
}

/// The event's JSON, with a `padding` field if it would be shorter than `size`.
fn padded(mut event: Value, size: usize) -> String {
    let length = event.to_string().len() + r#","padding":"""#.len();
    if let Some(missing) = size.checked_sub(length) {
        // Random, so that a broker's compression does not undo it.
        let letters = std::iter::repeat_with(fastrand::alphanumeric).take(missing);
        event["padding"] = String::from_iter(letters).into();
    }
    event.to_string()
}

/// When event `n` is due, counted from the start.
fn due(n: usize, rate: f64, burst: usize) -> Duration {
    Duration::from_secs_f64((n - n % burst) as f64 / rate)
}

pub async fn run(args: Args) -> Result<()> {
    ensure!(args.rate >= 0.001, "--rate must be at least 0.001");
    let size = args.size.unwrap_or_default();
    ensure!(size <= MAX_SIZE, "--size must be at most {MAX_SIZE}");
    let publisher = Publisher::connect(&args.broker).await?;

    let start = Instant::now();
    let mut published = 0_usize;
    let limit = args.duration.unwrap_or(Duration::MAX);
    let schedule = (0..args.count.unwrap_or(usize::MAX))
        .map(|n| (n, due(n, args.rate, args.burst.get())))
        .take_while(|&(_, due)| due.max(start.elapsed()) < limit);
    let publishing = stream::iter(schedule).map(async |(n, due)| {
        sleep_until((start + due).into()).await;
        let kinds = args.event.len();
        let kind = args.event[n % kinds];
        let (key, event) = kind.sample(n / kinds, args.keys.get());
        let topic = args.topic.as_deref().unwrap_or(kind.topic());
        let event = padded(event, size.as_u64() as usize);
        publisher.publish(topic, &key, event.as_bytes()).await
    });
    let mut publishing = std::pin::pin!(publishing.buffered(IN_FLIGHT));
    let mut reported = start;
    while publishing.try_next().await?.is_some() {
        published += 1;
        if reported.elapsed() >= Duration::from_secs(5) {
            reported = Instant::now();
            eprintln!("{published} events so far");
        }
    }
    println!("Published {published} events in {:.1?}", start.elapsed());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_reaches_the_size_and_never_cuts() {
        for kind in Kind::value_variants() {
            let (_, event) = kind.sample(0, 1);
            assert_eq!(padded(event.clone(), 1000).len(), 1000);
            assert_eq!(padded(event.clone(), 10), event.to_string());
        }
    }

    #[test]
    fn bursts_keep_the_average_rate() {
        let seconds = [0, 49, 50, 99, 100].map(|n| due(n, 10.0, 50).as_secs());
        assert_eq!(seconds, [0, 0, 5, 5, 10]);
    }
}
