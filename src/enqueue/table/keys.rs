//! The index of keys: a compressed trie, searched along both the literal and the `@` edge.
//!
//! Keys are padded with blanks without end, so none is a prefix of another and all end in leaves.
//! A child is found by hashing its parent and symbol, so the width of a node costs nothing.

use std::ops::ControlFlow;

use super::Table;
use super::layout::{Id, NONE, bucket_of};
use crate::lock::Symbols;

pub(super) const ROOT: Id = 1;
pub(super) const LEAF_DEPTH: u32 = Symbols::MAX as u32;

impl Table<'_> {
    pub(super) fn plant_root(&mut self) {
        let root = self.new_node(0);
        debug_assert_eq!(root, ROOT);
    }

    /// Visits the entries whose keys overlap `key`, emptied ones among them.
    #[inline]
    pub(super) fn overlapping<B>(&self, key: Symbols, mut visit: impl FnMut(Id) -> ControlFlow<B>) -> Option<B> {
        self.search(ROOT, 0, key, &mut visit).break_value()
    }

    /// The positions before `from` are known to match.
    fn search<B>(
        &self,
        mut id: Id,
        mut from: usize,
        key: Symbols,
        visit: &mut impl FnMut(Id) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        while id != NONE {
            let node = &self.nodes[id];
            let depth = node.depth.get() as usize;
            if from < depth && !key.overlap(self.path(id), from..depth) {
                break;
            }
            if depth == Symbols::MAX {
                return self.entries_of(id).try_for_each(visit);
            }
            from = depth + 1;
            let symbol = key.at(depth);
            if symbol == Symbols::WILDCARD {
                return self.children(id).try_for_each(|child| self.search(child, from, key, visit));
            }
            if node.wildcard_child.get() != NONE {
                self.search(node.wildcard_child.get(), from, key, visit)?;
            }
            id = self.child(id, symbol);
        }
        ControlFlow::Continue(())
    }

    /// The leaf of exactly this key, or `NONE`.
    #[inline]
    pub(super) fn leaf_of(&self, key: Symbols) -> Id {
        let mut id = ROOT;
        while id != NONE && self.nodes[id].depth.get() != LEAF_DEPTH {
            id = self.child(id, key.at(self.nodes[id].depth.get() as usize));
        }
        if id != NONE && self.path(id) == key { id } else { NONE }
    }

    #[inline]
    pub(super) fn entries_of(&self, leaf: Id) -> impl Iterator<Item = Id> {
        let first = if leaf == NONE { NONE } else { self.nodes[leaf].first.get() };
        walk(first, |id| self.records[id].same_key.next.get())
    }

    pub(super) fn children(&self, parent: Id) -> impl Iterator<Item = Id> {
        walk(self.nodes[parent].first.get(), |id| self.nodes[id].siblings.next.get())
    }

    /// A key that agrees with all keys below this node, up to the node's depth.
    #[inline]
    pub(super) fn path(&self, id: Id) -> Symbols<'_> {
        self.records[self.nodes[self.nodes[id].sample.get()].first.get()].symbols()
    }

    #[inline]
    pub(super) fn node_bucket(&self, parent: Id, symbol: u32) -> usize {
        bucket_of(u64::from(symbol) << 32 | u64::from(parent), self.node_buckets.len())
    }

    #[inline]
    fn child(&self, parent: Id, symbol: u32) -> Id {
        let mut id = self.node_buckets[self.node_bucket(parent, symbol)].get();
        while id != NONE {
            let node = &self.nodes[id];
            if node.parent.get() == parent && node.symbol.get() == symbol {
                break;
            }
            id = node.next_in_bucket.get();
        }
        id
    }

    /// Files an entry under its key.
    #[inline]
    pub(super) fn index_key(&mut self, entry: Id, key: Symbols) {
        let leaf = self.leaf_for(key);
        let first = self.records.push_front(self.nodes[leaf].first.get(), entry, |record| &mut record.same_key);
        self.nodes[leaf].first.set(first);
        self.records[entry].leaf.set(leaf);
    }

    fn leaf_for(&mut self, key: Symbols) -> Id {
        let mut parent = ROOT;
        loop {
            let depth = self.nodes[parent].depth.get() as usize;
            if depth == Symbols::MAX {
                return parent;
            }
            let child = self.child(parent, key.at(depth));
            if child == NONE {
                return self.new_leaf(parent, key.at(depth));
            }
            let skipped = depth + 1..self.nodes[child].depth.get() as usize;
            if !skipped.is_empty()
                && let Some(position) = key.difference(self.path(child), skipped)
            {
                let (branch, sample) = (self.new_node(position as u32), self.sample(child));
                self.nodes[branch].sample.set(sample);
                self.detach(child);
                self.attach(branch, parent, key.at(depth));
                self.attach(child, branch, self.path(child).at(position));
                return self.new_leaf(branch, key.at(position));
            }
            parent = child;
        }
    }

    #[inline]
    pub(super) fn unindex_key(&mut self, entry: Id) {
        let leaf = self.records[entry].leaf.get();
        let first = self.records.unchain(self.nodes[leaf].first.get(), entry, |record| &mut record.same_key);
        self.nodes[leaf].first.set(first);
        if first == NONE {
            self.remove_leaf(leaf);
        }
    }

    fn remove_leaf(&mut self, leaf: Id) {
        let parent = self.nodes[leaf].parent.get();
        self.detach(leaf);
        self.nodes.give_back(&mut self.header.nodes, leaf);
        self.header.keys_now.update(|keys| keys - 1);
        if parent == ROOT {
            return;
        }
        // A node has the sample of one of its children, so those with this leaf form one chain.
        let other = self.nodes[parent].first.get();
        let (sample, mut above) = (self.sample(other), parent);
        while above != ROOT && self.sample(above) == leaf {
            self.nodes[above].sample.set(sample);
            above = self.nodes[above].parent.get();
        }
        if self.nodes[other].siblings.next.get() == NONE {
            let (grandparent, symbol) = (self.nodes[parent].parent.get(), self.nodes[parent].symbol.get());
            self.detach(other);
            self.detach(parent);
            self.attach(other, grandparent, symbol);
            self.nodes.give_back(&mut self.header.nodes, parent);
        }
    }

    #[inline]
    fn sample(&self, id: Id) -> Id {
        self.nodes[id].sample.get()
    }

    #[inline]
    fn new_node(&mut self, depth: u32) -> Id {
        let id = self.nodes.take(&mut self.header.nodes);
        let node = &mut self.nodes[id];
        node.depth.set(depth);
        node.first.set(NONE);
        node.wildcard_child.set(NONE);
        id
    }

    #[inline]
    fn new_leaf(&mut self, parent: Id, symbol: u32) -> Id {
        let leaf = self.new_node(LEAF_DEPTH);
        self.nodes[leaf].sample.set(leaf);
        self.attach(leaf, parent, symbol);
        self.header.keys_now.update(|keys| keys + 1);
        leaf
    }

    #[inline]
    fn attach(&mut self, id: Id, parent: Id, symbol: u32) {
        let bucket = self.node_bucket(parent, symbol);
        let node = &mut self.nodes[id];
        node.parent.set(parent);
        node.symbol.set(symbol);
        node.next_in_bucket.set(self.node_buckets[bucket].get());
        self.node_buckets[bucket].set(id);
        let first = self.nodes.push_front(self.nodes[parent].first.get(), id, |node| &mut node.siblings);
        self.nodes[parent].first.set(first);
        if symbol == Symbols::WILDCARD {
            self.nodes[parent].wildcard_child.set(id);
        }
    }

    #[inline]
    fn detach(&mut self, id: Id) {
        let (parent, symbol) = (self.nodes[id].parent.get(), self.nodes[id].symbol.get());
        let bucket = self.node_bucket(parent, symbol);
        self.nodes.unbucket(&mut self.node_buckets[bucket], id);
        let first = self.nodes.unchain(self.nodes[parent].first.get(), id, |node| &mut node.siblings);
        self.nodes[parent].first.set(first);
        if symbol == Symbols::WILDCARD {
            self.nodes[parent].wildcard_child.set(NONE);
        }
    }
}

/// Follows a linked list.
#[inline]
pub(super) fn walk(first: Id, next: impl Fn(Id) -> Id) -> impl Iterator<Item = Id> {
    let some = |id| (id != NONE).then_some(id);
    std::iter::successors(some(first), move |&id| some(next(id)))
}
