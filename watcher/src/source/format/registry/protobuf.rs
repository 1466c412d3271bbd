//! Protobuf, into its standard JSON mapping.

use std::io;

use futures_util::FutureExt;
use prost_reflect::SerializeOptions;
use schema_registry_converter::{
    async_impl::{proto_decoder::ProtoDecoder, schema_registry::SrSettings},
    error::SRCError,
};
use serde_json::ser::{Formatter, Serializer};

use crate::{
    schema::limits::MAX_JSON_DEPTH,
    source::format::frame::{Frame, SchemaId},
};

/// A zero or an empty string is a value too: it can be matched, and fills a non-null field.
const MAPPING: SerializeOptions = SerializeOptions::new()
    .skip_default_fields(false)
    .stringify_64_bit_integers(false);

/// A decoder that holds one compiled schema, and so has nothing left to wait for.
pub struct Schema(ProtoDecoder);

impl Schema {
    pub async fn fetch(id: SchemaId, registry: &SrSettings) -> Result<Self, SRCError> {
        let decoder = ProtoDecoder::new(registry.clone());
        // An empty message of the file's first type makes it fetch and compile the file.
        let header = match id {
            SchemaId::Number(number) => [&[0], &number.to_be_bytes()[..], &[0]].concat(),
            SchemaId::Guid(guid) => [&[1], &guid.to_be_bytes()[..], &[0]].concat(),
        };
        let empty = decoder.decode_with_header_id(Some(&header), Some(&[]));
        empty.await?;
        Ok(Self(decoder))
    }

    pub fn decode(&self, frame: &Frame, limit: usize) -> Result<Vec<u8>, String> {
        let decoding = (self.0).decode_with_header_id(frame.header, Some(frame.whole));
        let value = decoding.now_or_never().ok_or("it has not been fetched")?;
        let value = value.map_err(|error| error.error)?;
        let message = value.as_message().ok_or("the value is not a message")?;
        let mut json = Serializer::with_formatter(Capped(Vec::new(), limit), Shallow(0));
        let written = message.serialize_with_options(&mut json, &MAPPING);
        written.map_err(|error| format!("the value has no JSON form: {error}"))?;
        Ok(json.into_inner().0)
    }
}

/// Two bytes of an empty message can turn into every field of its type.
struct Capped(Vec<u8>, usize);

impl io::Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() > self.1 {
            return Err(io::Error::other("it is larger than --max-event-size"));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Counts open objects. Each `Any` is decoded as it is written, past the decoder's own depth limit.
struct Shallow(usize);

impl Formatter for Shallow {
    fn begin_object<W: io::Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.0 += 1;
        if self.0 > MAX_JSON_DEPTH {
            let cause = format!("nested more than {MAX_JSON_DEPTH} levels deep");
            return Err(io::Error::other(cause));
        }
        out.write_all(b"{")
    }

    fn end_object<W: io::Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.0 -= 1;
        out.write_all(b"}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writing_stops_at_the_limit() {
        let mut out = Capped(Vec::new(), 100);
        assert!(serde_json::to_writer(&mut out, &vec![0; 100_000]).is_err());
        assert!(out.0.len() < 110);
    }
}
