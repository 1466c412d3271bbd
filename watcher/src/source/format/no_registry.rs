//! What stands for the registry in a build without it.

use super::{RegistryDown, Wanted, frame::Frame};
use crate::{config::RegistryUrl, telemetry::Health};

#[derive(Clone)]
pub enum Registry {}

impl Registry {
    pub fn new(_: &RegistryUrl, _: &Health) -> anyhow::Result<Self> {
        anyhow::bail!(
            "this watcher was built without --schema-registry; \
             get it with `cargo install --path watcher --features schema-registry`"
        )
    }

    pub fn decode(&self, _: &Frame, _: usize) -> Option<Result<Vec<u8>, String>> {
        match *self {}
    }

    pub async fn fetch(&self, _: Wanted) -> Result<(), RegistryDown> {
        match *self {}
    }
}
