//! The dotted paths of `@match`, `@from` and forced matches.

use std::{fmt, mem, str::FromStr};

use super::{event::Event, json::Json};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Path {
    /// With no names, the value that the path starts from.
    Members(Box<[Box<str>]>),
    Key,
    /// In lower case.
    Header(Box<str>),
}

/// Text that is not a path.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidPath {
    #[error("a path is names joined by dots, and no name may be empty")]
    EmptyName,
    #[error("a name in a path may not start or end with a space")]
    Space,
    #[error(r"a backslash in a path must be followed by `.`, `$`, `[` or `\`")]
    Escape,
    #[error("a path crosses lists by itself and takes no `[...]`")]
    Subscript,
    #[error(r"only `$key` and `$headers.NAME` start with `$`; write `\$` for a member's name")]
    Dollar,
}

/// Tells whether text is a path.
pub fn check_path(path: &str) -> Result<(), InvalidPath> {
    path.parse::<Path>().map(drop)
}

impl FromStr for Path {
    type Err = InvalidPath;

    fn from_str(text: &str) -> Result<Self, InvalidPath> {
        if text == "$key" {
            Ok(Path::Key)
        } else if let Some(name) = text.strip_prefix("$headers.") {
            // Headers have no parts, so a dot in the name needs no escape.
            let name = split(name)?.join(".").to_ascii_lowercase();
            Ok(Path::Header(name.into()))
        } else if text.starts_with('$') {
            Err(InvalidPath::Dollar)
        } else {
            Ok(Path::Members(split(text)?.into()))
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape = |name: &str| name.replace('\\', r"\\").replace('.', r"\.");
        match self {
            Path::Members(names) => f.write_str(
                &names
                    .iter()
                    .map(|it| escape(it))
                    .collect::<Vec<_>>()
                    .join("."),
            ),
            Path::Key => f.write_str("$key"),
            Path::Header(name) => write!(f, "$headers.{name}"),
        }
    }
}

fn split(text: &str) -> Result<Vec<Box<str>>, InvalidPath> {
    let mut names: Vec<Box<str>> = Vec::new();
    let mut name = String::new();
    let mut chars = text.chars();
    while let Some(char) = chars.next() {
        match char {
            '.' => names.push(mem::take(&mut name).into()),
            '[' => return Err(InvalidPath::Subscript),
            '\\' => match chars.next() {
                Some(escaped @ ('.' | '$' | '[' | '\\')) => name.push(escaped),
                _ => return Err(InvalidPath::Escape),
            },
            plain => name.push(plain),
        }
    }
    names.push(name.into());
    if names.iter().any(|name| name.is_empty()) {
        Err(InvalidPath::EmptyName)
    } else if names.iter().any(|name| name.trim() != &**name) {
        Err(InvalidPath::Space)
    } else {
        Ok(names)
    }
}

/// Where a path leads.
pub(super) enum Found<'a> {
    /// Null if the path is missing.
    One(&'a Json),
    /// The path crossed a list. Items that lack the rest of it add nothing to `ends`.
    Many { ends: Vec<&'a Json>, visited: usize },
}

impl Path {
    /// Follows the path from `start`, which is a part of `event`.
    pub fn find<'a>(&self, start: &'a Json, event: &'a Event) -> Found<'a> {
        let found = match self {
            Path::Key => event.key.as_ref(),
            Path::Header(name) => event.headers.get(name),
            Path::Members(names) => return descend(start, names),
        };
        Found::One(found.unwrap_or(&Json::Null))
    }
}

fn descend<'a>(mut value: &'a Json, names: &[Box<str>]) -> Found<'a> {
    for (depth, name) in names.iter().enumerate() {
        if let Json::List(_) = value {
            let mut ends = Vec::new();
            let visited = gather(value, &names[depth..], &mut ends);
            return Found::Many { ends, visited };
        }
        value = value.get(name).unwrap_or(&Json::Null);
    }
    Found::One(value)
}

/// Returns how many values it looked at.
fn gather<'a>(value: &'a Json, names: &[Box<str>], ends: &mut Vec<&'a Json>) -> usize {
    1 + match (value, names) {
        (_, []) => {
            ends.push(value);
            0
        }
        (Json::List(items), _) => items.iter().map(|item| gather(item, names, ends)).sum(),
        (_, [name, rest @ ..]) => value.get(name).map_or(0, |next| gather(next, rest, ends)),
    }
}
