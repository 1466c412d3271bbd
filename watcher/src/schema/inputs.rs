//! The values of variables and arguments. Errors name a value's place and type, never the value,
//! which may be a secret.

use std::borrow::Cow;

use apollo_compiler::{
    Schema,
    ast::{Type, Value},
    executable::{Field, Operation},
    schema::{ExtendedType, InputObjectType},
};

use super::{
    error::OperationError,
    json::{Items, Json, Members},
    limits::MAX_MATCH_VALUES,
    scalar,
};

/// An operation's variables, checked against their types and with their defaults filled in.
#[derive(Default)]
pub(super) struct Variables(Members);

impl Variables {
    pub fn read(
        schema: &Schema,
        operation: &Operation,
        text: &str,
    ) -> Result<Self, OperationError> {
        let refuse = |cause| OperationError::new(format!("the variables are {cause}"));
        let given = match Json::parse(if text.is_empty() { "null" } else { text }) {
            Ok(given @ (Json::Object(_) | Json::Null)) => given,
            Ok(_) => return Err(refuse("not a JSON object".to_owned())),
            Err(cause) => return Err(refuse(format!("not usable as JSON: {cause}"))),
        };
        let mut values = Vec::with_capacity(operation.variables.len());
        for variable in &operation.variables {
            let (name, ty) = (variable.name.as_str(), &variable.ty);
            let refuse =
                |cause| OperationError::new(format!("the variable `${name}` of type {ty} {cause}"));
            let value = match (given.get(name), &variable.default_value) {
                (Some(value), _) if fits(schema, ty, value) => value.clone(),
                (Some(_), _) => return Err(refuse("has an invalid value")),
                (None, Some(default)) => literal(default),
                (None, None) if ty.is_non_null() => return Err(refuse("is missing")),
                (None, None) => continue,
            };
            values.push((name.into(), value));
        }
        Ok(Self(Members::new(values)))
    }

    pub fn get(&self, name: &str) -> Option<&Json> {
        self.0.get(name)
    }

    /// An argument's value or else its default, with lists flattened. `None` if that is null.
    pub fn argument<'a>(
        &'a self,
        field: &Field,
        name: &str,
    ) -> Result<Option<Items<'a>>, OperationError> {
        let Some(definition) = field.definition.argument_by_name(name) else {
            return Ok(None);
        };
        let given = field.specified_argument_by_name(name).filter(|value| {
            let variable = value.as_variable();
            variable.is_none_or(|variable| self.get(variable).is_some())
        });
        let value = given.or(definition.default_value.as_ref());
        match value.filter(|value| *self.evaluate(value) != Json::Null) {
            // Validation lets a nullable variable with a default stand here.
            None if definition.ty.is_non_null() => Err(OperationError::new(format!(
                "the argument `{name}` of type {} must not be null",
                definition.ty
            ))),
            None => Ok(None),
            Some(value) => {
                let mut items = Items::new();
                self.flatten(value, &mut items);
                Ok(Some(items))
            }
        }
    }

    /// Stops once there are too many items: a list may name one long variable over and over.
    fn flatten<'a>(&'a self, value: &Value, items: &mut Items<'a>) {
        if let Value::List(values) = value {
            values.iter().for_each(|value| self.flatten(value, items));
        } else if items.len() <= MAX_MATCH_VALUES {
            match self.evaluate(value) {
                Cow::Borrowed(json) => json.for_each_item(&mut |it| items.push(Cow::Borrowed(it))),
                owned => items.push(owned),
            }
        }
    }

    /// A variable's value or a literal. Variables inside a literal read as null.
    pub fn evaluate(&self, value: &Value) -> Cow<'_, Json> {
        match value {
            Value::Variable(name) => Cow::Borrowed(self.get(name).unwrap_or(&Json::Null)),
            _ => Cow::Owned(literal(value)),
        }
    }
}

fn literal(value: &Value) -> Json {
    let text = |text: &str| Json::Text(text.into());
    match value {
        Value::Null | Value::Variable(_) => Json::Null,
        Value::Boolean(flag) => Json::Bool(*flag),
        Value::Enum(name) => text(name),
        Value::String(string) => text(string),
        // As text, a number that is too long for 64 bits keeps its digits.
        Value::Int(int) => match Json::parse(int.as_str()) {
            Ok(number) if !scalar::is_rounded(&number) => number,
            _ => text(int.as_str()),
        },
        Value::Float(float) => Json::parse(float.as_str()).unwrap_or_else(|_| text(float.as_str())),
        Value::List(items) => Json::List(items.iter().map(|item| literal(item)).collect()),
        Value::Object(fields) => {
            let members = fields
                .iter()
                .map(|(name, it)| (name.as_str().into(), literal(it)));
            Json::Object(Members::new(members.collect()))
        }
    }
}

/// Whether input coercion accepts the value.
fn fits(schema: &Schema, ty: &Type, value: &Json) -> bool {
    match (ty.is_list(), value) {
        (_, Json::Null) => !ty.is_non_null(),
        (true, Json::List(items)) => items.iter().all(|it| fits(schema, ty.item_type(), it)),
        _ => match (schema.types.get(ty.inner_named_type()), value) {
            (Some(ExtendedType::Scalar(scalar)), _) => fits_scalar(&scalar.name, value),
            (Some(ExtendedType::Enum(it)), Json::Text(name)) => it.values.contains_key(&**name),
            (Some(ExtendedType::InputObject(it)), Json::Object(members)) => {
                fits_object(schema, it, members)
            }
            _ => false,
        },
    }
}

fn fits_scalar(name: &str, value: &Json) -> bool {
    match name {
        "Int" => matches!(value, Json::Number(_)) && scalar::int(value).is_some(),
        "Float" => matches!(value, Json::Number(_)),
        "String" => matches!(value, Json::Text(_)),
        "Boolean" => matches!(value, Json::Bool(_)),
        "ID" => scalar::id(value).is_some(),
        _ => true,
    }
}

fn fits_object(schema: &Schema, object: &InputObjectType, members: &Members) -> bool {
    let mut required = object.fields.values().filter(|field| field.is_required());
    required.all(|field| members.get(&field.name).is_some())
        && members.iter().all(|(name, value)| {
            let field = object.fields.get(name);
            field.is_some_and(|field| fits(schema, &field.ty, value))
        })
}
