//! The size and the last use of each file, and the order in which they go.
//!
//! It takes a few hundred bytes of memory for each file. A start rebuilds it from the files' times,
//! which in a bucket are those of their upload.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::SystemTime;

type Name = Arc<str>;

/// A narinfo has no use of its own. It counts for its archive, and goes just before it.
#[derive(Debug, Default)]
pub(super) struct Usage {
    entries: HashMap<Name, Entry>,
    /// The files that may go, the least recently used first.
    queue: BTreeSet<(SystemTime, Name)>,
    /// Each archive with each narinfo that names it.
    names: BTreeSet<(Name, Name)>,
    bytes: u64,
}

#[derive(Debug)]
struct Entry {
    size: u64,
    retention: Retention,
}

/// What decides when a file goes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Retention {
    Used(SystemTime),
    Names(Name),
    Stays,
}

impl Usage {
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn files(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn size_of(&self, name: &str) -> Option<u64> {
        self.entries.get(name).map(|entry| entry.size)
    }

    /// Adds a file, in place of what was known of it.
    pub(super) fn enter(&mut self, name: &str, size: u64, retention: Retention) {
        self.remove(name);
        let name = Name::from(name);
        match &retention {
            Retention::Used(time) => self.queue.insert((*time, name.clone())),
            Retention::Names(archive) => self.names.insert((archive.clone(), name.clone())),
            Retention::Stays => false,
        };
        self.bytes += size;
        self.entries.insert(name, Entry { size, retention });
    }

    pub(super) fn remove(&mut self, name: &str) {
        let Some((name, entry)) = self.entries.remove_entry(name) else {
            return;
        };
        self.bytes -= entry.size;
        match entry.retention {
            Retention::Used(time) => self.queue.remove(&(time, name)),
            Retention::Names(archive) => self.names.remove(&(archive, name)),
            Retention::Stays => false,
        };
    }

    /// The file to remove next and its size, if there is more than `capacity`.
    pub(super) fn surplus(&self, capacity: u64) -> Option<(Name, u64)> {
        let (_, oldest) = self.queue.first().filter(|_| self.bytes > capacity)?;
        let from_oldest = self.names.range((oldest.clone(), Name::from(""))..).next();
        let narinfo = from_oldest.filter(|(archive, _)| archive == oldest);
        let name = narinfo.map_or(oldest, |(_, narinfo)| narinfo);
        Some((name.clone(), self.entries[name].size))
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn the_least_recently_used_goes_first_and_never_before_its_narinfos() {
        let used = |seconds| Retention::Used(UNIX_EPOCH + Duration::from_secs(seconds));
        let mut usage = Usage::default();
        for (name, retention) in [
            ("info", Retention::Stays),
            ("a.nar", used(1)),
            ("b.nar", used(2)),
            ("c.nar", used(3)),
            ("a1", Retention::Names("a.nar".into())),
            ("b1", Retention::Names("b.nar".into())),
            ("b2", Retention::Names("b.nar".into())),
            ("a.nar", used(4)),
        ] {
            usage.enter(name, 10, retention);
        }
        assert_eq!((usage.bytes(), usage.surplus(70)), (70, None));
        let mut gone = Vec::new();
        while let Some((name, _)) = usage.surplus(0) {
            usage.remove(&name);
            gone.push(name.to_string());
        }
        assert_eq!(gone, ["b1", "b2", "b.nar", "c.nar", "a1", "a.nar"]);
        assert_eq!((usage.bytes(), usage.files()), (10, 1));
    }
}
