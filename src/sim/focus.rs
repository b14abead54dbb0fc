//! The *focus* of a simulation: the functions that `--function` or `--trace` asks for, wherever they are inlined.

use rustc_hash::FxHashSet;

use super::machine::scope_of;
use crate::error::{Error, Result};
use crate::ir::{Function, Metadata, NodeId};
use crate::model::{NamePatterns, SourceFunction};

pub struct Focus<'f> {
    names: &'f [String],
    patterns: NamePatterns,
}

impl<'f> Focus<'f> {
    /// With no names, every function is in focus.
    pub fn new(names: &'f [String]) -> Result<Self> {
        Ok(Self { names, patterns: NamePatterns::new(names)? })
    }

    pub fn is_everything(&self) -> bool {
        self.names.is_empty()
    }

    /// The error for `files` that have none of the functions.
    pub fn nothing_in(&self, files: &str) -> Error {
        match self.names {
            [] => Error::new(format_args!("{files}: defines no function that has debug info")),
            names => Error::new(format_args!("{files}: no function with debug info matches `{}`", names.join("`, `"))),
        }
    }

    /// Whether a function has debug info, and either was asked for or has such a function inlined into it.
    pub fn has_code_in(&self, function: &Function, metadata: &Metadata) -> bool {
        let is_named = |subprogram| {
            self.names_subprogram(subprogram, metadata)
                || metadata.string(subprogram, "linkageName").is_some_and(|name| self.patterns.matches(&name))
        };
        function.subprogram.is_some_and(|own| {
            self.is_everything() || is_named(own) || inlined_in(function, metadata).into_iter().any(is_named)
        })
    }

    /// Whether a variable is among those that the diff is narrowed to.
    pub fn has_variable(&self, variable: NodeId, metadata: &Metadata) -> bool {
        self.is_everything()
            || subprogram_of(variable, metadata).is_some_and(|own| self.names_subprogram(own, metadata))
    }

    /// Matches as the diff's filter does, so a glob is not tried on the linkage name.
    fn names_subprogram(&self, subprogram: NodeId, metadata: &Metadata) -> bool {
        let function = SourceFunction {
            name: qualified_name(subprogram, metadata).into(),
            linkage_name: metadata.string(subprogram, "linkageName").unwrap_or_default().into(),
            ..SourceFunction::default()
        };
        self.patterns.matches(&function.name) || self.names.iter().any(|name| function.goes_by(name))
    }
}

/// The subprogram's name with its namespaces and classes, as it will appear once the object is measured.
fn qualified_name(subprogram: NodeId, metadata: &Metadata) -> String {
    let anonymous = |node| (metadata.kind(node) == Some("DINamespace")).then(|| "(anonymous namespace)".into());
    let name = |node| metadata.string(node, "name").or_else(|| anonymous(node));
    let mut names: Vec<_> = metadata.chain(subprogram, "scope").filter_map(name).collect();
    names.reverse();
    names.join("::")
}

fn subprogram_of(node: NodeId, metadata: &Metadata) -> Option<NodeId> {
    metadata.chain(scope_of(node, metadata)?, "scope").find(|&node| metadata.kind(node) == Some("DISubprogram"))
}

/// The subprograms that have code in a function: its own, and those inlined into it.
fn inlined_in(function: &Function, metadata: &Metadata) -> FxHashSet<NodeId> {
    let locations = function.instructions.iter().filter_map(|instruction| instruction.debug_location);
    let frames: FxHashSet<_> = locations.flat_map(|location| metadata.chain(location, "inlinedAt")).collect();
    frames.into_iter().filter_map(|frame| subprogram_of(frame, metadata)).collect()
}
