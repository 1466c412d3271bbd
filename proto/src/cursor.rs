//! Positions in an event log, and the cursors that clients hold for them.
//!
//! A cursor is the version digit `1`, the position and the log's tag, all in fixed-width
//! lower-case hex, so that cursors of one log compare bytewise as their positions do.

use std::{fmt, str::FromStr};

const VERSION: u8 = b'1';
const POSITION_LEN: usize = 36;
const TAG_LEN: usize = 6;

/// A place in a log. The fields are in order of significance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    /// Rises whenever Redis may have forgotten writes.
    pub epoch: u64,
    /// The first half of the stream entry's id: Redis's clock when it was written.
    pub millis: u64,
    /// The second half of the stream entry's id.
    pub sequence: u32,
    /// The event's place within the entry.
    pub index: u16,
}

/// Tells one log's cursors from another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogTag(pub(crate) u32);

/// A position in a certain log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    pub position: Position,
    pub log: LogTag,
}

/// Text that no watcher wrote.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a cursor")]
pub struct InvalidCursor;

impl Cursor {
    /// The length of every cursor's text.
    pub const LEN: usize = 1 + POSITION_LEN + TAG_LEN;

    /// The cursor's text, without allocating.
    pub fn to_bytes(self) -> [u8; Self::LEN] {
        let mut text = [VERSION; Self::LEN];
        write_hex(&mut text[1..13], self.position.epoch);
        write_hex(&mut text[13..25], self.position.millis);
        write_hex(&mut text[25..33], self.position.sequence.into());
        write_hex(&mut text[33..37], self.position.index.into());
        write_hex(&mut text[37..], self.log.0.into());
        text
    }
}

fn write_hex(digits: &mut [u8], mut value: u64) {
    for digit in digits.iter_mut().rev() {
        *digit = b"0123456789abcdef"[(value & 0xf) as usize];
        value >>= 4;
    }
}

fn read_hex(digits: &[u8]) -> Result<u64, InvalidCursor> {
    digits.iter().try_fold(0, |value, digit| match digit {
        b'0'..=b'9' => Ok(value << 4 | u64::from(digit - b'0')),
        b'a'..=b'f' => Ok(value << 4 | u64::from(digit - b'a' + 10)),
        _ => Err(InvalidCursor),
    })
}

fn read_position(text: &[u8]) -> Result<Position, InvalidCursor> {
    if text.len() != POSITION_LEN {
        return Err(InvalidCursor);
    }
    Ok(Position {
        epoch: read_hex(&text[..12])?,
        millis: read_hex(&text[12..24])?,
        sequence: read_hex(&text[24..32])? as u32,
        index: read_hex(&text[32..])? as u16,
    })
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            epoch,
            millis,
            sequence,
            index,
        } = self;
        write!(f, "{epoch:012x}{millis:012x}{sequence:08x}{index:04x}")
    }
}

impl FromStr for Position {
    type Err = InvalidCursor;

    fn from_str(text: &str) -> Result<Self, InvalidCursor> {
        read_position(text.as_bytes())
    }
}

impl fmt::Display for LogTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:06x}", self.0)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.to_bytes()))
    }
}

impl FromStr for Cursor {
    type Err = InvalidCursor;

    fn from_str(text: &str) -> Result<Self, InvalidCursor> {
        match text.trim().as_bytes() {
            [VERSION, rest @ ..] if rest.len() == POSITION_LEN + TAG_LEN => Ok(Self {
                position: read_position(&rest[..POSITION_LEN])?,
                log: LogTag(read_hex(&rest[POSITION_LEN..])? as u32),
            }),
            _ => Err(InvalidCursor),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cursor(epoch: u64, millis: u64, sequence: u32, index: u16) -> Cursor {
        Cursor {
            position: Position {
                epoch,
                millis,
                sequence,
                index,
            },
            log: LogTag(0xabc),
        }
    }

    #[test]
    fn version_one_is_stable() {
        let text = "10000000000010000000000ff000000020003000abc";
        assert_eq!(cursor(1, 255, 2, 3).to_string(), text);
        assert_eq!(text.parse(), Ok(cursor(1, 255, 2, 3)));
        assert_eq!(cursor(1, 255, 2, 3).position.to_string(), text[1..37]);
    }

    #[test]
    fn text_orders_as_positions_do() {
        let rising = [
            cursor(1, 9, 9, 9),
            cursor(1, 9, 9, 16),
            cursor(1, 9, 10, 0),
            cursor(1, 256, 0, 0),
            cursor(2, 0, 0, 0),
        ];
        assert!(rising.is_sorted_by_key(|cursor| cursor.position));
        assert!(rising.is_sorted_by_key(|cursor| cursor.to_string()));
    }

    #[test]
    fn other_text_is_refused() {
        let good = cursor(1, 2, 3, 4).to_string();
        let wide = format!("1{}", "é".repeat(21));
        for text in ["", "1", &good[1..], &good.replacen('1', "2", 1), &wide] {
            assert_eq!(text.parse::<Cursor>(), Err(InvalidCursor), "{text}");
        }
    }
}
