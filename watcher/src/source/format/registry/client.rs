//! Fetches a schema, with those that it refers to.

use std::{collections::HashSet, error::Error, time::Duration};

use percent_encoding::percent_decode_str;
use schema_registry_converter::{
    async_impl::schema_registry::{
        SrSettings, get_referenced_schema, get_schema_by_guid, get_schema_by_id,
    },
    error::SRCError,
    schema_registry_common::{RawError, RegisteredSchema, SchemaType},
};

use super::{avro, protobuf};
use crate::{config::RegistryUrl, source::format::frame::SchemaId};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REFERENCES: usize = 256;
/// The registry's codes for no such subject, version or schema. A proxy's bare 404 is none of them.
const NOT_FOUND: [u32; 3] = [40401, 40402, 40403];

pub struct Client(SrSettings);

/// How to read the values of one schema.
pub enum Codec {
    Avro(Box<avro::Schema>),
    Protobuf(Box<protobuf::Schema>),
    Json,
}

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("the registry does not have it, or one that it refers to")]
    Missing,
    #[error("it is unusable: {0}")]
    Unusable(String),
    #[error("{0}")]
    Outage(String),
}

impl From<SRCError> for FetchError {
    /// The library's own `retriable` leaves out a 401, a 429 and a 500, which are no record's fault.
    fn from(error: SRCError) -> Self {
        let source = error.source();
        if let Some(answer) = source.and_then(|it| it.downcast_ref::<RawError>()) {
            return match NOT_FOUND.contains(&answer.error_code) {
                true => Self::Missing,
                false => Self::Outage(error.error),
            };
        }
        let causes = std::iter::successors(source, |&it| it.source());
        let text = match causes.last() {
            Some(cause) => format!("{}: {cause}", error.error),
            None => error.error.clone(),
        };
        // With no cause, the answer was JSON but not a schema: something else is listening there.
        match source.is_none_or(|it| it.is::<reqwest::Error>()) {
            true => Self::Outage(text),
            false => Self::Unusable(text),
        }
    }
}

impl Client {
    pub fn new(url: &RegistryUrl) -> Result<Self, SRCError> {
        let mut settings = SrSettings::new_builder(url.to_string());
        let decode = |text| percent_decode_str(text).decode_utf8_lossy();
        if !url.0.username().is_empty() {
            let password = url.0.password().map(decode);
            settings.set_basic_authorization(&decode(url.0.username()), password.as_deref());
        }
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        settings.set_timeout(TIMEOUT).build_with(http).map(Self)
    }

    pub async fn codec(&self, id: SchemaId) -> Result<Codec, FetchError> {
        let found = match id {
            // A binary key can look like this. A registry's bare 404 for it would pass for an outage.
            SchemaId::Number(number) if number == 0 || number > i32::MAX as u32 => {
                return Err(FetchError::Missing);
            }
            SchemaId::Number(number) => get_schema_by_id(number, &self.0).await?,
            SchemaId::Guid(_) => get_schema_by_guid(&id.to_string(), &self.0).await?,
        };
        match &found.schema_type {
            SchemaType::Json => Ok(Codec::Json),
            SchemaType::Avro => {
                let schema = avro::Schema::parse(&found.schema, &self.references(&found).await?);
                Ok(Codec::Avro(schema.map_err(FetchError::Unusable)?.into()))
            }
            SchemaType::Protobuf => {
                // The library follows imports without a bound, so they are counted here first.
                self.references(&found).await?;
                let schema = protobuf::Schema::fetch(id, &self.0).await?;
                Ok(Codec::Protobuf(schema.into()))
            }
            other => Err(FetchError::Unusable(format!("its type is {other:?}"))),
        }
    }

    /// The text of every schema that `root` refers to, directly or not, once each.
    async fn references(&self, root: &RegisteredSchema) -> Result<Vec<String>, FetchError> {
        let (mut wanted, mut seen, mut texts) = (root.references.clone(), HashSet::new(), vec![]);
        while let Some(reference) = wanted.pop() {
            if !seen.insert(reference.name.clone()) {
                continue;
            }
            if seen.len() > MAX_REFERENCES {
                let cause = format!("it refers to more than {MAX_REFERENCES} schemas");
                return Err(FetchError::Unusable(cause));
            }
            let found = get_referenced_schema(&self.0, &reference).await?;
            wanted.extend(found.references);
            texts.push(found.schema);
        }
        Ok(texts)
    }
}
