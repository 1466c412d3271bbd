use std::sync::Arc;

use serde_json::json;

use super::*;

#[test]
fn equal_selections_share_a_shape() {
    let plain = prepare(
        "subscription { order(id: 1) { id status next { id } } }",
        "{}",
    );
    let query = "subscription Other($id: ID, $more: Boolean!) {
        order(id: $id) { ...F name @include(if: $more) next { id } }
    } fragment F on Order { id status id }";
    let same = prepare(query, r#"{"id":2,"more":false}"#);
    let more = prepare(query, r#"{"id":2,"more":true}"#);
    assert!(Arc::ptr_eq(&plain.shape, &same.shape));
    assert!(!Arc::ptr_eq(&plain.shape, &more.shape));
    assert!(Arc::ptr_eq(&same.operation, &more.operation));
    assert_eq!(same.filter, more.filter);
    assert_ne!(plain.filter, same.filter);
}

#[test]
fn a_shape_is_freed_with_its_last_subscriber() {
    let shape = Arc::downgrade(&prepare("subscription { unique: order { id } }", "{}").shape);
    assert!(shape.upgrade().is_none());
}

#[test]
fn the_cache_lets_go_of_old_operations() {
    let schema = parse(SDL);
    let prepare = |id: u32| {
        let query = format!(
            "subscription {{ order(id: {id}) {{ id }} }} #{}",
            "x".repeat(60_000)
        );
        schema.prepare(&query, None, "{}", None).unwrap()
    };
    let (dropped, kept) = (Arc::downgrade(&prepare(0).operation), prepare(1));
    assert!(dropped.upgrade().is_some());
    (2..12).for_each(|id| drop(prepare(id)));
    assert!(dropped.upgrade().is_none());
    assert!(Arc::ptr_eq(&kept.operation, &prepare(1).operation));
}

#[test]
fn the_name_picks_the_operation_and_both_are_kept_as_given() {
    let query = "\u{feff}subscription A { a: order { id } }\r\nsubscription B { b: order { id } }";
    for (name, key) in [("A", r#""a""#), ("B", r#""b""#)] {
        let prepared = SCHEMA.prepare(query, Some(name), "{}", None).unwrap();
        assert_eq!(prepared.operation.query(), query);
        assert_eq!(prepared.operation.name(), Some(name));
        assert_contains(&respond(&prepared, &event("{}")), key);
    }
    for name in [None, Some("C")] {
        assert!(SCHEMA.prepare(query, name, "{}", None).is_err());
    }
}

#[test]
fn after_is_the_marked_argument() {
    let query = "subscription($c: String) { order(after: $c) { id } }";
    assert_eq!(prepare(query, r#"{"c":"1f"}"#).after.as_deref(), Some("1f"));
    assert_eq!(prepare(query, r#"{"c":null}"#).after, None);
    assert_eq!(prepare(query, "{}").after, None);
}

#[test]
fn invalid_operations_are_refused_with_the_cause() {
    for (query, cause) in [
        ("", "syntax error"),
        ("subscription { order { nope } }", "nope"),
        (
            "subscription { order { id } node { id } }",
            "one root field",
        ),
        ("subscription { required { id } }", "required argument"),
        (
            "subscription { unwatched { id } }",
            "`Subscription.unwatched`: the field has no @watch",
        ),
        (
            "subscription { order(big: {a: 1}) { id } }",
            "`big` cannot be compared",
        ),
        (
            "subscription { order { ...A } } fragment A on Order { ...A }",
            "spreads itself",
        ),
        ("{ head }", "expected a subscription"),
    ] {
        assert_contains(&refusal(query, "{}"), cause);
    }
}

#[test]
fn null_cannot_switch_off_a_required_match() {
    let query = "subscription($id: ID = 1) { required(id: $id) { id } }";
    assert_contains(&refusal(query, r#"{"id":null}"#), "must not be null");
}

#[test]
fn variables_are_checked_and_never_echoed() {
    let query = "subscription($id: ID!, $n: Int, $s: Status, $o: Options) {
        order(id: $id, count: $n, status: $s, options: $o) { id }
    }";
    prepare(
        query,
        r#"{"id":1,"n":2.0,"s":"OPEN","o":{"limit":1,"tags":"a"},"extra":1}"#,
    );
    for (variables, cause) in [
        ("{}", "`$id` of type ID! is missing"),
        (r#"{"id":null}"#, "`$id`"),
        (r#"{"id":["secret"]}"#, "`$id`"),
        (r#"{"id":1,"n":"secret"}"#, "`$n`"),
        (r#"{"id":1,"n":2147483648}"#, "`$n`"),
        (r#"{"id":1,"s":"secret"}"#, "`$s`"),
        (r#"{"id":1,"o":{}}"#, "`$o`"),
        (r#"{"id":1,"o":{"limit":1,"secret":1}}"#, "`$o`"),
        (r#"{"id":1,"o":{"limit":1,"tags":[null]}}"#, "`$o`"),
        (r#""secret""#, "not a JSON object"),
        (r#"{"id":secret}"#, "JSON"),
    ] {
        let message = refusal(query, variables);
        assert_contains(&message, cause);
        assert!(!message.contains("secret"), "{message}");
    }
}

#[test]
fn queries_get_the_head_and_typenames() {
    let query = "query($no: Boolean!) {
        at: head ... { __typename } order @include(if: $no) { id } _service { __typename }
    }";
    assert_eq!(
        SCHEMA.answer_query(query, None, r#"{"no":false}"#, Some("c9")),
        Ok(json!({ "at": "c9", "__typename": "Query", "_service": { "__typename": "_Service" } }))
    );
}

#[test]
fn other_queries_are_refused() {
    for (query, cause) in [
        ("{ head }", "`Query.head` is unavailable"),
        ("{ order { id } }", "does not serve `Query.order`"),
        (
            "{ __schema { description } }",
            "does not serve `Query.__schema`",
        ),
        ("subscription { order { id } }", "expected a query"),
    ] {
        let error = SCHEMA.answer_query(query, None, "{}", None).unwrap_err();
        assert_contains(&error.messages()[0], cause);
    }
}
