//! A subscription root with its argument directives in place.

use std::{borrow::Cow, pin::Pin};

use async_graphql::{
    Context, Response, SubscriptionType, Value,
    registry::{MetaField, MetaType, Registry},
};
use futures_util::Stream;

use super::directives::TARGET;

/// The subscription root of a [`schema`](super::schema).
pub struct Watched<S>(pub(super) S);

impl<S: SubscriptionType> SubscriptionType for Watched<S> {
    fn type_name() -> Cow<'static, str> {
        S::type_name()
    }

    fn create_type_info(registry: &mut Registry) -> String {
        let name = S::create_type_info(registry);
        if let Some(MetaType::Object { fields, .. }) = registry.types.get_mut(&*S::type_name()) {
            fields.values_mut().for_each(move_to_arguments);
        }
        name
    }

    fn create_field_stream<'a>(
        &'a self,
        ctx: &'a Context<'_>,
    ) -> Option<Pin<Box<dyn Stream<Item = Response> + Send + 'a>>> {
        self.0.create_field_stream(ctx)
    }
}

/// Panics on a misspelt argument, as async-graphql does on any other mistake in a schema's code:
/// ignoring a `@match` would deliver every event.
fn move_to_arguments(field: &mut MetaField) {
    for mut directive in std::mem::take(&mut field.directive_invocations) {
        let is_ours = matches!(directive.name.as_str(), "match" | "after");
        let target = is_ours.then(|| directive.args.shift_remove(TARGET));
        let Some(Some(Value::String(name))) = target else {
            field.directive_invocations.push(directive);
            continue;
        };
        let Some(argument) = field.args.get_mut(&name) else {
            let (field, directive) = (&field.name, &directive.name);
            panic!("subscription field `{field}` has no argument `{name}` to take @{directive}");
        };
        argument.directive_invocations.push(directive);
    }
}
