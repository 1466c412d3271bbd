//! What must be known about an operation before async-graphql runs it.

use std::collections::{HashMap, HashSet};

use async_graphql::{
    Name, Positioned,
    parser::types::{
        DocumentOperations, ExecutableDocument, FragmentDefinition, OperationDefinition,
        OperationType, Selection, SelectionSet,
    },
};

/// The deepest nesting of brackets in an operation's text.
pub(super) const MAX_NESTING: usize = 128;

/// Whether `query` nests too deeply for async-graphql's parser, which recurses without a limit.
pub(super) fn is_too_deep(query: &str) -> bool {
    let (mut rest, mut depth) = (query.as_bytes(), 0_usize);
    while depth <= MAX_NESTING {
        rest = match rest {
            [] => return false,
            [b'"', b'"', b'"', rest @ ..] => after_string(rest, b"\"\"\"", &[b"\\\"\"\""]),
            [b'"', rest @ ..] => after_string(rest, b"\"", &[b"\\\"", b"\\\\"]),
            [b'#', rest @ ..] => {
                let end = rest.iter().position(|byte| b"\r\n".contains(byte));
                &rest[end.unwrap_or(rest.len())..]
            }
            [byte, rest @ ..] => {
                depth += usize::from(b"{[(".contains(byte));
                depth = depth.saturating_sub(b"}])".contains(byte).into());
                rest
            }
        };
    }
    true
}

fn after_string<'a>(mut text: &'a [u8], quote: &[u8], escapes: &[&[u8]]) -> &'a [u8] {
    while !text.is_empty() && !text.starts_with(quote) {
        let escape = escapes.iter().find(|escape| text.starts_with(escape));
        text = &text[escape.map_or(1, |escape| escape.len())..];
    }
    text.strip_prefix(quote).unwrap_or(text)
}

/// If the operation to run is a subscription, makes sure that async-graphql resolves its root
/// field, and returns how many different ones it has.
///
/// async-graphql skips fragments at a subscription's root, so their fields are copied there.
pub(super) fn expose_subscription(
    document: &mut ExecutableDocument,
    name: Option<&str>,
) -> Option<usize> {
    let operation = select(&mut document.operations, name)?;
    if operation.ty != OperationType::Subscription {
        return None;
    }
    let root = &mut operation.selection_set.node;
    let copies = fields_in_fragments(root, &document.fragments);
    root.items.extend(copies);
    let keys = root.items.iter().filter_map(|item| match &item.node {
        Selection::Field(field) => Some(&field.node.response_key().node),
        _ => None,
    });
    Some(keys.collect::<HashSet<_>>().len())
}

fn select<'a>(
    operations: &'a mut DocumentOperations,
    name: Option<&str>,
) -> Option<&'a mut OperationDefinition> {
    let operation = match (operations, name) {
        (DocumentOperations::Single(only), None) => only,
        (DocumentOperations::Multiple(all), Some(name)) => all.get_mut(name)?,
        (DocumentOperations::Multiple(all), None) if all.len() == 1 => all.values_mut().next()?,
        _ => return None,
    };
    Some(&mut operation.node)
}

fn fields_in_fragments(
    root: &SelectionSet,
    fragments: &HashMap<Name, Positioned<FragmentDefinition>>,
) -> Vec<Positioned<Selection>> {
    let is_fragment = |item: &&Positioned<Selection>| !matches!(item.node, Selection::Field(_));
    let mut pending: Vec<_> = root.items.iter().filter(is_fragment).collect();
    let (mut fields, mut seen) = (Vec::new(), HashSet::new());
    while let Some(item) = pending.pop() {
        match &item.node {
            Selection::Field(_) => fields.push(item.clone()),
            Selection::InlineFragment(inline) => {
                pending.extend(&inline.node.selection_set.node.items);
            }
            Selection::FragmentSpread(spread) => {
                let name = &spread.node.fragment_name.node;
                if let Some(fragment) = fragments.get(name).filter(|_| seen.insert(name)) {
                    pending.extend(&fragment.node.selection_set.node.items);
                }
            }
        }
    }
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_brackets_outside_strings_and_comments_nest() {
        let deep = "[".repeat(MAX_NESTING);
        for (before, after) in [
            ("\"\\\"", "\""),
            ("\"\"\" \" \\\"\"\"", "\"\"\""),
            ("#", "\r"),
        ] {
            assert!(!is_too_deep(&format!("{{ {before}{deep}{after} }}")));
            assert!(is_too_deep(&format!("{{ {before}{after} {deep}")));
        }
        assert!(is_too_deep(&format!("{{ \"\\\\\" {deep}")));
        assert!(!is_too_deep(&"{ a(b: [1]) }".repeat(1000)));
    }
}
