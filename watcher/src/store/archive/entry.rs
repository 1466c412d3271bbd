//! A stream entry as a row.

use bytes::{Buf, BufMut};
use watcher_proto::Position;

use super::ArchiveError;
use crate::store::{item::RawEntry, log::entry_id};

pub struct Entry {
    /// The position of its last event.
    pub last: Position,
    pub fields: Vec<u8>,
}

impl Entry {
    /// `None` for an entry that holds no event or gap, such as a registration.
    pub fn pack(first: Position, fields: &[Vec<u8>]) -> Option<Self> {
        let count = fields.chunks_exact(2).find(|pair| pair[0] == b"count")?;
        let count: u16 = str::from_utf8(&count[1]).ok()?.parse().ok()?;
        let mut packed = Vec::new();
        for field in fields {
            packed.put_u32(field.len() as u32);
            packed.put_slice(field);
        }
        Some(Self {
            last: Position {
                index: count.checked_sub(1)?,
                ..first
            },
            fields: packed,
        })
    }

    pub fn unpack(&self) -> Result<RawEntry, ArchiveError> {
        let (mut rest, mut fields) = (&self.fields[..], Vec::new());
        while !rest.is_empty() {
            let length = rest.try_get_u32().ok();
            let field = length.and_then(|length| rest.split_off(..length as usize));
            fields.push(field.ok_or(ArchiveError::Unreadable("row"))?.to_vec());
        }
        Ok((entry_id(self.last), fields))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_one_is_stable() {
        let fields = [b"count".to_vec(), b"3".to_vec()];
        let mut entry = Entry::pack(Position::default(), &fields).unwrap();
        assert_eq!(entry.last.index, 2);
        assert_eq!(entry.fields, b"\0\0\0\x05count\0\0\0\x013");
        assert_eq!(entry.unpack().unwrap(), ("0-0".into(), fields.into()));
        entry.fields.pop();
        assert!(entry.unpack().is_err());
    }
}
