use super::*;

const TICK: &str = r#"type Subscription { tick: Int @watch(topics: ["t"]) }"#;

fn error(sdl: &str) -> String {
    let parsed = Schema::parse(sdl, Path::new("shop.graphql"));
    parsed.unwrap_err().to_string()
}

fn service_sdl(schema: &Schema) -> String {
    let data = schema.answer_query("{ _service { sdl } }", None, "{}", None);
    data.unwrap()["_service"]["sdl"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn reads_sdl_as_subgraphs_have_it() {
    let federation = r#"
        extend schema @link(url: "https://specs.apollo.dev/federation/v2.9",
          import: [{ name: "@key", as: "@id" }, "@shareable", "@external"])
        type A @id(fields: "id") @shareable { id(x: Int @tag(name: "a")): ID! @federation__tag }
        extend type B @key(fields: "id") { id: ID! @external }
        enum E @inaccessible { V @inaccessible }
        input I @oneOf { a: Int @constraint(min: 1) }
        interface N @key(fields: "id") { id: ID @authenticated }
        union U @tag(name: "a") = A | B
        scalar S @policy(policies: [["a"]])
        directive @key(fields: FieldSet!) repeatable on OBJECT | INTERFACE
    "#;
    let printed = r#"
        scalar _Any scalar String type _Service { sdl: String }
        type Query { _service: _Service! }
        directive @watch(topics: [String!]!, source: String! = "default") on FIELD_DEFINITION
        directive @cursor(previous: Boolean) on FIELD_DEFINITION
    "#;
    let renamed = TICK.replace("Subscription", "Events");
    for sdl in [
        TICK.to_owned(),
        format!("extend {TICK} extend type Query {{ a: Int }}"),
        format!("{federation} {TICK}"),
        format!("\u{feff}{federation}\n{TICK}\n# no newline").replace('\n', "\r\n"),
        format!("{printed} {TICK}"),
        format!("schema {{ subscription: Events }} {renamed}"),
        format!("schema {{ query: Q subscription: Events }} type Q {{ a: Int }} {renamed}"),
        format!("extend schema {{ subscription: Events }} type Query {{ a: Int }} {renamed}"),
        format!("extend schema {{ query: Q }} type Q {{ a: Int }} {TICK}"),
    ] {
        let schema = parse(&sdl);
        let prepared = schema.prepare("subscription { tick }", None, "{}", None);
        assert_eq!(
            respond(&prepared.unwrap(), &event("5")),
            r#"{"data":{"tick":5}}"#
        );

        let served = service_sdl(&schema);
        assert!(served.starts_with(sdl.trim_start_matches('\u{feff}')));
        for name in ["watch", "match", "after", "cursor", "from"] {
            assert_eq!(served.matches(&format!("directive @{name}")).count(), 1);
        }
        assert_eq!(service_sdl(&parse(&served)), served);
    }
}

#[test]
fn operations_may_use_the_schemas_own_directives() {
    let schema = parse(&format!("directive @trace(id: ID @tag) on FIELD {TICK}"));
    let prepared = schema.prepare("subscription { tick @trace(id: 1) }", None, "{}", None);
    assert!(prepared.is_ok(), "{prepared:?}");
}

#[test]
fn topics_are_distinct_and_have_a_source() {
    let schema = parse(
        r#"type Subscription {
          a: Int @watch(topics: ["x", "y", "x"])
          b: Int @watch(topics: "x", source: "rabbit")
          c: Int @watch(topics: ["y"], source: "default")
        }"#,
    );
    let topics: Vec<_> = schema.topics().map(|it| (&*it.source, &*it.name)).collect();
    assert_eq!(
        topics,
        [("default", "x"), ("default", "y"), ("rabbit", "x")]
    );
}

#[test]
fn misuse_names_the_file_the_line_and_the_cause() {
    let on_subscription = [
        ("a: Int @watch(topics: [])", "at least one topic"),
        (r#"a: Int @watch(topics: [""])"#, "empty"),
        (r#"a: Int @watch(topics: ["t"], source: " a")"#, "padded"),
        (r#"a: Int @watch(topics: ["t"], sorce: "a")"#, "sorce"),
        ("a: Int @watch(topics: [1])", "String"),
        ("a: Int @watch", "topics"),
        (r#"a: Int @Watch(topics: ["t"])"#, "`@Watch` is not one of"),
        (r#"a(b: ID @match(path: "b")): Int"#, "needs @watch"),
    ];
    let on_arguments = [
        (r#"b: ID @match(path: "a..b")"#, "invalid path `a..b`"),
        (r#"b: ID @match(path: "$header.a")"#, "$headers.NAME"),
        (r#"b: ID @match(pth: "b")"#, "pth"),
        (r#"b: ID @mach(path: "b")"#, "`@mach` is not one of"),
        (r#"b: [I] @match(path: "b")"#, "`I` is an input object"),
        ("b: Int @after", "type String"),
        ("b: [String] @after", "type String"),
        ("b: String @after, c: String @after", "only one"),
        (r#"b: String @after @match(path: "b")"#, "cannot share"),
    ];
    let elsewhere = [
        (
            r#"type A { a: Int @watch(topics: ["t"]) }"#,
            "subscription type",
        ),
        (r#"type A { a: ID @match(path: "a") }"#, "not supported"),
        ("type A { a: String! @cursor(previous: true) }", "nullable"),
        ("type A { a: String @cursor(prev: true) }", "prev"),
        ("type A { a: Int @cursor }", "type String"),
        (
            r#"type A { a: String @cursor @from(path: "a") }"#,
            "cannot share",
        ),
        (
            r#"type A { a: String @from(path: "a[0]") }"#,
            "crosses lists",
        ),
        ("type Query { a: String @cursor(previous: true) }", "head"),
        ("type A { a: Missing }", "Missing"),
        ("type A { a: }", "syntax error"),
        (
            r#"directive @watch(source: String = "kafka") on FIELD_DEFINITION"#,
            "differs",
        ),
    ];
    let extend = |field: &str| format!("extend type Subscription {{ {field} }}");
    let watched = |arguments| extend(&format!(r#"a({arguments}): Int @watch(topics: ["t"])"#));
    let cases = (on_subscription
        .map(|(field, cause)| (extend(field), cause))
        .into_iter())
    .chain(on_arguments.map(|(arguments, cause)| (watched(arguments), cause)))
    .chain(elsewhere.map(|(line, cause)| (line.to_owned(), cause)));
    for (line, cause) in cases {
        let message = error(&format!("\u{feff}{TICK}\r\ninput I {{ a: ID }}\r\n{line}"));
        assert!(message.starts_with("shop.graphql:3:"), "{line}: {message}");
        assert_contains(&message, cause);
    }
}

#[test]
fn a_schema_must_watch_something() {
    let message = error("type Query { a: Int }\ntype Subscription { a: Int }");
    assert_contains(
        &message,
        "shop.graphql:2:6: no subscription field has @watch",
    );
    assert_contains(
        &error("type Query { a: Int }"),
        "shop.graphql:1:1: no subscription field",
    );
    assert_contains(&error(""), "shop.graphql:1:1: ");
}
