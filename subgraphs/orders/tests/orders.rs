//! The `orders` binary against real Redis.

#![allow(clippy::unwrap_used)]

#[path = "../../service/testing/replica.rs"]
mod replica;

use replica::{Replica, published};
use serde_json::{Value, json};
use watcher_testkit::{RedisCluster, RedisServer};

const PLACE: &str = r#"mutation { placeOrder(input: { items: [
    { productId: "p", name: "Tea", quantity: 3, price: 0.1 }
    { productId: 2, name: "Cup", quantity: 1, price: 4 }
]}) { id userId status total } }"#;

fn update(order: &Value, status: &str) -> String {
    let id = &order["id"];
    format!("mutation {{ updateOrderStatus(orderId: {id}, status: {status}) {{ status }} }}")
}

#[tokio::test]
async fn an_order_is_placed_advanced_and_published_on_a_cluster() {
    let cluster = RedisCluster::start().await.unwrap();
    let url = cluster.url();
    let start = || Replica::start(|command| command.args(["--redis", &url]));
    let (a, b) = tokio::join!(start(), start());
    let order = a.ask(PLACE).await;
    assert_eq!(order["total"], 4.3);
    assert_eq!(order["userId"], "guest");

    let confirm = update(&order, "CONFIRMED");
    let race: [Value; 2] = tokio::join!(a.respond(&confirm), b.respond(&confirm)).into();
    let winners = race.iter().filter(|answer| answer.get("errors").is_none());
    assert_eq!(winners.count(), 1, "{race:?}");
    b.ask(&update(&order, "DELIVERED")).await;
    let too_late = a.respond(&update(&order, "CANCELLED")).await;
    assert!(too_late["errors"].is_array());

    assert_eq!(published(&url, "orders.new", 1).await[0]["id"], order["id"]);
    let changes = published(&url, "orders.status.changed", 2).await;
    let step = |change: &Value| json!([change["previousStatus"], change["newStatus"]]);
    assert_eq!(
        changes.iter().map(step).collect::<Value>(),
        json!([["PLACED", "CONFIRMED"], ["CONFIRMED", "DELIVERED"]])
    );
}

#[tokio::test]
async fn orders_are_paged_newest_first_and_bad_ones_are_not_stored() {
    let server = RedisServer::start().await.unwrap();
    let orders = Replica::start(|command| command.env("SUBGRAPH_REDIS", server.url())).await;
    let mut ids = Vec::new();
    for _ in 0..3 {
        ids.push(json!({ "id": orders.ask(PLACE).await["id"] }));
    }
    for bad in [
        PLACE.replace("quantity: 3", "quantity: 0"),
        PLACE.replace("0.1", "-0.1"),
        "mutation { placeOrder(input: { items: [] }) { id } }".to_owned(),
        update(&json!({ "id": "unknown" }), "SHIPPED"),
        "{ orders(limit: 501) { totalCount } }".to_owned(),
        r#"{ orders(after: "unknown") { totalCount } }"#.to_owned(),
    ] {
        assert!(orders.respond(&bad).await["errors"].is_array(), "{bad}");
    }

    let page = async |after: &Value| {
        let fields = "nodes { id } totalCount pageInfo { hasNextPage endCursor }";
        let query = format!("{{ orders(limit: 2, after: {after}) {{ {fields} }} }}");
        orders.ask(&query).await
    };
    let first = page(&Value::Null).await;
    assert_eq!(first["nodes"], json!([ids[2], ids[1]]));
    assert_eq!(first["totalCount"], 3);
    assert_eq!(first["pageInfo"]["hasNextPage"], true);
    let second = page(&first["pageInfo"]["endCursor"]).await;
    assert_eq!(second["nodes"], json!([ids[0]]));
    assert_eq!(second["pageInfo"]["hasNextPage"], false);
}

#[tokio::test]
async fn another_replica_publishes_what_a_dead_one_stored() {
    let server = RedisServer::start().await.unwrap();
    let mut broker = RedisServer::start().await.unwrap();
    let flags = ["--redis", &server.url(), "--broker", &broker.url()];
    broker.process().kill();
    let doomed = Replica::start(|command| command.args(flags)).await;
    let order = doomed.ask(PLACE).await;
    drop(doomed);

    broker.restart().await.unwrap();
    let _heir = Replica::start(|command| command.args(flags)).await;
    let events = published(&broker.url(), "orders.new", 1).await;
    assert_eq!(events[0]["id"], order["id"]);
}

/// Here rather than with the client, because trust is set in a process's environment.
#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs the openssl command"]
async fn redis_over_tls_is_trusted_only_with_its_ca() {
    let server = watcher_testkit::TlsRedis::start().await.unwrap();
    let (flags, ca) = (["--redis", &server.url()], server.ca_file());
    let trusting = Replica::start(|command| command.args(flags).env("SSL_CERT_FILE", ca)).await;
    assert_eq!(trusting.ask(PLACE).await["status"], "PLACED");

    let wary = Replica::start(|command| command.args(flags)).await;
    let refusal = wary.respond(PLACE).await["errors"].to_string();
    assert!(refusal.contains("certificate"), "{refusal}");
}
