//! What a measurement yields: plain data, with no trace of DWARF's encoding.

mod audit;
mod build;
mod copies;
mod counts;
mod filter;
pub mod groups;
mod intervals;
mod line_table;
mod measure;
pub mod names;
pub mod paths;
mod problems;
pub mod provenance;
mod ratio;
pub mod refiling;
mod shares;
pub mod snapshot;
mod source;
pub mod spans;
pub mod toolchain;

pub use audit::{Cause, Finding, Ledger, Ledgers};
pub use build::{Build, CompileUnit, Detail};
pub use copies::{Copies, Lack};
pub use counts::{BUCKETS, CodeCounts, Counts, LocationKind, Tally};
pub use filter::{Filter, NamePatterns, PathGlobs};
pub use intervals::IntervalTree;
pub use line_table::{LineTable, LinesByFile, Stepping};
pub use measure::{Measure, Need};
pub use problems::{Gap, GapKind, Oddities};
pub use ratio::{Ratio, add};
pub use shares::{Share, Shares};
pub use source::{LineMark, SourceFunction, SourceVariable};
pub use spans::Span;
