//! Variables that keep their locations, and that a debugger still cannot show: their type has no definition, or their
//! function has no line to stop on.
//!
//! A type that the old build defined and the new one does not is put down to the build if no file's checksum changed,
//! and the compiler or its flags did. Where flags are not recorded, the evidence is that the compiler must have seen
//! one of those types whole, as when a variable holds it by value.

use std::collections::BTreeMap;

use super::matching::Side;
use super::pairing::Pairing;
use super::units::UnitPairing;
use crate::model::{Build, ClassKey, SourceFunction, SourceVariable};

/// The classes that one build only declares, and the other defines.
#[derive(Default)]
pub struct MissingTypes<'a> {
    pub names: BTreeMap<ClassKey, &'a str>,
    /// Whether the evidence is that the build dropped them, and not an edit that made them opaque.
    pub are_dropped_by_build: bool,
}

impl<'a> MissingTypes<'a> {
    pub(super) fn new(
        lacking: &'a Build,
        having: &Build,
        units: &UnitPairing<'_>,
        is_source_edited: impl Fn() -> bool,
    ) -> Self {
        let names = lacking.classes.defined_only_in(&having.classes);
        if names.is_empty() {
            return Self::default();
        }
        let has_other_toolchain = units.sources.iter().any(|source| {
            source.new_toolchain.as_ref().is_some_and(|toolchain| !toolchain.is_like(&source.old_toolchain))
        });
        // Flags that are not recorded may have changed too. We conclude that they did if the compiler must have seen
        // the definition of a missing type, provided that an edit would have shown in the checksums or the code size.
        let are_flags_unknown = units.sources.iter().any(|source| source.old_toolchain.flags.is_none());
        let is_any_seen_whole = names.keys().any(|key| lacking.classes.seen_whole.contains(key));
        let has_checksums = |build: &Build| build.provenance.as_ref().is_some_and(|it| !it.checksums.is_empty());
        let would_edit_show =
            (has_checksums(lacking) && has_checksums(having)) || lacking.code_bytes == having.code_bytes;
        let has_build_changed = has_other_toolchain || (are_flags_unknown && is_any_seen_whole && would_edit_show);
        Self { names, are_dropped_by_build: has_build_changed && !is_source_edited() }
    }

    fn hide(&self, variable: &SourceVariable) -> bool {
        self.are_dropped_by_build && variable.class.is_some_and(|class| self.names.contains_key(&class))
    }
}

/// Whether `function` has code and no line to stop on, where `other` has lines.
pub(super) fn has_lost_lines(function: &SourceFunction, other: &SourceFunction) -> bool {
    function.has_no_lines && !other.has_no_lines && !other.lines.is_empty()
}

impl Pairing<'_> {
    /// The build in which a debugger cannot show a variable that both describe, if there is one.
    #[inline]
    pub(super) fn side_that_hides(
        &self,
        (old_function, old): (&SourceFunction, &SourceVariable),
        (new_function, new): (&SourceFunction, &SourceVariable),
    ) -> Option<Side> {
        let has_same_class = old.class == new.class;
        if has_lost_lines(new_function, old_function) || (has_same_class && self.lost_types.hide(new)) {
            Some(Side::New)
        } else if has_lost_lines(old_function, new_function) || (has_same_class && self.restored_types.hide(old)) {
            Some(Side::Old)
        } else {
            None
        }
    }
}
