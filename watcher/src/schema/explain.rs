//! Says why a filter does not match an event. Only `watcher check` may show this: it quotes both.

use super::{
    event::Event,
    filter::{Comparison, Condition, Filter},
    json::Json,
    path::{Found, Path},
};

/// How many values or names a sentence lists.
const MAX_LISTED: usize = 12;

impl Filter {
    /// One sentence for each condition that does not hold. None means that the event matches.
    pub fn mismatches(&self, event: &Event) -> Vec<String> {
        let conditions = self.conditions().iter();
        let failed = conditions.filter(|it| !it.holds(&it.selector.select(event)));
        failed.map(|it| explain(it, event)).collect()
    }
}

fn explain(condition: &Condition, event: &Event) -> String {
    let selector = &condition.selector;
    let path = path_text(&selector.path);
    if condition.values().is_empty() {
        return format!("`{path}` must be one of no values, which nothing is");
    }
    let mut ends = Vec::new();
    match selector.path.find(&event.body, event) {
        Found::One(end) => end.for_each_item(&mut |it| ends.push(it)),
        Found::Many { ends: many, .. } => {
            (many.iter()).for_each(|end| end.for_each_item(&mut |it| ends.push(it)));
        }
    }
    ends.retain(|end| **end != Json::Null);
    let found = list(ends.iter().map(|end| match end {
        Json::Object(_) => "an object".to_owned(),
        scalar => serde_json::json!(scalar).to_string(),
    }));
    let reality = if ends.is_empty() {
        absence(&selector.path, event)
    } else if selector.select(event).is_empty() {
        let kind = match selector.comparison {
            Comparison::Id => "an ID",
            Comparison::Number => "a number",
            Comparison::Boolean => "a Boolean",
            Comparison::Text => "text",
        };
        format!("the event has {found}, which cannot be compared as {kind}")
    } else {
        format!("the event has {found}")
    };
    let quote = |value: &str| match selector.comparison {
        Comparison::Id | Comparison::Text => serde_json::json!(value).to_string(),
        Comparison::Number | Comparison::Boolean => value.to_owned(),
    };
    let wanted = list(condition.values().iter().map(|it| quote(it)));
    let any = ["", "one of "][usize::from(condition.values().len() > 1)];
    format!("`{path}` must be {any}{wanted}, but {reality}")
}

/// Where the path left the event, and what is there instead.
fn absence(path: &Path, event: &Event) -> String {
    let names = match path {
        Path::Key => return "the record has no key that is text".into(),
        Path::Header(_) => return "the record has no such header that is text".into(),
        Path::Members(names) => names,
    };
    let mut parent = &event.body;
    for (depth, name) in names.iter().enumerate() {
        let place = match depth {
            0 => "the event".to_owned(),
            _ => format!("`{}`", members_text(&names[..depth])),
        };
        parent = match (parent, parent.get(name)) {
            (_, Some(member)) => member,
            (Json::Object(members), None) if members.iter().len() > 0 => {
                let others = list(members.iter().map(|(name, _)| format!("`{name}`")));
                return format!("{place} has no `{name}`, only {others}");
            }
            (Json::List(_), None) => return format!("no item of {place} has a value there"),
            (Json::Null, None) => return format!("{place} is null"),
            (_, None) => return format!("{place} has no `{name}`"),
        };
    }
    "in the event it is null or empty".into()
}

fn path_text(path: &Path) -> String {
    match path {
        Path::Key => "$key".into(),
        Path::Header(name) => format!("$headers.{name}"),
        Path::Members(names) => members_text(names),
    }
}

fn members_text(names: &[Box<str>]) -> String {
    let names: Vec<_> = names.iter().map(|it| it.replace('.', r"\.")).collect();
    names.join(".")
}

fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().saturating_sub(MAX_LISTED);
    let text = items.take(MAX_LISTED).collect::<Vec<_>>().join(", ");
    match more {
        0 => text,
        _ => format!("{text} and {more} more"),
    }
}
