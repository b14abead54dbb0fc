//! The structures, classes and unions that a build defines, and those that its variables only have declarations of.

use std::collections::{BTreeMap, BTreeSet};

/// A hash of a class's unqualified name. Snapshots store it, so the hash never changes.
///
/// Two classes with one name share a key. A definition of either then hides the loss of the other.
pub type ClassKey = u32;

pub fn class_key(name: &[u8]) -> ClassKey {
    crc32fast::hash(name)
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Classes {
    pub defined: BTreeSet<ClassKey>,
    /// The qualified name of each class that a variable has, or points to, where the variable's unit only declares it.
    pub declared: BTreeMap<ClassKey, String>,
    /// Those of `declared` that the compiler must have seen whole, so that they are not opaque in the source.
    pub seen_whole: BTreeSet<ClassKey>,
}

impl Classes {
    pub fn absorb(&mut self, other: Self) {
        self.defined.extend(other.defined);
        self.seen_whole.extend(other.seen_whole);
        for (key, name) in other.declared {
            self.declared.entry(key).or_insert(name);
        }
    }

    /// The classes that a debugger finds no definition of here, though `other` has one.
    pub fn defined_only_in<'c>(&'c self, other: &Self) -> BTreeMap<ClassKey, &'c str> {
        let missing =
            self.declared.iter().filter(|(key, _)| !self.defined.contains(key) && other.defined.contains(key));
        missing.map(|(&key, name)| (key, name.as_str())).collect()
    }
}
