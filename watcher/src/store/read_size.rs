//! How many log entries to ask for at once.
//!
//! Redis can bound a read only by their number, and one may hold a megabyte. So the number halves
//! after a read that was heavy or failed, and doubles after one that was not.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::item::RawEntry;

/// A page must reach past the entry that its reader is in.
const FEWEST: usize = 2;
const FIRST: usize = 32;
const MOST: usize = 256;
const HEAVY_BYTES: usize = 4 * 1024 * 1024;

pub(super) struct ReadSize(AtomicUsize);

impl Default for ReadSize {
    fn default() -> Self {
        Self(AtomicUsize::new(FIRST))
    }
}

impl ReadSize {
    pub fn limit(&self, wanted: usize) -> usize {
        wanted.min(self.0.load(Relaxed))
    }

    /// `entries` is `None` if the read failed.
    pub fn adapt(&self, entries: Option<&[RawEntry]>) {
        let bytes = |entries: &[RawEntry]| -> usize {
            entries
                .iter()
                .flat_map(|(_, fields)| fields)
                .map(Vec::len)
                .sum()
        };
        let size = self.0.load(Relaxed);
        let size = match entries {
            Some(entries) if bytes(entries) < HEAVY_BYTES && entries.len() < size => size,
            Some(entries) if bytes(entries) < HEAVY_BYTES => size * 2,
            _ => size / 2,
        };
        self.0.store(size.clamp(FEWEST, MOST), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_shrinks_until_reads_are_light_and_grows_back() {
        let size = ReadSize::default();
        let read = |entry_bytes| {
            let entry = (String::new(), vec![vec![0; entry_bytes]]);
            size.adapt(Some(&vec![entry; size.limit(usize::MAX)]));
            size.limit(usize::MAX)
        };
        assert_eq!([1 << 20; 4].map(read), [16, 8, 4, 2]);
        assert_eq!([100; 8].map(read), [4, 8, 16, 32, 64, 128, 256, 256]);
        size.adapt(None);
        assert_eq!(size.limit(usize::MAX), 128);
    }
}
