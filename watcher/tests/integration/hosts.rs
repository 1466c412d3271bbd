//! Callbacks to a pod that keeps its name and changes its address, as one of a StatefulSet does.
//! nss_wrapper gives the watcher a hosts file of its own.

use std::{fs, path::Path};

use tempfile::TempDir;

use crate::harness::*;

const POD: &str = "router-0.localhost";

/// Makes a new file, because nss_wrapper misses a second change to one within a second.
fn point_pod_at(address: &str, hosts: &Path) {
    let draft = hosts.with_extension("new");
    fs::write(&draft, format!("{address} {POD}\n")).unwrap();
    fs::rename(draft, hosts).unwrap();
}

#[tokio::test]
#[ignore = "needs nss_wrapper"]
async fn events_follow_a_pod_to_its_new_address() {
    let mut stack = Stack::start(&format!("--allow-callback http://{POD}:*")).await;
    let folder = TempDir::new().unwrap();
    let hosts = folder.path().join("hosts");
    point_pod_at("127.0.0.1", &hosts);
    stack.watcher.stop().await;
    stack.deployment.variables.extend([
        ("LD_PRELOAD", "libnss_wrapper.so".to_owned()),
        ("NSS_WRAPPER_HOSTS", hosts.display().to_string()),
    ]);
    stack.watcher = stack.deployment.start().await;

    let mut subscriber = stack.router.subscriber();
    subscriber.url = subscriber.url.replace("127.0.0.1", POD);
    let subscriber = stack.db.register(subscriber, &[]).await;
    stack.db.publish(1..=1).await;
    stack.watcher.await_metric("deliveries_total", 1).await;

    stack.router.vanish().await;
    stack.db.publish(2..=5).await;
    stack
        .watcher
        .await_metric("breaker_openings_total", 1)
        .await;

    stack.router.listen_at("127.0.0.2").await;
    point_pod_at("127.0.0.2", &hosts);
    subscriber.expect(&numbers(1..=5)).await;
    assert_eq!(stack.watcher.metric("dead_letters_total").await, 0);
}
