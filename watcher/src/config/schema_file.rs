//! `--schema [NAME=]FILE`.

use std::{path::PathBuf, str::FromStr};

use super::split_name;

/// A subgraph's name, and where its SDL is.
#[derive(Clone, Debug)]
pub struct SchemaFile {
    pub subgraph: String,
    pub path: PathBuf,
}

impl FromStr for SchemaFile {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, path) = split_name(text);
        let path = PathBuf::from(path);
        let stem = path.file_stem().and_then(|stem| stem.to_str());
        let subgraph = name.or(stem).ok_or("write FILE or NAME=FILE")?.to_owned();
        Ok(Self { subgraph, path })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_defaults_to_the_stem() {
        let name = |text: &str| text.parse::<SchemaFile>().unwrap().subgraph;
        assert_eq!(name("sdl/orders.graphql"), "orders");
        assert_eq!(name(" shop = sdl/orders.graphql"), "shop");
        assert_eq!(name("./env=prod/orders.graphql"), "orders");
    }
}
