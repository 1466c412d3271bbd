//! JSON documents in Redis. A change and its event are stored in one step, or not at all.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use redis::{AsyncCommands, Script};
use serde::{Serialize, de::DeserializeOwned};
use watcher_subgraph::Redis;

use crate::outbox::{MAX_BACKLOG, Outbox};

static SAVE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("save.lua")));
static PAGE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("page.lua")));

/// One subgraph's documents, by id and in named lists. Its keys share a Cluster slot.
#[derive(Clone)]
pub struct Store {
    redis: Redis,
    root: Arc<str>,
    pub(crate) outbox: Arc<Outbox>,
}

/// What to publish about a change.
pub struct Event {
    pub(crate) topic: &'static str,
    pub(crate) key: String,
    pub(crate) json: String,
}

impl Event {
    /// Events with one `key` keep their order.
    pub fn new(topic: &'static str, key: &str, body: &impl Serialize) -> Result<Self> {
        Ok(Self {
            topic,
            key: key.to_owned(),
            json: serde_json::to_string(body)?,
        })
    }
}

/// Part of a list, newest first.
pub struct Page<T> {
    pub items: Vec<T>,
    pub has_more: bool,
    /// The length of the whole list.
    pub total: usize,
}

impl Store {
    pub(crate) fn new(redis: Redis, prefix: &str, subgraph: &str) -> Self {
        let root = format!("{prefix}example:{{{subgraph}}}:v1:");
        Self {
            outbox: Arc::new(Outbox::new(redis.clone(), &root)),
            root: root.into(),
            redis,
        }
    }

    /// The document with this id.
    pub async fn get<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>> {
        let json = self.read(id).await?;
        Ok(json.as_deref().map(serde_json::from_str).transpose()?)
    }

    /// Stores a document, puts it atop `lists` and publishes `event`. If the id is taken it does
    /// none of that, so it is safe to repeat.
    pub async fn create(
        &self,
        id: &str,
        document: &impl Serialize,
        lists: &[String],
        event: Event,
    ) -> Result<()> {
        let json = serde_json::to_string(document)?;
        self.save(id, "", &json, lists, Some(event)).await.map(drop)
    }

    /// Applies `change` to a document, if there is one, and publishes the event that it returns.
    /// It is applied afresh if another replica got there first.
    pub async fn update<T: Serialize + DeserializeOwned>(
        &self,
        id: &str,
        change: impl Fn(&mut T) -> Result<Option<Event>>,
    ) -> Result<Option<T>> {
        while let Some(old) = self.read(id).await? {
            let mut document = serde_json::from_str(&old)?;
            let event = change(&mut document)?;
            let new = serde_json::to_string(&document)?;
            if self.save(id, &old, &new, &[], event).await? {
                return Ok(Some(document));
            }
        }
        Ok(None)
    }

    /// Up to `limit` documents of `list` that are older than the one with the id `after`.
    pub async fn page<T: DeserializeOwned>(
        &self,
        list: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<T>> {
        let page: Option<(usize, bool, Vec<String>)> = PAGE
            .key(self.documents())
            .key(self.list(list))
            .arg(limit)
            .arg(after)
            .invoke_async(&mut self.redis.clone())
            .await?;
        let (total, has_more, documents) = page.context("`after` is not a cursor of this list")?;
        let items = documents.iter().map(|json| serde_json::from_str(json));
        Ok(Page {
            items: items.collect::<Result<_, _>>()?,
            has_more,
            total,
        })
    }

    async fn read(&self, id: &str) -> Result<Option<String>> {
        Ok(self.redis.clone().hget(self.documents(), id).await?)
    }

    async fn save(
        &self,
        id: &str,
        old: &str,
        new: &str,
        lists: &[String],
        event: Option<Event>,
    ) -> Result<bool> {
        let mut save = SAVE.key(self.documents());
        save.key(&self.outbox.stream).arg(&[id, old, new]);
        for list in lists {
            save.key(self.list(list));
        }
        if let Some(Event { topic, key, json }) = event {
            save.arg(MAX_BACKLOG).arg(&[topic, &key, &json]);
        }
        let saved = save.invoke_async(&mut self.redis.clone()).await?;
        self.outbox.wake();
        Ok(saved)
    }

    fn documents(&self) -> String {
        format!("{}documents", self.root)
    }

    fn list(&self, name: &str) -> String {
        format!("{}list:{name}", self.root)
    }
}
