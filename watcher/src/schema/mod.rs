//! What a subgraph's SDL says about events: which topics feed a field, which events a subscriber
//! is owed, and what each looks like as a GraphQL response. Nothing here does I/O.
//!
//! [`Schema::prepare`] turns an operation into a [`Filter`] and a [`Shape`], neither of which
//! refers to the schema again. An [`Index`] of filters finds the subscribers of an [`Event`], and
//! a shape renders it as a [`Payload`], once for everybody who shares that shape.

mod bindings;
mod collect;
mod compile;
mod document;
mod error;
mod event;
mod explain;
mod filter;
mod index;
mod initial;
mod inputs;
mod intern;
mod json;
pub mod limits;
mod path;
mod payload;
mod prepare;
mod query;
mod render;
mod scalar;
mod sdl;
mod shape;
#[cfg(test)]
mod tests;

use std::{path::Path, sync::Arc};

use apollo_compiler::validation::Valid;

pub use self::{
    error::{OperationError, SchemaError},
    event::{Event, InvalidEvent},
    filter::Filter,
    index::Index,
    initial::{Initial, Slot},
    path::{InvalidPath, check_path},
    payload::Payload,
    prepare::{Operation, Prepared},
    shape::Shape,
};

/// A topic on one of the named sources.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Topic {
    pub source: Arc<str>,
    pub name: Arc<str>,
}

/// A subgraph's schema, with its directives checked.
pub struct Schema {
    types: Valid<apollo_compiler::Schema>,
    /// The answer to `_service { sdl }`.
    service_sdl: String,
    bindings: bindings::Bindings,
    compiler: compile::Compiler,
    plans: prepare::Plans,
    forced_selectors: intern::Interner<filter::Selector>,
}

impl Schema {
    /// Reads SDL as a subgraph has it. `file` is only named in errors.
    pub fn parse(sdl: &str, file: &Path) -> Result<Schema, SchemaError> {
        let (types, service_sdl) = sdl::load(sdl, file)?;
        let bindings = bindings::Bindings::read(&types)
            .map_err(|misuse| misuse.locate(file, &types.sources))?;
        Ok(Schema {
            compiler: compile::Compiler::new(&types),
            types,
            service_sdl,
            bindings,
            plans: Default::default(),
            forced_selectors: Default::default(),
        })
    }

    /// Every topic that some field watches, once.
    pub fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.bindings.topics.keys()
    }

    /// An error at the `@watch` that names `topic`.
    pub fn blame(&self, topic: &Topic, file: &Path, cause: impl ToString) -> SchemaError {
        let span = self.bindings.topics.get(topic).copied().flatten();
        error::Misuse::new(span, cause.to_string()).locate(file, &self.types.sources)
    }

    /// The SDL, with the definitions of our directives.
    pub fn sdl(&self) -> &str {
        &self.service_sdl
    }
}

impl std::fmt::Debug for Schema {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Schema")
            .field("topics", &self.bindings.topics.keys())
            .finish_non_exhaustive()
    }
}
