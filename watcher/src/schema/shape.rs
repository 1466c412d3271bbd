//! A selection with everything resolved that does not depend on the event: fragments, `@skip`,
//! `@include`, types and paths. Arguments are no part of it.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use apollo_compiler::Name;

use super::path::Path;

/// How to turn an event into a response. One schema gives equal shapes the same `Arc`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub(super) root: Field,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Field {
    pub response_key: Box<str>,
    /// `Type.field`, for error messages.
    pub coordinate: Box<str>,
    pub source: Source,
    pub output: Output,
}

/// Where a field's value comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    /// The parent's member of this name. Unlike a path, it crosses no list.
    Member(Name),
    Path(Path),
    Typename(Name),
    Cursor,
    PreviousCursor,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Output {
    pub non_null: bool,
    pub kind: Kind,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    List(Box<Output>),
    Leaf(Leaf),
    Composite(Shared<Composite>),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Leaf {
    Int,
    Float,
    String,
    Boolean,
    Id,
    Enum(Shared<Enum>),
    Custom,
}

#[derive(Debug)]
pub(super) struct Enum {
    pub name: Name,
    /// Sorted.
    pub values: Box<[Name]>,
}

impl Enum {
    pub fn contains(&self, value: &str) -> bool {
        let place = self.values.binary_search_by(|it| it.as_str().cmp(value));
        place.is_ok()
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Composite {
    Object(Box<[Field]>),
    Abstract {
        name: Name,
        /// The fields of each type that it may be, sorted by that type's name.
        variants: Box<[(Name, Box<[Field]>)]>,
    },
}

/// A part that exists only once, and so compares by address. Nested abstract types share their
/// parts many times over, and comparing by content would visit them as often.
#[derive(Debug)]
pub(super) struct Shared<T>(pub Arc<T>);

impl<T> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Eq for Shared<T> {}

impl<T> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}
