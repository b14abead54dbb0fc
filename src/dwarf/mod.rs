//! From debug sections to functions, scopes, variables, locations and lines.
//!
//! A [`Program`] is read in two passes. [`Program::outline`] finds each unit's functions, which
//! settles those that are folded; [`Body`] then reads one function at a time, in any order.

mod abbrev;
mod body;
pub mod call_site;
mod constants;
mod debugger_view;
mod definitions;
mod discarded;
mod entry;
pub mod evaluate;
mod expression;
mod files;
mod form;
pub mod interpret;
mod layout;
pub mod line_program;
mod lines;
mod lists;
mod names;
mod nesting;
pub mod opcodes;
mod optimised;
mod origins;
mod outline;
mod prefix_map;
mod program;
mod replaced;
mod scalars;
mod search;
mod split;
mod types;
mod unit;
mod untracked;
mod words;

pub use body::{Body, Variable};
pub use debugger_view::{DebuggerView, FrameAtAddress, SourceLine};
pub use entry::{Entry, EntryId};
pub use expression::Shape;
pub use form::Value;
pub use layout::Layout;
pub use line_program::Row;
pub use outline::{Function, KnownClassNames, Outline};
pub use program::{Program, steps_over};
pub use replaced::{ListEntry, ReplacedLists};
pub use scalars::{Scalar, ScalarKind};
pub use types::Member;
pub use types::is_float;
pub use unit::{Unit, UnitId};

pub type Slice<'d> = gimli::EndianSlice<'d, gimli::RunTimeEndian>;

/// All ones, which is also the tombstone that DWARF prescribes for discarded code.
#[inline]
pub fn highest_address(address_size: u8) -> u64 {
    u64::MAX >> (64 - 8 * u32::from(address_size))
}

/// What is wrong with a unit. Boxed, to keep results on the hot path small.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Damage {
    cause: Box<str>,
    /// Whether the unit may be sound, and is only beyond this reader.
    is_unsupported: bool,
}

impl Damage {
    #[cold]
    pub fn new(cause: impl std::fmt::Display) -> Self {
        Self { cause: cause.to_string().into(), is_unsupported: false }
    }

    fn unsupported(cause: impl std::fmt::Display) -> Self {
        Self { is_unsupported: true, ..Self::new(cause) }
    }
}

impl From<gimli::Error> for Damage {
    #[cold]
    fn from(cause: gimli::Error) -> Self {
        match cause {
            // gimli's text for this holds a memory address, which differs from run to run.
            gimli::Error::UnexpectedEof(_) => Self::new("it runs past the end of its section"),
            other => Self::new(other),
        }
    }
}
