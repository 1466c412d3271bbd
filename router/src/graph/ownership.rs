//! Whether one subgraph can resolve a selection alone, read from the `@join__*` directives.

use apollo_compiler::{
    Name, Node,
    ast::Directive,
    executable::{Field, FieldSet, Selection, SelectionSet},
    validation::Valid,
};

use super::{Graph, Subgraph};

/// The type or field that would take a second subgraph.
type Missing = String;

impl Graph {
    /// `field` of `parent` as `subgraph` can be asked for it: without fragments on object types
    /// that it does not know, and so never returns. Named fragments must be inlined already.
    pub fn restrict(
        &self,
        subgraph: &Subgraph,
        parent: &Name,
        field: &Node<Field>,
    ) -> Result<Node<Field>, Missing> {
        let mut field = field.clone();
        Owner {
            graph: self,
            id: subgraph.id.as_ref(),
        }
        .field(parent, &mut field, None)?;
        Ok(field)
    }
}

struct Owner<'a> {
    graph: &'a Graph,
    id: Option<&'a Name>,
}

impl Owner<'_> {
    /// `provided` is what an enclosing `@provides` adds to the subgraph's own fields.
    fn field(
        &self,
        parent: &Name,
        field: &mut Node<Field>,
        provided: Option<&SelectionSet>,
    ) -> Result<(), Missing> {
        let provided = provided.and_then(|set| find_field(set, &field.name));
        let join = match self.join_field(parent, &field.name) {
            Ok(join) => join,
            Err(_) if provided.is_some() => None,
            Err(missing) => return Err(missing),
        };
        let provides = join.and_then(|join| {
            let text = join.specified_argument_by_name("provides")?.as_str()?;
            let schema = Valid::assume_valid_ref(&self.graph.annotated);
            FieldSet::parse(schema, field.selection_set.ty.clone(), text, "provides").ok()
        });
        let provided = provided
            .map(|field| &field.selection_set)
            .or(provides.as_ref().map(|set| &set.selection_set));
        if field.selection_set.is_empty() {
            return Ok(());
        }
        self.selections(&mut field.make_mut().selection_set, provided)
    }

    fn selections(
        &self,
        set: &mut SelectionSet,
        provided: Option<&SelectionSet>,
    ) -> Result<(), Missing> {
        for mut selection in std::mem::take(&mut set.selections) {
            match &mut selection {
                Selection::Field(field) => self.field(&set.ty, field, provided)?,
                Selection::InlineFragment(fragment) => {
                    let inner = &mut fragment.make_mut().selection_set;
                    if !self.knows(&inner.ty) {
                        let is_object = self.graph.api.get_object(&inner.ty).is_some();
                        if is_object && !self.is_interface_object(&set.ty) {
                            continue;
                        }
                        return Err(inner.ty.to_string());
                    }
                    self.selections(inner, provided)?;
                }
                Selection::FragmentSpread(_) => {}
            }
            set.push(selection);
        }
        crate::operation::fill_if_empty(set, &self.graph.api);
        Ok(())
    }

    /// Succeeds if the subgraph resolves the field, with its `@join__field` if it has one.
    fn join_field(&self, parent: &Name, name: &Name) -> Result<Option<&Directive>, Missing> {
        let missing = || format!("{parent}.{name}");
        match name.as_str() {
            "__typename" if !self.is_interface_object(parent) => return Ok(None),
            // Below the root, a subgraph would describe itself in place of the API.
            "__typename" | "__schema" | "__type" => return Err(missing()),
            _ if self.id.is_none() => return Ok(None),
            _ => {}
        }
        let definition = self
            .graph
            .annotated
            .type_field(parent, name)
            .map_err(|_| missing())?;
        if !definition.directives.has("join__field") {
            return self.knows(parent).then_some(None).ok_or_else(missing);
        }
        let mut joins = definition.directives.get_all("join__field");
        let join = joins.find(|join| {
            self.is_named_by(join)
                && !is_set(join, "external")
                && !is_set(join, "usedOverridden")
                && join.specified_argument_by_name("requires").is_none()
        });
        join.map(|join| Some(&**join)).ok_or_else(missing)
    }

    fn knows(&self, ty: &Name) -> bool {
        self.id.is_none() || self.join_types(ty).next().is_some()
    }

    /// Such a subgraph does not know the concrete types behind the interface.
    fn is_interface_object(&self, ty: &Name) -> bool {
        self.join_types(ty)
            .any(|join| is_set(join, "isInterfaceObject"))
    }

    fn join_types(&self, ty: &Name) -> impl Iterator<Item = &Directive> {
        let ty = self.graph.annotated.types.get(ty).into_iter();
        let joins = ty.flat_map(|ty| ty.directives().get_all("join__type"));
        joins
            .map(|join| &***join)
            .filter(|join| self.is_named_by(join))
    }

    fn is_named_by(&self, join: &Directive) -> bool {
        join.specified_argument_by_name("graph")
            .and_then(|graph| graph.as_enum())
            == self.id
    }
}

fn is_set(join: &Directive, flag: &str) -> bool {
    join.specified_argument_by_name(flag)
        .and_then(|value| value.to_bool())
        == Some(true)
}

fn find_field<'a>(set: &'a SelectionSet, name: &Name) -> Option<&'a Node<Field>> {
    set.selections.iter().find_map(|selection| match selection {
        Selection::Field(field) => (field.name == *name).then_some(field),
        Selection::InlineFragment(fragment) => find_field(&fragment.selection_set, name),
        Selection::FragmentSpread(_) => None,
    })
}
