//! A read-only JSON tree. Unlike `serde_json::Value` it builds no hash table per object, and no
//! key has a special meaning to it.

use std::{borrow::Cow, fmt};

use serde::{
    Serialize, Serializer,
    de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor},
};
use serde_json::Number;
use smallvec::SmallVec;

use super::limits::MAX_JSON_DEPTH;

/// Objects with more members than this are sorted and searched by halves.
const MAX_SCANNED_MEMBERS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Json {
    Null,
    Bool(bool),
    Number(Number),
    Text(Box<str>),
    List(Vec<Json>),
    Object(Members),
}

/// Values that are not lists. Mostly there is one.
pub(super) type Items<'a> = SmallVec<[Cow<'a, Json>; 1]>;

impl Json {
    pub fn parse(text: &str) -> serde_json::Result<Json> {
        let mut parser = serde_json::Deserializer::from_str(text);
        let json = Reader { depth: 0 }.deserialize(&mut parser)?;
        parser.end()?;
        Ok(json)
    }

    pub fn get(&self, key: &str) -> Option<&Json> {
        match self {
            Json::Object(members) => members.get(key),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Json::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Visits this value or, if it is a list, what it holds at any depth.
    pub fn for_each_item<'a>(&'a self, visit: &mut impl FnMut(&'a Json)) {
        match self {
            Json::List(items) => items.iter().for_each(|item| item.for_each_item(visit)),
            single => visit(single),
        }
    }
}

/// An object's members. Where a key repeats, the last one counts, as in JavaScript.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Members(Vec<(Box<str>, Json)>);

impl Members {
    pub fn new(mut members: Vec<(Box<str>, Json)>) -> Self {
        if members.len() > MAX_SCANNED_MEMBERS {
            members.sort_by(|a, b| a.0.cmp(&b.0));
        }
        Self(members)
    }

    pub fn get(&self, key: &str) -> Option<&Json> {
        let mut candidates = self.0.as_slice();
        if candidates.len() > MAX_SCANNED_MEMBERS {
            let end = candidates.partition_point(|(name, _)| **name <= *key);
            candidates = &candidates[end.saturating_sub(1)..end];
        }
        let (_, value) = candidates.iter().rfind(|(name, _)| **name == *key)?;
        Some(value)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Json)> {
        self.0.iter().map(|(name, value)| (&**name, value))
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Json::Null => serializer.serialize_unit(),
            Json::Bool(value) => value.serialize(serializer),
            Json::Number(value) => value.serialize(serializer),
            Json::Text(value) => value.serialize(serializer),
            Json::List(items) => items.serialize(serializer),
            Json::Object(members) => serializer.collect_map(members.iter()),
        }
    }
}

/// Appends a value as JSON.
pub(super) fn write(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("a Vec takes every byte, and all keys are text");
}

#[derive(Clone, Copy)]
struct Reader {
    depth: usize,
}

impl Reader {
    fn nested<E: de::Error>(self) -> Result<Self, E> {
        let depth = self.depth + 1;
        if depth > MAX_JSON_DEPTH {
            return Err(E::custom(format_args!(
                "nested more than {MAX_JSON_DEPTH} levels deep"
            )));
        }
        Ok(Self { depth })
    }
}

impl<'de> DeserializeSeed<'de> for Reader {
    type Value = Json;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<Json, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json, E> {
        Ok(Json::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json, E> {
        Ok(Json::Number(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json, E> {
        Ok(Json::Number(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json, E> {
        Ok(Number::from_f64(value).map_or(Json::Null, Json::Number))
    }

    fn visit_str<E>(self, value: &str) -> Result<Json, E> {
        Ok(Json::Text(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Json, A::Error> {
        let nested = self.nested()?;
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(nested)? {
            items.push(item);
        }
        Ok(Json::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Json, A::Error> {
        let nested = self.nested()?;
        let mut members = Vec::new();
        while let Some(key) = object.next_key()? {
            members.push((key, object.next_value_seed(nested)?));
        }
        Ok(Json::Object(Members::new(members)))
    }
}
