//! Parses and validates an operation, refusing one that is too big before it costs much.

use apollo_compiler::{
    ExecutableDocument, Name, Node, Schema,
    ast::{self, Definition, OperationType, Selection},
    executable::Operation,
    parser::Parser,
    validation::Valid,
};
use foldhash::HashMap;

use super::{
    error::OperationError,
    limits::{MAX_OPERATION_BYTES, MAX_OPERATION_DEPTH, MAX_SELECTIONS},
};

/// A valid document, and the operation in it that was asked for.
pub(super) struct Request {
    pub document: Valid<ExecutableDocument>,
    pub operation: Node<Operation>,
}

impl Request {
    pub fn parse(
        schema: &Valid<Schema>,
        query: &str,
        name: Option<&str>,
        expected: OperationType,
    ) -> Result<Self, OperationError> {
        if query.len() > MAX_OPERATION_BYTES {
            return Err(OperationError::new(format!(
                "the operation is longer than {MAX_OPERATION_BYTES} bytes"
            )));
        }
        let syntax = Parser::new()
            .recursion_limit(2 * MAX_OPERATION_DEPTH)
            .parse_ast(query, "operation.graphql")
            .map_err(|it| OperationError::from_diagnostics(&it.errors))?;
        check_expansion(&syntax)?;
        let document = syntax
            .to_executable_validate(schema)
            .map_err(|it| OperationError::from_diagnostics(&it.errors))?;
        // Some clients send an empty name for none.
        let operation = (document.operations.get(name.filter(|it| !it.is_empty())))
            .map_err(|it| OperationError::new(it.message().to_string()))?
            .clone();
        if operation.operation_type != expected {
            return Err(OperationError::new(format!(
                "expected a {expected}: the watcher does not serve a {} here",
                operation.operation_type
            )));
        }
        Ok(Self {
            document,
            operation,
        })
    }
}

fn check_expansion(document: &ast::Document) -> Result<(), OperationError> {
    let definitions = || document.definitions.iter();
    let mut expansion = Expansion {
        fragments: HashMap::default(),
        entered: Vec::new(),
        selections: 0,
    };
    for fragment in definitions().filter_map(Definition::as_fragment_definition) {
        // Validation works with the first of two that share a name.
        let entry = expansion.fragments.entry(&fragment.name);
        entry.or_insert(&fragment.selection_set);
    }
    definitions()
        .filter_map(Definition::as_operation_definition)
        .try_for_each(|operation| expansion.walk(&operation.selection_set, 1))
        .map_err(OperationError::new)
}

struct Expansion<'a> {
    fragments: HashMap<&'a Name, &'a [Selection]>,
    entered: Vec<&'a Name>,
    selections: usize,
}

impl<'a> Expansion<'a> {
    fn walk(&mut self, selections: &'a [Selection], depth: usize) -> Result<(), String> {
        self.selections += selections.len();
        if self.selections > MAX_SELECTIONS {
            return Err(format!(
                "the operation expands to more than {MAX_SELECTIONS} selections"
            ));
        }
        if depth > MAX_OPERATION_DEPTH && !selections.is_empty() {
            return Err(format!(
                "the operation is nested more than {MAX_OPERATION_DEPTH} levels deep"
            ));
        }
        selections.iter().try_for_each(|selection| match selection {
            Selection::Field(field) => self.walk(&field.selection_set, depth + 1),
            Selection::InlineFragment(inline) => self.walk(&inline.selection_set, depth + 1),
            Selection::FragmentSpread(spread) => self.enter(&spread.fragment_name, depth + 1),
        })
    }

    fn enter(&mut self, fragment: &'a Name, depth: usize) -> Result<(), String> {
        if self.entered.contains(&fragment) {
            return Err(format!("the fragment `{fragment}` spreads itself"));
        }
        let selections = self.fragments.get(fragment).copied();
        self.entered.push(fragment);
        self.walk(selections.unwrap_or_default(), depth)?;
        self.entered.pop();
        Ok(())
    }
}
