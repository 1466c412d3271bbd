use watcher_testkit::{RedisCluster, eventually};

use crate::{assert_each_answers_in_order, assert_not_resent, client, ok, run};

/// The key `b` is in this slot, which the first node starts with.
const SLOT_OF_B: u16 = 3300;

#[tokio::test]
async fn commands_transactions_and_scripts_reach_their_nodes() {
    let cluster = RedisCluster::start().await.unwrap();
    let mut redis = client(&cluster.url());
    assert_each_answers_in_order(&redis).await;
    let script = redis::Script::new("return redis.call('INCR', KEYS[1])");
    for key in ["a", "b", "c"] {
        let mut write = redis::pipe();
        write.atomic().set(key, 1).expire(key, 60);
        write.exec_async(&mut redis).await.unwrap();
        assert_eq!(script.key(key).invoke_async(&mut redis).await, Ok(2));
    }
}

#[tokio::test]
async fn a_command_is_not_resent_but_follows_a_moved_slot() {
    let mut cluster = RedisCluster::start().await.unwrap();
    let redis = client(&cluster.url());
    assert_not_resent(&redis, &cluster.nodes()[0], "b").await;
    ok(&redis, "DEL b").await;

    let [from, to] = [0, 1].map(|n| client(&cluster.nodes()[n].url()));
    let id: String = run(&to, "CLUSTER MYID").await.unwrap();
    for node in [&to, &from] {
        ok(node, &format!("CLUSTER SETSLOT {SLOT_OF_B} NODE {id}")).await;
    }
    assert_eq!(run(&redis, "INCR b").await, Ok(1));
    assert_eq!(run(&to, "GET b").await, Ok(1));
}

#[tokio::test]
async fn a_restarted_node_is_used_again() {
    let mut cluster = RedisCluster::start().await.unwrap();
    let redis = client(&cluster.url());
    ok(&redis, "SET b 1").await;
    cluster.nodes()[0].process().kill();
    assert!(run::<()>(&redis, "SET b 2").await.is_err());
    cluster.nodes()[0].restart().await.unwrap();
    eventually("a write", async || {
        run::<()>(&redis, "SET b 3").await.is_ok()
    })
    .await;
}
