//! Debezium's change events.

use super::{members, to_json};

/// Takes off the `{"schema":…,"payload":…}` of Kafka Connect's JSON converter, if it is there.
pub fn unwrap(json: &[u8]) -> &[u8] {
    let wrapper = members(json).ok();
    let wrapper = wrapper.filter(|it| it.len() == 2 && it.contains_key("schema"));
    let payload = wrapper.and_then(|it| it.get("payload").copied());
    payload.map_or(json, |payload| payload.get().as_bytes())
}

/// The change event with one more member, `row`: the new row or, for a delete, the old one.
pub fn with_row(json: &[u8]) -> Result<Vec<u8>, String> {
    let refuse = |cause: &str| format!("not a Debezium change event: {cause}");
    let mut change = members(unwrap(json)).map_err(|cause| refuse(&cause))?;
    let side = match change.get("op").map(|op| op.get()) {
        Some(r#""d""#) => "before",
        Some(_) => "after",
        None => return Err(refuse("it has no `op`; a flattened row is --format json")),
    };
    if let Some(&row) = change.get(side) {
        change.insert("row".into(), row);
    }
    to_json(&change)
}
