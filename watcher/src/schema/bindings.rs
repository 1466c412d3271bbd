//! Reads our directives out of a valid schema, and refuses uses that could not work.

use std::{
    collections::{BTreeMap, BTreeSet},
    slice,
    sync::Arc,
};

use apollo_compiler::{
    Name, Node, Schema,
    ast::{Directive, FieldDefinition, InputValueDefinition, OperationType},
    parser::SourceSpan,
    schema::{ExtendedType, ObjectType},
};
use foldhash::HashMap;

use super::{
    Topic,
    error::Misuse,
    filter::{Comparison, Selector},
    limits::MAX_INITIAL_OPTIONS,
    path::Path,
    shape::Source,
};

const DEFAULT_SOURCE: &str = "default";

#[derive(Default)]
pub(super) struct Bindings {
    /// With the first `@watch` that names each.
    pub topics: BTreeMap<Topic, Option<SourceSpan>>,
    /// By the name of the subscription field.
    pub watches: HashMap<Name, Arc<Watch>>,
    /// The fields that have `@from` or `@cursor`, by type and name.
    sources: HashMap<(Name, Name), Source>,
}

/// A subscription field with `@watch`.
pub(super) struct Watch {
    pub field: Name,
    pub topics: Arc<[Topic]>,
    /// By argument.
    pub matches: Vec<(Name, Arc<Selector>)>,
    /// Whether each of those may be left out.
    pub optional: Vec<bool>,
    pub after: Option<Name>,
    pub initial: bool,
}

impl Bindings {
    pub fn read(schema: &Schema) -> Result<Self, Misuse> {
        let mut bindings = Self::default();
        for (name, definition) in &schema.types {
            let fields = match definition {
                ExtendedType::Object(object) => &object.fields,
                ExtendedType::Interface(interface) => &interface.fields,
                _ => continue,
            };
            for field in fields.values() {
                bindings.read_field(schema, name, field)?;
            }
        }
        if bindings.watches.is_empty() {
            let root = schema.root_operation(OperationType::Subscription);
            let span = root.and_then(|name| schema.types.get(name)?.name().location());
            let cause = r#"no subscription field has @watch(topics: ["..."])"#;
            return Err(Misuse::new(span, cause));
        }
        Ok(bindings)
    }

    /// What `@from` or `@cursor` says about a field, on the object or else on its interfaces.
    pub fn source(&self, object: &ObjectType, field: &Name) -> Option<&Source> {
        let interfaces = object.implements_interfaces.iter().map(|it| &it.name);
        let mut owners = [&object.name].into_iter().chain(interfaces);
        owners.find_map(|owner| self.sources.get(&(owner.clone(), field.clone())))
    }

    fn read_field(
        &mut self,
        schema: &Schema,
        parent: &Name,
        field: &FieldDefinition,
    ) -> Result<(), Misuse> {
        let is_root = |operation| schema.root_operation(operation) == Some(parent);
        if let Some(directive) = field.directives.get("watch") {
            if !is_root(OperationType::Subscription) {
                let cause = format!("belongs on a field of the subscription type, not `{parent}`");
                return Err(misuse(directive, &cause));
            }
            let watch = read_watch(schema, field, directive)?;
            for topic in watch.topics.iter() {
                self.topics
                    .entry(topic.clone())
                    .or_insert(directive.location());
            }
            self.watches.insert(field.name.clone(), Arc::new(watch));
        } else if let Some(stray) = field.arguments.iter().find_map(|it| it.directives.first()) {
            return Err(misuse(stray, "needs @watch on the argument's field"));
        }

        let source = match (field.directives.get("from"), field.directives.get("cursor")) {
            (None, None) => return Ok(()),
            (Some(from), None) => Source::Path(read_path(from)?),
            (None, Some(cursor)) => {
                read_cursor(schema, field, cursor, is_root(OperationType::Query))?
            }
            (Some(from), Some(_)) => return Err(misuse(from, "cannot share a field with @cursor")),
        };
        let coordinate = (parent.clone(), field.name.clone());
        self.sources.insert(coordinate, source);
        Ok(())
    }
}

fn read_watch(
    schema: &Schema,
    field: &FieldDefinition,
    directive: &Node<Directive>,
) -> Result<Watch, Misuse> {
    let initial = directive.specified_argument_by_name("initial");
    let mut watch = Watch {
        field: field.name.clone(),
        initial: initial.and_then(|it| it.to_bool()) == Some(true),
        optional: Vec::new(),
        topics: read_topics(directive)?,
        matches: Vec::new(),
        after: None,
    };
    for argument in &field.arguments {
        if let Some(directive) = argument.directives.get("match") {
            let selector = Arc::new(read_match(schema, argument, directive)?);
            watch.matches.push((argument.name.clone(), selector));
            watch.optional.push(!argument.ty.is_non_null());
        }
        if let Some(after) = argument.directives.get("after") {
            if argument.ty.is_list() || argument.ty.inner_named_type() != "String" {
                return Err(misuse(after, "needs an argument of type String"));
            }
            if argument.directives.has("match") {
                return Err(misuse(after, "cannot share an argument with @match"));
            }
            if watch.after.replace(argument.name.clone()).is_some() {
                return Err(misuse(after, "may mark only one argument of a field"));
            }
        }
    }
    if watch.initial && watch.optional.iter().filter(|it| **it).count() > MAX_INITIAL_OPTIONS {
        let cause = format!(
            "with `initial: true` allows at most {MAX_INITIAL_OPTIONS} optional @match arguments"
        );
        return Err(misuse(directive, &cause));
    }
    Ok(watch)
}

fn read_topics(watch: &Node<Directive>) -> Result<Arc<[Topic]>, Misuse> {
    let checked = |name: Option<&str>| match name {
        Some(name) if !name.is_empty() && name.trim() == name => Ok(Arc::<str>::from(name)),
        _ => Err(misuse(
            watch,
            "has a name that is empty or padded with spaces",
        )),
    };
    let source = checked(text_argument(watch, "source").or(Some(DEFAULT_SOURCE)))?;
    let names = watch.specified_argument_by_name("topics");
    let names = names.map(|it| it.as_list().unwrap_or(slice::from_ref(it)));
    let mut topics = BTreeSet::new();
    for name in names.unwrap_or_default() {
        let (source, name) = (source.clone(), checked(name.as_str())?);
        topics.insert(Topic { source, name });
    }
    if topics.is_empty() {
        return Err(misuse(watch, "needs at least one topic"));
    }
    Ok(topics.into_iter().collect())
}

fn read_match(
    schema: &Schema,
    argument: &InputValueDefinition,
    directive: &Node<Directive>,
) -> Result<Selector, Misuse> {
    let type_name = argument.ty.inner_named_type();
    if schema.get_input_object(type_name).is_some() {
        let cause = format!("compares scalars and enums, and `{type_name}` is an input object");
        return Err(misuse(directive, &cause));
    }
    Ok(Selector {
        path: read_path(directive)?,
        comparison: Comparison::of_type(type_name),
    })
}

fn read_cursor(
    schema: &Schema,
    field: &FieldDefinition,
    cursor: &Node<Directive>,
    on_query: bool,
) -> Result<Source, Misuse> {
    let type_name = field.ty.inner_named_type();
    let holds_text = schema.get_scalar(type_name).is_some()
        && !matches!(type_name.as_str(), "Int" | "Float" | "Boolean");
    let previous = cursor.specified_argument_by_name("previous");
    let cause = if field.ty.is_list() || !holds_text {
        "needs a field of type String, ID or a custom scalar"
    } else if previous.and_then(|it| it.to_bool()) != Some(true) {
        return Ok(Source::Cursor);
    } else if on_query {
        "on a query field is the log's head, which has no `previous`"
    } else if field.ty.is_non_null() {
        "with `previous: true` needs a nullable field: the first event has none"
    } else {
        return Ok(Source::PreviousCursor);
    };
    Err(misuse(cursor, cause))
}

fn read_path(directive: &Node<Directive>) -> Result<Path, Misuse> {
    let text = text_argument(directive, "path").unwrap_or_default();
    text.parse().map_err(|cause| {
        misuse(
            directive,
            &format!("has the invalid path `{text}`: {cause}"),
        )
    })
}

fn text_argument<'a>(directive: &'a Directive, name: &str) -> Option<&'a str> {
    directive.specified_argument_by_name(name)?.as_str()
}

fn misuse(directive: &Node<Directive>, cause: &str) -> Misuse {
    Misuse::new(directive.location(), format!("@{} {cause}", directive.name))
}
