//! Parses the schema that an Avro value was written with.

use std::collections::VecDeque;

use apache_avro::{
    Schema as Type,
    schema::{Names, NamesRef, ResolvedSchema},
};
use serde_json::Value;

/// The schema, and every named type in it and in its references.
pub fn parse(text: &str, references: &[String]) -> Result<(Type, Names), String> {
    let references = references.iter().map(|it| without_defaults(it));
    let references = references.collect::<Result<Vec<_>, _>>()?;
    let parsed = Type::parse_str_with_list(&without_defaults(text)?, references);
    let (root, others) = parsed.map_err(|error| error.to_string())?;
    let names = resolve(others.iter().chain([&root]).collect());
    Ok((root, names.map_err(|error| error.to_string())?))
}

/// Reading with the writer's schema needs no defaults, and the parser refuses some that registries
/// accept.
fn without_defaults(text: &str) -> Result<String, String> {
    fn strip(json: &mut Value) {
        match json {
            Value::Array(items) => items.iter_mut().for_each(strip),
            Value::Object(members) => {
                members.remove("default");
                members.values_mut().for_each(strip);
            }
            _ => {}
        }
    }
    let mut json: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    strip(&mut json);
    Ok(json.to_string())
}

/// A schema resolves only after those it uses, and they come in any order.
fn resolve(schemas: Vec<&Type>) -> Result<Names, apache_avro::Error> {
    let (mut waiting, mut known) = (VecDeque::from(schemas), NamesRef::new());
    let mut failures = 0;
    while let Some(schema) = waiting.pop_front() {
        match ResolvedSchema::new_with_known_schemata(vec![schema], None, &known) {
            Ok(resolved) => {
                known.extend(resolved.get_names().clone());
                failures = 0;
            }
            Err(error) if failures > waiting.len() => return Err(error),
            Err(_) => {
                waiting.push_back(schema);
                failures += 1;
            }
        }
    }
    let owned = known.into_iter().map(|(name, it)| (name, it.clone()));
    Ok(owned.collect())
}
