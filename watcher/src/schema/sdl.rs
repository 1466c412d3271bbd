//! Turns SDL as subgraphs have it into a valid schema.
//!
//! Federation's directives, under whatever names they were imported, and everybody else's mean
//! nothing to the watcher, so they are dropped instead of being resolved. What remains is
//! validated in full, against our own definitions of our directives.

use std::path::Path;

use apollo_compiler::{
    Node, Schema,
    ast::{
        Definition, Directive, DirectiveDefinition, DirectiveList, DirectiveLocation, Document,
        FieldDefinition, InputValueDefinition, OperationType,
    },
    schema::SchemaBuilder,
    validation::{DiagnosticList, Valid},
};

use super::error::{Misuse, SchemaError};

const OURS: [&str; 5] = ["watch", "match", "after", "cursor", "from"];

const DEFINITIONS: &str = r#"
directive @watch(topics: [String!]!, source: String = "default", initial: Boolean = false) on FIELD_DEFINITION
directive @match(path: String!) on ARGUMENT_DEFINITION
directive @after on ARGUMENT_DEFINITION
directive @cursor(previous: Boolean = false) on FIELD_DEFINITION
directive @from(path: String!) on FIELD_DEFINITION
"#;

/// The name under which added definitions are parsed.
const ADDED: &str = "watcher.graphql";

/// Returns the schema, and the SDL with the definitions of our directives that it lacked.
pub(super) fn load(sdl: &str, file: &Path) -> Result<(Valid<Schema>, String), SchemaError> {
    let invalid = |errors: DiagnosticList| SchemaError::from_diagnostics(file, &errors);
    let sdl = sdl.strip_prefix('\u{feff}').unwrap_or(sdl);
    let mut document = Document::parse(sdl, file).map_err(|it| invalid(it.errors))?;
    let ours = Document::parse(DEFINITIONS, ADDED).map_err(|it| invalid(it.errors))?;

    let mut service_sdl = sdl.to_owned();
    for standard in directive_definitions(&ours) {
        match directive_definitions(&document).find(|it| it.name == standard.name) {
            None => service_sdl.push_str(&format!("\n{standard}\n")),
            Some(given) => check_definition(given, standard)
                .map_err(|it| it.locate(file, &document.sources))?,
        }
    }
    drop_foreign_directives(&mut document).map_err(|it| it.locate(file, &document.sources))?;

    let builder = Schema::builder()
        .adopt_orphan_extensions()
        .ignore_builtin_redefinitions()
        .add_ast(&document)
        .add_ast(&ours);
    let mut schema = build_with_service(builder).map_err(invalid)?;
    let lists_roots = |it: &Definition| matches!(it, Definition::SchemaDefinition(_));
    let default_name = OperationType::Subscription.default_type_name();
    if !document.definitions.iter().any(lists_roots) && schema.get_object(&default_name).is_some() {
        let roots = schema.schema_definition.make_mut();
        roots.subscription.get_or_insert(default_name.into());
    }
    let schema = schema.validate().map_err(|it| invalid(it.errors))?;
    Ok((schema, service_sdl))
}

fn directive_definitions(document: &Document) -> impl Iterator<Item = &Node<DirectiveDefinition>> {
    let definitions = document.definitions.iter();
    definitions.filter_map(Definition::as_directive_definition)
}

/// Frameworks print our definitions with small differences, which are harmless unless they
/// promise an argument or a default that the watcher does not have.
fn check_definition(
    given: &DirectiveDefinition,
    standard: &DirectiveDefinition,
) -> Result<(), Misuse> {
    for argument in &given.arguments {
        let default = argument.default_value.as_ref().filter(|it| !it.is_null());
        let agrees = standard
            .argument_by_name(&argument.name)
            .is_some_and(|ours| default.is_none() || default == ours.default_value.as_ref());
        if !agrees {
            let cause = format!("this definition differs from the watcher's: {standard}");
            return Err(Misuse::new(argument.location(), cause));
        }
    }
    Ok(())
}

/// Adds `_service`, and with it the Query type that a subgraph may lack.
fn build_with_service(mut builder: SchemaBuilder) -> Result<Schema, DiagnosticList> {
    let given = builder.clone().build().map_err(|it| it.errors)?;
    let query = given.root_operation(OperationType::Query).cloned();
    let query = query.unwrap_or(OperationType::Query.default_type_name());
    if given.type_field(&query, "_service").is_err() {
        let field = format!("extend type {query} {{ _service: _Service! }}");
        builder = builder.parse(field, ADDED);
    }
    if !given.types.contains_key("_Service") {
        builder = builder.parse("type _Service { sdl: String! }", ADDED);
    }
    let mut schema = builder.build().map_err(|it| it.errors)?;
    let roots = schema.schema_definition.make_mut();
    roots.query.get_or_insert(query.into());
    Ok(schema)
}

fn drop_foreign_directives(document: &mut Document) -> Result<(), Misuse> {
    let declared: Vec<_> = directive_definitions(document)
        .map(|it| it.name.clone())
        .collect();
    // Operations may use a directive, so the definitions of those stay.
    document.definitions.retain(|definition| {
        definition.as_directive_definition().is_none_or(|it| {
            !OURS.contains(&it.name.as_str()) && it.locations.iter().any(is_in_operations)
        })
    });
    let mut misspelt = None;
    for definition in &mut document.definitions {
        visit_directives(definition, &mut |directives, on_argument| {
            let suspect = directives
                .iter()
                .find(|it| !declared.contains(&it.name) && resembles_ours(it, on_argument));
            misspelt = misspelt.take().or(suspect.cloned());
            directives.retain(|it| OURS.contains(&it.name.as_str()));
        });
    }
    misspelt.map_or(Ok(()), |directive| {
        let cause = format!(
            "`@{}` is not one of the watcher's directives (@{}); define it if it is your own",
            directive.name,
            OURS.join(", @"),
        );
        Err(Misuse::new(directive.location(), cause))
    })
}

/// Ignoring a misspelt `@match` would send every event to every subscriber.
fn resembles_ours(directive: &Directive, on_argument: bool) -> bool {
    let name = directive.name.as_str();
    let bare = name.rsplit("__").next().unwrap_or(name);
    let takes_path = on_argument && directive.specified_argument_by_name("path").is_some();
    !OURS.contains(&name) && (takes_path || OURS.iter().any(|it| it.eq_ignore_ascii_case(bare)))
}

fn is_in_operations(location: &DirectiveLocation) -> bool {
    use DirectiveLocation::*;
    matches!(
        location,
        Query | Mutation | Subscription | Field | VariableDefinition
    ) || matches!(
        location,
        FragmentDefinition | FragmentSpread | InlineFragment
    )
}

/// Takes a list of directives, and whether they are on an argument.
type Visit<'a> = dyn FnMut(&mut DirectiveList, bool) + 'a;

fn visit_directives(definition: &mut Definition, visit: &mut Visit<'_>) {
    // Each kind of definition is a type of its own, with no trait in common.
    macro_rules! walk {
        ($node:ident $(, $children:ident => $visit_child:expr)?) => {{
            let node = $node.make_mut();
            visit(&mut node.directives, false);
            $(node.$children.iter_mut().map(Node::make_mut).for_each($visit_child);)?
        }};
    }
    use Definition::*;
    match definition {
        SchemaDefinition(it) => walk!(it),
        SchemaExtension(it) => walk!(it),
        ScalarTypeDefinition(it) => walk!(it),
        ScalarTypeExtension(it) => walk!(it),
        UnionTypeDefinition(it) => walk!(it),
        UnionTypeExtension(it) => walk!(it),
        ObjectTypeDefinition(it) => walk!(it, fields => |field| visit_field(field, visit)),
        ObjectTypeExtension(it) => walk!(it, fields => |field| visit_field(field, visit)),
        InterfaceTypeDefinition(it) => walk!(it, fields => |field| visit_field(field, visit)),
        InterfaceTypeExtension(it) => walk!(it, fields => |field| visit_field(field, visit)),
        EnumTypeDefinition(it) => walk!(it, values => |it| visit(&mut it.directives, false)),
        EnumTypeExtension(it) => walk!(it, values => |it| visit(&mut it.directives, false)),
        InputObjectTypeDefinition(it) => walk!(it, fields => |it| visit(&mut it.directives, false)),
        InputObjectTypeExtension(it) => walk!(it, fields => |it| visit(&mut it.directives, false)),
        DirectiveDefinition(it) => visit_arguments(&mut it.make_mut().arguments, visit),
        OperationDefinition(_) | FragmentDefinition(_) => {}
    }
}

fn visit_field(field: &mut FieldDefinition, visit: &mut Visit<'_>) {
    visit(&mut field.directives, false);
    visit_arguments(&mut field.arguments, visit);
}

fn visit_arguments(arguments: &mut [Node<InputValueDefinition>], visit: &mut Visit<'_>) {
    for argument in arguments {
        visit(&mut argument.make_mut().directives, true);
    }
}
