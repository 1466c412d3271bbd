//! Which events a subscription is owed.
//!
//! Both sides of a comparison are first put into one canonical text for the argument's type, so
//! matching is equality of strings and can be hashed.

use std::{borrow::Cow, collections::BTreeMap, slice, sync::Arc};

use smallvec::SmallVec;

use super::{
    Topic,
    error::OperationError,
    event::Event,
    intern::Interner,
    json::{Items, Json},
    limits::{MAX_FORCED_PATHS, MAX_MATCH_VALUE_BYTES, MAX_MATCH_VALUES},
    path::{Found, Path},
    scalar,
};

/// Topics, and conditions that must all hold. Clones share their memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter(Arc<Parts>);

#[derive(Debug, PartialEq, Eq)]
struct Parts {
    topics: Arc<[Topic]>,
    conditions: Box<[Condition]>,
}

impl Filter {
    pub(super) fn new(topics: Arc<[Topic]>, conditions: Vec<Condition>) -> Self {
        let conditions = conditions.into();
        Self(Arc::new(Parts { topics, conditions }))
    }

    /// The topics of the subscription's field, each once.
    pub fn topics(&self) -> &[Topic] {
        &self.0.topics
    }

    /// The values that it names, by path.
    pub fn matches(&self) -> BTreeMap<String, Vec<String>> {
        let mut matches = BTreeMap::<_, Vec<_>>::new();
        for condition in self.conditions() {
            let values = matches
                .entry(condition.selector.path.to_string())
                .or_default();
            values.extend(condition.values().iter().map(|value| value.to_string()));
            values.sort();
            values.dedup();
        }
        matches
    }

    pub(super) fn conditions(&self) -> &[Condition] {
        &self.0.conditions
    }
}

/// How values compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Comparison {
    Id,
    Number,
    Boolean,
    /// Strings, enums and custom scalars.
    Text,
}

impl Comparison {
    pub fn of_type(name: &str) -> Self {
        match name {
            "ID" => Self::Id,
            "Int" | "Float" => Self::Number,
            "Boolean" => Self::Boolean,
            _ => Self::Text,
        }
    }

    fn canonical(self, value: &Json) -> Option<Cow<'_, str>> {
        match (self, value) {
            (Self::Number, _) => Some(scalar::number_text(&scalar::float(value)?).into()),
            // Keys and headers can only say `true` as text.
            (Self::Boolean, Json::Text(text)) => Some(Cow::Borrowed(text)),
            (Self::Boolean, _) => Some(scalar::boolean(value)?.to_string().into()),
            // Its digits may now be those of somebody else's id.
            _ if scalar::is_rounded(value) => None,
            (Self::Id, _) => scalar::id(value),
            (Self::Text, _) => scalar::string(value),
        }
    }
}

/// The event's side of a condition.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Selector {
    pub path: Path,
    pub comparison: Comparison,
}

/// What a selector finds in an event: canonical, sorted and distinct.
pub(super) type Selected<'a> = SmallVec<[Cow<'a, str>; 1]>;

impl Selector {
    pub fn select<'a>(&self, event: &'a Event) -> Selected<'a> {
        let mut values = Selected::new();
        let mut add = |value| values.extend(self.comparison.canonical(value));
        match self.path.find(&event.body, event) {
            Found::One(end) => end.for_each_item(&mut add),
            Found::Many { ends, .. } => ends.iter().for_each(|end| end.for_each_item(&mut add)),
        }
        values.sort_unstable();
        values.dedup();
        values
    }
}

/// Holds when the selector finds any of the values.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Condition {
    pub selector: Arc<Selector>,
    values: Values,
}

/// Canonical, sorted and distinct. The usual single value is spared an allocation.
#[derive(Debug, PartialEq, Eq)]
enum Values {
    One(Box<str>),
    Any(Box<[Box<str>]>),
}

impl Condition {
    /// Nulls in `items` stand for nothing. The error continues a sentence that names their origin.
    pub fn new(selector: Arc<Selector>, items: &[Cow<'_, Json>]) -> Result<Self, String> {
        if items.len() > MAX_MATCH_VALUES {
            return Err(format!("has more than {MAX_MATCH_VALUES} values"));
        }
        let mut texts = items.iter().filter_map(|item| item.as_str());
        if texts.any(|text| text.len() > MAX_MATCH_VALUE_BYTES) {
            return Err(format!(
                "has a value longer than {MAX_MATCH_VALUE_BYTES} bytes"
            ));
        }
        let mut values = items
            .iter()
            .filter(|item| ***item != Json::Null)
            .map(|item| selector.comparison.canonical(item).map(Box::from))
            .collect::<Option<SmallVec<[Box<str>; 1]>>>()
            .ok_or("cannot be compared: use strings or whole numbers of up to 64 bits")?;
        values.sort_unstable();
        values.dedup();
        let values = match values.len() {
            1 => Values::One(values.remove(0)),
            _ => Values::Any(values.into_boxed_slice()),
        };
        Ok(Self { selector, values })
    }

    pub fn values(&self) -> &[Box<str>] {
        match &self.values {
            Values::One(value) => slice::from_ref(value),
            Values::Any(values) => values,
        }
    }

    /// Walks the shorter side and searches the longer.
    pub fn holds(&self, found: &[Cow<'_, str>]) -> bool {
        let wanted = self.values();
        if wanted.len() < found.len() {
            wanted.iter().any(|value| contains(found, value))
        } else {
            found.iter().any(|value| contains(wanted, value))
        }
    }
}

fn contains(sorted: &[impl AsRef<str>], value: &str) -> bool {
    sorted.binary_search_by(|it| it.as_ref().cmp(value)).is_ok()
}

/// Reads a record's `match`. It fails closed: every path gives a condition, or all is refused.
pub(super) fn forced_conditions(
    text: &str,
    selectors: &Interner<Selector>,
) -> Result<Vec<Condition>, OperationError> {
    let refuse = |cause: String| OperationError::new(format!("the forced match {cause}"));
    let Ok(Json::Object(members)) = Json::parse(text) else {
        return Err(refuse("is not a JSON object".into()));
    };
    if members.iter().len() > MAX_FORCED_PATHS {
        return Err(refuse(format!("has more than {MAX_FORCED_PATHS} paths")));
    }
    let conditions = members.iter().map(|(name, wanted)| {
        let selector = selectors.intern(Selector {
            path: name
                .parse()
                .map_err(|cause| refuse(format!("on `{name}` is invalid: {cause}")))?,
            comparison: Comparison::Id,
        });
        let mut ids = Items::new();
        wanted.for_each_item(&mut |id| ids.push(Cow::Borrowed(id)));
        // An empty id is what a missing claim or header turns into, so it is nobody's.
        ids.retain(|id| id.as_str() != Some(""));
        Condition::new(selector, &ids).map_err(|cause| refuse(format!("on `{name}` {cause}")))
    });
    conditions.collect()
}
