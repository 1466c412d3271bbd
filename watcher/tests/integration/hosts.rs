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
    let folder = TempDir::new().unwrap();
    let hosts = folder.path().join("hosts");
    point_pod_at("127.0.0.1", &hosts);
    let redis = RedisServer::start().await.unwrap();
    let mut deployment = Deployment::new(&redis.url(), &format!("--allow-callback http://{POD}:*"));
    deployment.variables.extend([
        ("LD_PRELOAD", "libnss_wrapper.so".to_owned()),
        ("NSS_WRAPPER_HOSTS", hosts.display().to_string()),
    ]);
    let (watcher, db) = (deployment.start().await, Db::new(&redis.url()));
    let mut router = Router::start().await;

    let mut subscriber = router.subscriber();
    subscriber.url = subscriber.url.replace("127.0.0.1", POD);
    let subscriber = db.register(subscriber, &[]).await;
    db.publish(1..=1).await;
    watcher.await_metric("deliveries_total", 1).await;

    router.vanish().await;
    db.publish(2..=5).await;
    watcher.await_metric("breaker_openings_total", 1).await;

    router.listen_at("127.0.0.2").await;
    point_pod_at("127.0.0.2", &hosts);
    subscriber.expect(&numbers(1..=5)).await;
    assert_eq!(watcher.metric("dead_letters_total").await, 0);
}
