//! Joins the answers of several subgraphs into one response, by GraphQL's rules for null.

use std::collections::HashMap;

use apollo_compiler::{Name, collections::IndexMap, response::ExecutionResponse};
use bytes::Bytes;
use serde::Serialize;
use serde_json::{
    Map, Value, json,
    value::{RawValue, to_raw_value},
};

use super::{Answer, Outcome};

pub struct Merger {
    /// Each root field's response key, in order, and whether it may be null.
    roots: IndexMap<Name, bool>,
    values: HashMap<String, Box<RawValue>>,
    errors: Vec<Value>,
    extensions: Map<String, Value>,
    nulled: bool,
}

#[derive(Serialize)]
struct Merged<'a> {
    data: Option<IndexMap<&'a str, Option<&'a RawValue>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<Value>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    extensions: Map<String, Value>,
}

impl Merger {
    pub fn new(roots: IndexMap<Name, bool>, local: Option<ExecutionResponse>) -> Self {
        let (data, errors) = local
            .map(|local| (local.data, local.errors))
            .unwrap_or_default();
        let values = data
            .iter()
            .flatten()
            .filter_map(|(key, value)| Some((key.as_str().to_owned(), to_raw_value(value).ok()?)));
        Self {
            roots,
            values: values.collect(),
            errors: errors.iter().map(|error| json!(error)).collect(),
            extensions: Map::new(),
            nulled: false,
        }
    }

    /// Takes in the outcome of the fetch for the root fields `keys`.
    pub fn add(&mut self, keys: &[Name], outcome: Outcome) {
        let mut data: HashMap<String, Option<Box<RawValue>>> = HashMap::new();
        match outcome {
            Ok(body) => {
                let answer = Answer::read(&body);
                let fields = answer
                    .data
                    .and_then(|data| serde_json::from_str(data.get()).ok());
                data = fields.unwrap_or_default();
                self.errors.extend(answer.errors.unwrap_or_default());
                self.extensions
                    .extend(answer.extensions.unwrap_or_default());
            }
            Err(refusal) => self.errors.extend(refusal.errors),
        }
        for key in keys {
            if let Some((key, Some(value))) = data.remove_entry(key.as_str()) {
                self.values.insert(key, value);
            } else if !self.values.contains_key(key.as_str()) {
                self.nulled |= self.roots.get(key) == Some(&false);
            }
        }
    }

    /// Whether a non-null field has failed, which makes all of `data` null.
    pub fn is_nulled(&self) -> bool {
        self.nulled
    }

    pub fn finish(self) -> Bytes {
        let value = |key: &str| self.values.get(key).map(AsRef::as_ref);
        let data = self.roots.keys().map(|key| (key.as_str(), value(key)));
        let merged = Merged {
            data: (!self.nulled).then(|| data.collect()),
            errors: self.errors,
            extensions: self.extensions,
        };
        serde_json::to_vec(&merged)
            .expect("JSON values with string keys serialize")
            .into()
    }
}
