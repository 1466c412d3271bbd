//! Turns a registration into what delivery needs.
//!
//! A takeover prepares a whole shard at once, mostly from a handful of operations, so all that
//! does not depend on the variables is cached.

use std::{
    hash::BuildHasher,
    mem,
    sync::{Arc, Weak},
};

use apollo_compiler::{Name, ast::OperationType, executable::Field};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::{
    Schema,
    bindings::Watch,
    collect::Collector,
    document::Request,
    error::OperationError,
    filter::{self, Condition, Filter},
    initial::Initial,
    inputs::Variables,
    intern::Interner,
    json::Json,
    shape::Shape,
};

/// The text of all cached operations. Their syntax trees are a few dozen times as large.
const MAX_CACHED_BYTES: usize = 512 * 1024;
/// What even the shortest operation counts as.
const MIN_PLAN_BYTES: usize = 256;
/// How many settings of its `@skip` and `@include` variables an operation remembers.
const MAX_CACHED_SHAPES: usize = 32;

/// A subscription that can be served.
#[derive(Clone, Debug)]
pub struct Prepared {
    pub operation: Arc<Operation>,
    pub shape: Arc<Shape>,
    pub filter: Filter,
    /// The `@after` argument, not yet checked to be a cursor.
    pub after: Option<String>,
    pub initial: Option<Initial>,
}

/// An operation exactly as it was registered, shared by all who sent the same.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Operation {
    query: Box<str>,
    name: Option<Box<str>>,
}

impl Operation {
    pub fn query(&self) -> &str {
        &self.query
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

impl Schema {
    /// `variables` and `forced_match` are JSON objects, as in the record.
    pub fn prepare(
        &self,
        query: &str,
        operation_name: Option<&str>,
        variables: &str,
        forced_match: Option<&str>,
    ) -> Result<Prepared, OperationError> {
        let plan = match self.plans.get(query, operation_name) {
            Some(plan) => plan,
            None => self.plans.insert(self.plan(query, operation_name)?),
        };
        let variables = Variables::read(&self.types, &plan.request.operation, variables)?;

        let mut conditions = Vec::with_capacity(plan.watch.matches.len());
        for (name, selector) in &plan.watch.matches {
            if let Some(wanted) = variables.argument(&plan.root, name)? {
                let refuse = |cause| OperationError::new(format!("the argument `{name}` {cause}"));
                conditions.push(Condition::new(selector.clone(), &wanted).map_err(refuse)?);
            }
        }
        if let Some(forced) = forced_match {
            conditions.extend(filter::forced_conditions(forced, &self.forced_selectors)?);
        }
        let after = match &plan.watch.after {
            Some(name) => variables.argument(&plan.root, name)?,
            None => None,
        };
        Ok(Prepared {
            operation: plan.operation.clone(),
            shape: self.shape(&plan, &variables)?,
            filter: Filter::new(plan.watch.topics.clone(), conditions),
            initial: plan.watch.initial.then(|| Initial(plan.watch.clone())),
            after: after.and_then(|items| Some(items.first()?.as_str()?.to_owned())),
        })
    }

    fn plan(&self, query: &str, name: Option<&str>) -> Result<Plan, OperationError> {
        let request = Request::parse(&self.types, query, name, OperationType::Subscription)?;
        let operation = &request.operation;
        // Validation has ruled out `@skip` and `@include` at the root, and a second field.
        let no_variables = Variables::default();
        let roots = Collector::new(&self.types, &request.document, &no_variables)
            .collect(operation.object_type(), [&operation.selection_set])?;
        let Some(&root) = roots.values().flatten().next() else {
            return Err(OperationError::new("the subscription selects no field"));
        };
        let Some(watch) = self.bindings.watches.get(&root.name) else {
            return Err(OperationError::new(format!(
                "the watcher does not serve `{}.{}`: the field has no @watch",
                operation.object_type(),
                root.name
            )));
        };
        let switches = (operation.variables.iter())
            .filter(|variable| variable.ty.inner_named_type() == "Boolean")
            .map(|variable| variable.name.clone());
        Ok(Plan {
            operation: self.plans.operations.intern(Operation {
                query: query.into(),
                name: name.map(Box::from),
            }),
            root: root.clone(),
            watch: watch.clone(),
            switches: switches.collect(),
            shapes: Mutex::default(),
            request,
        })
    }

    fn shape(&self, plan: &Plan, variables: &Variables) -> Result<Arc<Shape>, OperationError> {
        let setting: Setting = (plan.switches.iter())
            .map(|name| match variables.get(name) {
                Some(Json::Bool(flag)) => Some(*flag),
                _ => None,
            })
            .collect();
        if let Some(shape) = plan.shapes.lock().get(&setting).and_then(Weak::upgrade) {
            return Ok(shape);
        }
        let (document, operation) = (&plan.request.document, &plan.request.operation);
        let shape = self.compile(document, operation.object_type(), &plan.root, variables)?;
        let mut shapes = plan.shapes.lock();
        if shapes.len() >= MAX_CACHED_SHAPES {
            shapes.clear();
        }
        shapes.insert(setting, Arc::downgrade(&shape));
        Ok(shape)
    }
}

/// The values of a plan's switches.
type Setting = Vec<Option<bool>>;

/// A validated subscription, before its variables are known.
struct Plan {
    operation: Arc<Operation>,
    request: Request,
    root: Field,
    watch: Arc<Watch>,
    /// The Boolean variables: no others can change the shape.
    switches: Vec<Name>,
    shapes: Mutex<HashMap<Setting, Weak<Shape>>>,
}

/// Recent plans. When full it starts afresh, which costs each operation in use one validation.
#[derive(Default)]
pub(super) struct Plans {
    cache: Mutex<Cache>,
    hasher: foldhash::fast::RandomState,
    operations: Interner<Operation>,
}

#[derive(Default)]
struct Cache {
    /// By a hash of the query and the name, so that a look-up copies neither.
    plans: HashMap<u64, Arc<Plan>>,
    bytes: usize,
}

impl Plans {
    fn get(&self, query: &str, name: Option<&str>) -> Option<Arc<Plan>> {
        let hash = self.hasher.hash_one((query, name));
        let plan = self.cache.lock().plans.get(&hash).cloned();
        plan.filter(|plan| plan.operation.query() == query && plan.operation.name() == name)
    }

    fn insert(&self, plan: Plan) -> Arc<Plan> {
        let plan = Arc::new(plan);
        let (query, name) = (plan.operation.query(), plan.operation.name());
        let hash = self.hasher.hash_one((query, name));
        let bytes = query.len().max(MIN_PLAN_BYTES);

        let mut cache = self.cache.lock();
        let evicted = (cache.bytes + bytes > MAX_CACHED_BYTES).then(|| mem::take(&mut *cache));
        cache.bytes += bytes;
        cache.plans.insert(hash, plan.clone());
        // Freeing the old plans takes a while, and nobody should wait for it.
        drop(cache);
        drop(evicted);
        plan
    }
}
