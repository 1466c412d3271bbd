//! Builds the [`Shape`] of a validated subscription.

use std::{ptr, sync::Arc};

use apollo_compiler::{
    ExecutableDocument, Name,
    ast::Type,
    executable,
    schema::{ExtendedType, ObjectType},
};
use foldhash::HashMap;

use super::{
    Schema,
    collect::Collector,
    error::OperationError,
    inputs::Variables,
    intern::Interner,
    path::Path,
    shape::{Composite, Enum, Field, Kind, Leaf, Output, Shape, Shared, Source},
};

/// What all the shapes of one schema share.
#[derive(Default)]
pub(super) struct Compiler {
    enums: HashMap<Name, Arc<Enum>>,
    /// The object types that each interface or union may be, sorted.
    possible_types: HashMap<Name, Vec<Name>>,
    composites: Interner<Composite>,
    shapes: Interner<Shape>,
}

impl Compiler {
    pub fn new(schema: &apollo_compiler::Schema) -> Self {
        let mut compiler = Self::default();
        let mut add_possible = |abstract_type: &Name, object: &Name| {
            let objects = compiler.possible_types.entry(abstract_type.clone());
            objects.or_default().push(object.clone());
        };
        for (name, definition) in &schema.types {
            match definition {
                ExtendedType::Object(object) => (object.implements_interfaces.iter())
                    .for_each(|interface| add_possible(interface, name)),
                ExtendedType::Union(union) => {
                    union.members.iter().for_each(|it| add_possible(name, it));
                }
                ExtendedType::Enum(definition) => {
                    let mut values: Box<[Name]> = definition.values.keys().cloned().collect();
                    values.sort();
                    let name = name.clone();
                    (compiler.enums).insert(name.clone(), Arc::new(Enum { name, values }));
                }
                _ => {}
            }
        }
        (compiler.possible_types.values_mut()).for_each(|objects| objects.sort());
        compiler
    }
}

impl Schema {
    /// `root` is the operation's one field, on the type `subscription`.
    pub(super) fn compile(
        &self,
        document: &ExecutableDocument,
        subscription: &Name,
        root: &executable::Field,
        variables: &Variables,
    ) -> Result<Arc<Shape>, OperationError> {
        let mut compilation = Compilation {
            schema: self,
            collector: Collector::new(&self.types, document, variables),
            done: HashMap::default(),
        };
        let mut root = compilation.field(self.object(subscription)?, &[root])?;
        if let Source::Member(_) = root.source {
            root.source = Source::Path(Path::Members([].into()));
        }
        Ok(self.compiler.shapes.intern(Shape { root }))
    }

    pub(super) fn object(&self, name: &str) -> Result<&ObjectType, OperationError> {
        let object = self.types.get_object(name).map(|it| &**it);
        object.ok_or_else(|| OperationError::new(format!("`{name}` is not an object type")))
    }
}

/// The selections of one field, to be merged.
type Group<'g, 'a> = &'g [&'a executable::Field];

struct Compilation<'a> {
    schema: &'a Schema,
    collector: Collector<'a>,
    /// By type and selections. Without it, nested abstract types would multiply.
    done: HashMap<(Name, Vec<*const executable::Field>), Arc<Composite>>,
}

impl<'a> Compilation<'a> {
    fn field(
        &mut self,
        parent: &ObjectType,
        group: Group<'_, 'a>,
    ) -> Result<Field, OperationError> {
        let first = group[0];
        let source = match self.schema.bindings.source(parent, &first.name) {
            Some(source) => source.clone(),
            None if first.name == "__typename" => Source::Typename(parent.name.clone()),
            None => Source::Member(first.definition.name.clone()),
        };
        // An object may narrow the type that the field has on the interface that selected it.
        let ty = (parent.fields.get(&first.name)).map_or(first.ty(), |own| &own.ty);
        Ok(Field {
            response_key: first.response_key().as_str().into(),
            coordinate: format!("{}.{}", parent.name, first.name).into(),
            source,
            output: self.output(ty, group)?,
        })
    }

    fn output(&mut self, ty: &Type, group: Group<'_, 'a>) -> Result<Output, OperationError> {
        let name = ty.inner_named_type();
        let kind = if ty.is_list() {
            Kind::List(Box::new(self.output(ty.item_type(), group)?))
        } else if let Some(leaf) = self.leaf(name) {
            Kind::Leaf(leaf)
        } else {
            Kind::Composite(Shared(self.composite(name, group)?))
        };
        let non_null = ty.is_non_null();
        Ok(Output { non_null, kind })
    }

    fn leaf(&self, name: &Name) -> Option<Leaf> {
        Some(match name.as_str() {
            "Int" => Leaf::Int,
            "Float" => Leaf::Float,
            "String" => Leaf::String,
            "Boolean" => Leaf::Boolean,
            "ID" => Leaf::Id,
            _ if self.schema.types.get_scalar(name).is_some() => Leaf::Custom,
            _ => Leaf::Enum(Shared(self.schema.compiler.enums.get(name)?.clone())),
        })
    }

    fn composite(
        &mut self,
        name: &Name,
        group: Group<'_, 'a>,
    ) -> Result<Arc<Composite>, OperationError> {
        let addresses = group.iter().map(|field| ptr::from_ref(*field));
        let key = (name.clone(), addresses.collect());
        if let Some(done) = self.done.get(&key) {
            return Ok(done.clone());
        }
        let compiler = &self.schema.compiler;
        let composite = if self.schema.types.get_object(name).is_some() {
            Composite::Object(self.fields(name, group)?)
        } else {
            let objects = compiler.possible_types.get(name).into_iter().flatten();
            let variants = objects.map(|object| Ok((object.clone(), self.fields(object, group)?)));
            Composite::Abstract {
                name: name.clone(),
                variants: variants.collect::<Result<_, OperationError>>()?,
            }
        };
        let composite = compiler.composites.intern(composite);
        self.done.insert(key, composite.clone());
        Ok(composite)
    }

    fn fields(&mut self, name: &str, group: Group<'_, 'a>) -> Result<Box<[Field]>, OperationError> {
        let object = self.schema.object(name)?;
        let sets = group.iter().map(|field| &field.selection_set);
        let groups = self.collector.collect(name, sets)?;
        groups.values().map(|it| self.field(object, it)).collect()
    }
}
