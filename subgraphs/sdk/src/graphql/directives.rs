//! Watcher's schema directives, for `#[graphql(directive = NAME::apply(..))]` on a field.
//!
//! async-graphql cannot put a directive on a subscription's argument, so [`match_argument`] and
//! [`after_argument`] go on the field and name the argument. The SDL has them in the right place.

#![allow(non_camel_case_types)]

use std::borrow::Cow;

use async_graphql::{
    TypeDirective, Value,
    registry::{
        MetaDirectiveInvocation as Invocation, Registry,
        location_traits::Directive_At_FIELD_DEFINITION,
    },
};

/// The parameter that tells [`Watched`](super::Watched) which argument a directive belongs on.
pub(super) const TARGET: &str = "argument";

/// The definitions. Their generated `apply` wants owned values, and every optional one spelt out.
#[allow(dead_code)]
mod defined {
    use async_graphql::TypeDirective;

    #[TypeDirective(location = "FieldDefinition")]
    pub fn watch(
        topics: Vec<String>,
        #[graphql(default_with = "Some(\"default\".to_owned())")] source: Option<String>,
        #[graphql(default_with = "Some(false)")] initial: Option<bool>,
    ) {
    }

    #[TypeDirective(name = "match", location = "ArgumentDefinition")]
    pub fn matching(path: String) {}

    #[TypeDirective(location = "ArgumentDefinition")]
    pub fn after() {}

    #[TypeDirective(location = "FieldDefinition")]
    pub fn cursor(#[graphql(default_with = "Some(false)")] previous: Option<bool>) {}

    #[TypeDirective(location = "FieldDefinition")]
    pub fn from(path: String) {}
}

macro_rules! directive {
    ($(#[$doc:meta])* $name:ident is $definition:ident, $($apply:tt)*) => {
        $(#[$doc])*
        pub struct $name;

        impl $name {
            /// Applies the directive to a field.
            pub $($apply)*
        }

        impl Directive_At_FIELD_DEFINITION for $name {}

        impl TypeDirective for $name {
            fn name(&self) -> Cow<'static, str> {
                defined::$definition.name()
            }

            fn register(&self, registry: &mut Registry) {
                defined::$definition.register(registry);
            }
        }
    };
}

directive! {
    /// `@watch(topics:)`: the topics that feed a subscription field.
    watch is watch,
    fn apply<const N: usize>(topics: [&str; N]) -> Invocation {
        watching(&topics, None, None)
    }
}

directive! {
    /// `@watch(topics:, source:)`: the same, on a named `--source`.
    watch_source is watch,
    fn apply<const N: usize>(source: &str, topics: [&str; N]) -> Invocation {
        watching(&topics, Some(source), None)
    }
}

directive! {
    /// `@watch(topics:, initial: true)`: a subscriber starts with the latest event that matches.
    watch_initial is watch,
    fn apply<const N: usize>(topics: [&str; N]) -> Invocation {
        watching(&topics, None, Some(true))
    }
}

directive! {
    /// `@watch(topics:, source:, initial: true)`: the same, on a named `--source`.
    watch_source_initial is watch,
    fn apply<const N: usize>(source: &str, topics: [&str; N]) -> Invocation {
        watching(&topics, Some(source), Some(true))
    }
}

directive! {
    /// `@match(path:)` on the named argument: events must have its value at `path`.
    match_argument is matching,
    fn apply(argument: &str, path: &str) -> Invocation {
        aimed_at(argument, defined::matching::apply(path.to_owned()))
    }
}

directive! {
    /// `@after` on the named argument: the cursor to resume from.
    after_argument is after,
    fn apply(argument: &str) -> Invocation {
        aimed_at(argument, defined::after::apply())
    }
}

directive! {
    /// `@cursor`: the event's cursor or, on a Query field, the log's head.
    cursor is cursor,
    fn apply() -> Invocation {
        defined::cursor::apply(None)
    }
}

directive! {
    /// `@cursor(previous: true)`: the cursor of the event delivered before this one.
    previous_cursor is cursor,
    fn apply() -> Invocation {
        defined::cursor::apply(Some(true))
    }
}

directive! {
    /// `@from(path:)`: where in the event the field's value is.
    from is from,
    fn apply(path: &str) -> Invocation {
        defined::from::apply(path.to_owned())
    }
}

fn watching(topics: &[&str], source: Option<&str>, initial: Option<bool>) -> Invocation {
    let topics = topics.iter().map(|&topic| topic.to_owned()).collect();
    defined::watch::apply(topics, source.map(str::to_owned), initial)
}

fn aimed_at(argument: &str, mut directive: Invocation) -> Invocation {
    let target = Value::from(argument);
    directive.args.insert(TARGET.to_owned(), target);
    directive
}
