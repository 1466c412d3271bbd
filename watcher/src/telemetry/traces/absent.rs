//! What takes the exporter's place in a build without it.

use std::collections::HashMap;

use anyhow::{Result, bail};
use url::Url;

use super::TracedDelivery;

pub struct Exporter;

impl Exporter {
    pub fn start(_: &Url) -> Result<Self> {
        bail!(
            "this watcher was built without OTLP: install it with `cargo install … --features otlp`"
        )
    }

    pub fn stop(self) {}
}

pub struct CallbackSpans;

impl CallbackSpans {
    pub fn start(_: Vec<TracedDelivery>, _: &str) -> Self {
        Self
    }

    pub fn headers(&self) -> HashMap<String, String> {
        HashMap::new()
    }

    pub fn end(self, _: impl Fn(usize) -> Result<u16, String>) {}
}
