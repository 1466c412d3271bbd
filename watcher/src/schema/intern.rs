//! One shared copy of each distinct value, for as long as somebody uses it.

use std::{
    hash::{BuildHasher, Hash},
    sync::{Arc, Weak},
};

use foldhash::HashMap;
use parking_lot::Mutex;

const FIRST_SWEEP: usize = 64;

pub(super) struct Interner<T>(Mutex<Table<T>>);

struct Table<T> {
    /// By hash. Two values that collide are merely not shared.
    entries: HashMap<u64, Weak<T>>,
    /// Twice the entries that survived the last sweep, so sweeps cost O(1) for each value.
    sweep_at: usize,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self(Mutex::new(Table {
            entries: HashMap::default(),
            sweep_at: FIRST_SWEEP,
        }))
    }
}

impl<T: Hash + Eq> Interner<T> {
    pub fn intern(&self, value: T) -> Arc<T> {
        let mut table = self.0.lock();
        let hash = table.entries.hasher().hash_one(&value);
        let known = table.entries.get(&hash).and_then(Weak::upgrade);
        if let Some(known) = known.filter(|known| **known == value) {
            return known;
        }
        if table.entries.len() >= table.sweep_at {
            table.entries.retain(|_, entry| entry.strong_count() > 0);
            table.entries.shrink_to_fit();
            table.sweep_at = FIRST_SWEEP.max(2 * table.entries.len());
        }
        let value = Arc::new(value);
        table.entries.insert(hash, Arc::downgrade(&value));
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forgets_unused_values_and_keeps_the_rest() {
        let interner = Interner::default();
        let kept = interner.intern(0);
        for value in 1..10_000 {
            interner.intern(value);
        }
        assert!(interner.0.lock().entries.len() <= FIRST_SWEEP);
        assert!(Arc::ptr_eq(&kept, &interner.intern(0)));
    }
}
