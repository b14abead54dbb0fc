//! What a build's covered bytes mean, and whether the program needs a variable's value at a line.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    /// Bytes for which the debug info gives a location
    #[default]
    Located,
    /// Those of them at which a debugger neither fails nor prints junk
    Usable,
    /// Usable bytes at calls, where a backtrace looks
    Backtrace,
}

impl Measure {
    /// What a sentence calls the share that is covered.
    pub fn coverage(self) -> &'static str {
        match self {
            Self::Located => "coverage",
            Self::Usable => "usable coverage",
            Self::Backtrace => "coverage in a backtrace",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Located => "located",
            Self::Usable => "usable",
            Self::Backtrace => "backtrace",
        }
    }
}

/// A variable's liveness at the start of a line. Where paths or copies of the line differ, the later variant wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Need {
    /// No path from the function's entry has given it a value.
    Unassigned,
    /// Dead, on the line that declares it anew in a loop. The value in its slot is from the previous iteration.
    #[serde(rename = "dead")]
    Redeclared,
    /// It has a value that nothing will read.
    Dead,
    /// It has a value, and the code does not say whether that is read.
    Assigned,
    /// Some path reads its value.
    Live,
}

impl Need {
    /// Whether a debugger has nothing to show yet, so that the line can be neither lost nor gained.
    pub fn is_before_assignment(need: Option<Self>) -> bool {
        matches!(need, Some(Self::Unassigned | Self::Redeclared))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Unassigned => "unassigned",
            Self::Redeclared | Self::Dead => "dead",
            Self::Assigned => "assigned",
            Self::Live => "live",
        }
    }
}
