//! One request to one subgraph, and the fingerprint by which equal ones are recognised.

use std::sync::Arc;

use apollo_compiler::{
    Name, Node,
    ast::{DirectiveList, Value},
    collections::HashSet,
    executable::{Field, Operation, Selection, SelectionSet},
    response::{JsonMap, JsonValue},
};
use http::HeaderMap;
use sha2::{Digest, Sha256};

use super::Request;
use crate::{
    graph::{Graph, Subgraph},
    headers::SharingKey,
};

pub type Fingerprint = [u8; 32];

pub struct Fetch {
    pub subgraph: Arc<Subgraph>,
    pub request: Request,
    /// The root fields' names in the response.
    pub keys: Vec<Name>,
    /// Has taken in everything but the headers.
    digest: Sha256,
}

/// What the fetches of one operation have in common.
pub(super) struct Template<'a> {
    pub graph: &'a Graph,
    pub operation: Operation,
    pub variables: JsonMap,
    pub extensions: JsonMap,
}

impl Template<'_> {
    /// Asks `subgraph` for `fields`, with only the variables that they use.
    pub fn fetch(&self, subgraph: Arc<Subgraph>, fields: Vec<Node<Field>>) -> Fetch {
        let keys = fields
            .iter()
            .map(|field| field.response_key().clone())
            .collect();
        let mut operation = self.operation.clone();
        operation.selection_set.selections = fields.into_iter().map(Into::into).collect();
        let mut used = UsedVariables::default();
        used.directives(&operation.directives);
        used.selections(&operation.selection_set);
        operation
            .variables
            .retain(|variable| used.0.contains(&variable.name));
        operation.variables.sort_by(|a, b| a.name.cmp(&b.name));
        let values = operation.variables.iter().filter_map(|variable| {
            let (name, value) = self.variables.get_key_value(variable.name.as_str())?;
            Some((name.clone(), value.clone()))
        });
        let request = Request {
            query: operation.serialize().no_indent().to_string(),
            operation_name: operation.name.as_ref().map(ToString::to_string),
            variables: values.collect(),
            extensions: self.extensions.clone(),
        };

        // The name changes no result.
        operation.name = None;
        let mut digest = Sha256::new_with_prefix(self.graph.checksum);
        absorb(&mut digest, subgraph.name.as_bytes());
        absorb(
            &mut digest,
            operation.serialize().no_indent().to_string().as_bytes(),
        );
        let mut inputs = serde_json::json!([request.variables, request.extensions]);
        inputs.sort_all_objects();
        absorb(&mut digest, inputs.to_string().as_bytes());
        Fetch {
            subgraph,
            request,
            keys,
            digest,
        }
    }

    /// The value of a literal or a variable, if it is a string.
    pub fn string<'a>(&'a self, value: &'a Value) -> Option<&'a str> {
        match value {
            Value::Variable(name) => self.variables.get(name.as_str())?.as_str(),
            literal => literal.as_str(),
        }
    }

    pub fn is_null(&self, value: &Value) -> bool {
        match value {
            Value::Variable(name) => self
                .variables
                .get(name.as_str())
                .is_none_or(JsonValue::is_null),
            literal => literal.is_null(),
        }
    }
}

impl Fetch {
    /// Equal for fetches that a subgraph could not tell apart, as far as `key` cares.
    pub fn fingerprint(&self, headers: &HeaderMap, key: &SharingKey) -> Fingerprint {
        let mut digest = self.digest.clone();
        let mut headers: Vec<_> = headers
            .iter()
            .filter(|(name, _)| key.includes(name))
            .collect();
        headers.sort_by_key(|(name, _)| name.as_str());
        for (name, value) in headers {
            absorb(&mut digest, name.as_ref());
            absorb(&mut digest, value.as_bytes());
        }
        digest.finalize().into()
    }
}

/// The length keeps neighbouring parts from running into each other.
fn absorb(digest: &mut Sha256, part: &[u8]) {
    digest.update(part.len().to_le_bytes());
    digest.update(part);
}

#[derive(Default)]
struct UsedVariables(HashSet<Name>);

impl UsedVariables {
    fn selections(&mut self, set: &SelectionSet) {
        for selection in &set.selections {
            self.directives(selection.directives());
            match selection {
                Selection::Field(field) => {
                    field
                        .arguments
                        .iter()
                        .for_each(|argument| self.value(&argument.value));
                    self.selections(&field.selection_set);
                }
                Selection::InlineFragment(fragment) => self.selections(&fragment.selection_set),
                Selection::FragmentSpread(_) => {}
            }
        }
    }

    fn directives(&mut self, directives: &DirectiveList) {
        let arguments = directives.iter().flat_map(|directive| &directive.arguments);
        arguments.for_each(|argument| self.value(&argument.value));
    }

    fn value(&mut self, value: &Value) {
        match value {
            Value::Variable(name) => drop(self.0.insert(name.clone())),
            Value::List(items) => items.iter().for_each(|item| self.value(item)),
            Value::Object(fields) => fields.iter().for_each(|(_, item)| self.value(item)),
            _ => {}
        }
    }
}
