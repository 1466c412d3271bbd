//! Shaping agrees with graphql-js on generated operations and events, ill-fitting ones included.
//! Set `SHAPING_SEED` to try other cases.

#![allow(clippy::unwrap_used)]

use std::{env, fs, path::Path, process::Command};

use serde::Deserialize;
use serde_json::{Value, json};
use watcher::schema::{Event, Schema, limits::MAX_ERRORS};

const OPERATIONS: usize = 400;

#[derive(Debug, Deserialize)]
struct Case {
    query: String,
    variables: Value,
    event: String,
    expected: Value,
}

#[test]
#[ignore = "needs Node"]
fn agrees_with_graphql_js() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../e2e/shaping");
    let file = folder.join("schema.graphql");
    let schema = Schema::parse(&fs::read_to_string(&file).unwrap(), &file).unwrap();

    let (mut clean, mut with_errors) = (0, 0);
    for case in generate(&folder) {
        let prepared = schema.prepare(&case.query, None, &case.variables.to_string(), None);
        let prepared = prepared.unwrap_or_else(|error| panic!("{error}: {}", case.query));
        let event = Event::parse(case.event.as_bytes(), None, &[]).unwrap();
        let mut response = Vec::new();
        prepared.shape.render(&event, "").write(None, &mut response);
        let response: Value = serde_json::from_slice(&response).unwrap();

        assert_eq!(
            comparable(&response),
            comparable(&case.expected),
            "{case:?}"
        );
        match response.get("errors") {
            None => clean += 1,
            Some(_) => with_errors += 1,
        }
    }
    println!("{clean} responses without errors and {with_errors} with errors agree");
    assert!(clean > OPERATIONS && with_errors > OPERATIONS);
}

fn generate(folder: &Path) -> Vec<Case> {
    let seed = env::var("SHAPING_SEED").unwrap_or_else(|_| "1".to_owned());
    let output = Command::new("node")
        .args([
            "--import",
            "tsx",
            "generate.ts",
            &seed,
            &OPERATIONS.to_string(),
        ])
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let cases = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    cases.map(Result::unwrap).collect()
}

/// The data and the errors' paths, as text so that the order of fields counts.
fn comparable(response: &Value) -> String {
    let errors = response["errors"].as_array().into_iter().flatten();
    let paths: Vec<_> = errors.take(MAX_ERRORS).map(|it| &it["path"]).collect();
    json!({ "data": as_javascript(&response["data"]), "paths": paths }).to_string()
}

/// JavaScript has one kind of number, and writes -0 as 0.
fn as_javascript(value: &Value) -> Value {
    match value {
        Value::Number(number) => json!(number.as_f64().unwrap() + 0.0),
        Value::Array(items) => items.iter().map(as_javascript).collect(),
        Value::Object(members) => (members.iter())
            .map(|(key, value)| (key.clone(), as_javascript(value)))
            .collect(),
        other => other.clone(),
    }
}
