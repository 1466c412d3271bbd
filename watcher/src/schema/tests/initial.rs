use std::path::Path;

use super::{Schema, assert_contains, event, parse};

const SDL: &str = r#"
type Subscription {
  price(shop: ID! @match(path: "shop"), skus: [ID] @match(path: "skus")): Int
    @watch(topics: ["prices"], initial: true) @from(path: "price")
}"#;

#[test]
fn a_subscriber_reads_a_slot_that_the_event_fills_only_if_it_matches() {
    let schema = parse(SDL);
    let topic = schema.topics().next().unwrap();
    let filled = schema.slots_filled_by(topic, &event(r#"{"shop":1,"skus":["a","b"]}"#));
    let finds = |arguments: &str, forced| {
        let query = format!("subscription {{ price({arguments}) }}");
        let prepared = schema.prepare(&query, None, "{}", forced).unwrap();
        let slots = prepared.initial.unwrap().slots(&prepared.filter);
        slots.iter().any(|slot| filled.contains(slot))
    };
    assert_eq!(filled.len(), 3);
    assert!(finds(r#"shop: "1""#, None));
    assert!(finds(r#"shop: 1, skus: ["b", "c"]"#, None));
    assert!(finds("shop: 1", Some(r#"{"skus":"a"}"#)));
    assert!(!finds("shop: 1", Some(r#"{"skus":"c"}"#)));
    assert!(!finds(r#"shop: 2, skus: ["a"]"#, None));
    assert!(!finds("shop: 1, skus: []", None));
}

#[test]
fn too_many_optional_arguments_are_refused() {
    let arguments =
        ["a", "b", "c", "d", "e"].map(|name| format!(r#"{name}: ID @match(path: "{name}")"#));
    let sdl = SDL.replace("shop: ID!", &format!("{} shop: ID!", arguments.join(" ")));
    let error = Schema::parse(&sdl, Path::new("shop.graphql")).unwrap_err();
    assert_contains(&error.to_string(), "at most 4 optional");
}
