//! The test vectors that all SDKs share. The file says how to read it.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use redis::AsyncCommands;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use watcher_proto::{CallbackRefused, SubscriptionKey};
use watcher_subgraph::{AllowList, Grant, Keyspace, OriginPattern, Registrar};

use crate::World;

fn vectors(port: u16) -> Value {
    let mut text = include_str!("../../../registration-vectors.json").to_owned();
    let unexpanded: Value = text.parse().unwrap();
    for (name, repeat) in unexpanded["repeats"].as_object().unwrap() {
        let (unit, times): (String, usize) = read(repeat);
        text = text.replace(name, &unit.repeat(times));
    }
    text.replace("{port}", &port.to_string()).parse().unwrap()
}

/// What a vector leaves out is empty.
fn read<T: DeserializeOwned + Default>(value: &Value) -> T {
    let value: Option<T> = serde_json::from_value(value.clone()).unwrap();
    value.unwrap_or_default()
}

fn cases(list: &Value) -> &[Value] {
    list.as_array().filter(|list| !list.is_empty()).unwrap()
}

fn overlay(base: &Value, changes: &Value) -> Value {
    let mut fields: Map<_, _> = read(base);
    fields.extend(read::<Map<_, _>>(changes));
    fields.retain(|_, value| value != "{absent}");
    fields.into()
}

fn allow_list(case: &Value) -> AllowList {
    let patterns: Vec<String> = read(&case["allow"]);
    AllowList::new(patterns.iter().map(|pattern| pattern.parse().unwrap()))
}

fn grant(case: &Value) -> Grant {
    let mut headers = HeaderMap::new();
    for (name, value) in read::<Vec<(String, String)>>(&case["headers"]) {
        let value = HeaderValue::from_bytes(value.as_bytes()).unwrap();
        headers.append(name.parse::<HeaderName>().unwrap(), value);
    }
    let mut grant = Grant::default().request_id_from(&headers);
    for (path, value) in read::<Map<_, _>>(&case["grant"]["match"]) {
        grant = grant.force_match(path, value);
    }
    match case["grant"]["expiresAt"].as_u64() {
        Some(millis) => grant.expires_at(UNIX_EPOCH + Duration::from_millis(millis)),
        None => grant,
    }
}

#[tokio::test]
async fn registrations() {
    let world = World::start().await;
    let url = reqwest::Url::parse(&world.callback_url).unwrap();
    let vectors = vectors(url.port().unwrap());
    let defaults = &vectors["defaults"];
    let mut registrars = HashMap::new();
    for case in cases(&vectors["registrations"]) {
        println!("{}", case["name"]);
        world.run::<()>("FLUSHALL").await;
        *world.answers.lock().unwrap() = read(&case["answers"]);
        let mut request = defaults["request"].clone();
        let details = overlay(&defaults["subscription"], &case["subscription"]);
        request["extensions"] = json!({ "subscription": details });
        let request = read(&overlay(&request, &case["request"]));
        // Shared where possible, because each loads the system's certificates.
        let settings = (case["prefix"].to_string(), case["allow"].to_string());
        let registrar = registrars.entry(settings).or_insert_with(|| {
            let keys = Keyspace::new(&read::<String>(&case["prefix"]), "chat").unwrap();
            Registrar::new(world.redis.clone(), keys, allow_list(case)).unwrap()
        });

        let began = SystemTime::now();
        let outcome = registrar.register(&request, grant(case)).await;
        let checks = std::mem::take(&mut *world.checks.lock().unwrap());
        assert_eq!(checks.len(), case["checks"]);
        if let Err(refusal) = outcome {
            let seen = json!({ "status": refusal.status().as_u16(), "code": refusal.code() });
            assert_eq!(seen, case["refusal"]);
            assert!(!refusal.to_string().contains("hunter2"));
            assert!(world.stored_nothing().await);
        } else {
            let mut expected = overlay(defaults, case);
            expected["record"] = overlay(&defaults["record"], &case["record"]);
            assert_stored(&world, &expected, began).await;
        }
    }
}

async fn assert_stored(world: &World, expected: &Value, began: SystemTime) {
    assert_eq!(expected["refusal"], Value::Null);
    let key = SubscriptionKey::of(expected["record"]["callbackUrl"].as_str().unwrap());
    let fill = |text: &Value| text.as_str().unwrap().replace("{key}", &key.to_string());
    let (mut redis, hash) = (world.redis.clone(), fill(&expected["recordKey"]));

    let mut record: HashMap<String, String> = redis.hgetall(&hash).await.unwrap();
    let nonce = record.remove("nonce").unwrap();
    let created_at = Duration::from_millis(record.remove("createdAt").unwrap().parse().unwrap());
    let earliest = began - Duration::from_millis(1);
    assert!((earliest..=SystemTime::now()).contains(&(UNIX_EPOCH + created_at)));
    assert_eq!(json!(record), expected["record"]);

    let left = Duration::from_millis(redis.pttl(&hash).await.unwrap());
    let ttl = Duration::from_secs(read(&expected["ttl"]));
    assert!(left <= ttl && left + earliest.elapsed().unwrap() >= ttl);

    let log = format!("XRANGE {} - +", fill(&expected["logKey"]));
    let log: Vec<(String, Vec<String>)> = world.run(&log).await;
    let entry = cases(&expected["logEntry"]).iter();
    let entry: Vec<_> = entry
        .map(|it| fill(it).replace("{nonce}", &nonce))
        .collect();
    assert_eq!(log.iter().map(|it| &it.1).collect::<Vec<_>>(), [&entry]);
}

#[test]
fn origins() {
    for case in cases(&vectors(0)["origins"]) {
        let verdict = match allow_list(case).check(case["url"].as_str().unwrap()) {
            Ok(_) => "allowed",
            Err(CallbackRefused::Malformed) => "CALLBACK_INVALID",
            Err(CallbackRefused::NotAllowed(_)) => "CALLBACK_NOT_ALLOWED",
        };
        assert_eq!(verdict, case["verdict"], "{case}");
    }
}

#[test]
fn invalid_settings() {
    let vectors = vectors(0);
    for pattern in cases(&vectors["invalidPatterns"]) {
        let parsed = read::<String>(pattern).parse::<OriginPattern>();
        assert!(parsed.is_err(), "{pattern}");
    }
    for case in cases(&vectors["invalidNames"]) {
        let [prefix, subgraph] = ["prefix", "subgraph"].map(|name| read::<String>(&case[name]));
        assert!(Keyspace::new(&prefix, &subgraph).is_err(), "{case}");
    }
}
