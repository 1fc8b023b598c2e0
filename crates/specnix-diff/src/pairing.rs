//! Finds, for each item of one list, its counterpart in another.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;

/// One of the two things compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Side {
    A,
    B,
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Two lists, and which of their items belong together.
pub(super) struct Pairing<'a, T> {
    lists: [&'a [T]; 2],
    /// Sorted by the position in the first list.
    pairs: Vec<[usize; 2]>,
    left: [Vec<usize>; 2],
}

impl<'a, T> Pairing<'a, T> {
    /// Starts with nothing paired.
    pub(super) fn new(lists: [&'a [T]; 2]) -> Self {
        Self {
            lists,
            pairs: Vec::new(),
            left: lists.map(|list| (0..list.len()).collect()),
        }
    }

    /// Pairs those of the remaining items that have equal keys, first with first.
    pub(super) fn by<K: Hash + Eq>(mut self, key: impl Fn(&'a T) -> K) -> Self {
        if self.left.iter().any(Vec::is_empty) {
            return self;
        }
        let [a, b] = self.lists;
        let mut waiting = HashMap::<K, Vec<usize>>::new();
        for &index in self.left[1].iter().rev() {
            waiting.entry(key(&b[index])).or_default().push(index);
        }
        self.left[0].retain(|&index| {
            let other = waiting.get_mut(&key(&a[index])).and_then(Vec::pop);
            self.pairs.extend(other.map(|other| [index, other]));
            other.is_none()
        });
        self.left[1] = waiting.into_values().flatten().collect();
        self.left[1].sort_unstable();
        self.pairs.sort_unstable();
        self
    }

    /// The pairs, in the order of the first list.
    pub(super) fn pairs(&self) -> impl Iterator<Item = [&'a T; 2]> {
        let [a, b] = self.lists;
        self.pairs.iter().map(|&[i, j]| [&a[i], &b[j]])
    }

    /// The items that have no counterpart, those of the first list first.
    pub(super) fn alone(&self) -> impl Iterator<Item = (Side, &'a T)> {
        [Side::A, Side::B].into_iter().flat_map(move |side| {
            let (list, left) = (self.lists[side as usize], &self.left[side as usize]);
            left.iter().map(move |&at| (side, &list[at]))
        })
    }

    /// Whether every item has a counterpart.
    pub(super) fn is_complete(&self) -> bool {
        self.left.iter().all(Vec::is_empty)
    }

    /// As [`Self::first_out_of_order`], but only if both lists hold the same items.
    pub(super) fn first_reordered(&self) -> Option<[&'a T; 2]> {
        self.first_out_of_order().filter(|_| self.is_complete())
    }

    /// If the paired items stand in another order, what each list has where they first part.
    pub(super) fn first_out_of_order(&self) -> Option<[&'a T; 2]> {
        let mut in_second: Vec<_> = self.pairs.iter().map(|&[_, j]| j).collect();
        in_second.sort_unstable();
        let mut both = self.pairs.iter().zip(in_second);
        let (&[i, _], j) = both.find(|&(&[_, paired], next)| paired != next)?;
        Some([&self.lists[0][i], &self.lists[1][j]])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_keys_pair_only_what_is_left() {
        let pairing = Pairing::new([&["x", "a", "x", "B"], &["b", "x", "c", "x"]])
            .by(|it| *it)
            .by(|it| it.to_lowercase());
        let pairs: Vec<_> = pairing.pairs().map(|[a, b]| [*a, *b]).collect();
        assert_eq!(pairs, [["x", "x"], ["x", "x"], ["B", "b"]]);
        let alone: Vec<_> = pairing.alone().collect();
        assert_eq!(alone, [(Side::A, &"a"), (Side::B, &"c")]);
        assert_eq!(pairing.first_out_of_order(), Some([&"x", &"b"]));
    }
}
