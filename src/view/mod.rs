//! What each command's report says. `report` turns that into any format.

pub mod analysis;
pub mod audit;
pub mod blame;
pub mod causes;
pub mod diff;
mod diff_lines;
mod diff_rows;
mod diff_totals;
mod excerpt;
mod explorer;
mod function;
pub mod gates;
mod links;
mod listing;
mod marker;
mod metrics;
mod nested_rows;
mod next_steps;
pub mod question;
pub mod repair;
mod short_summary;
pub mod sim;
mod stops;
mod subjects;
pub mod summary;
pub mod totals;
pub mod trend;
mod variable_state;
pub mod variants;
pub mod verify;

pub use links::SourceLinks;

use self::subjects::Levels;
use crate::input::Sources;
use crate::model::groups::{By, Sort};

/// The user's choices about a report's content.
#[derive(Clone, Debug, Default)]
pub struct Presentation {
    pub by: Vec<By>,
    /// Whether the user gave `--by cause`, which only `verify` has.
    pub by_cause: bool,
    pub sort: Sort,
    pub links: SourceLinks,
    pub sources: Sources,
    pub is_filtered: bool,
}

impl Presentation {
    fn levels(&self) -> Levels<'_> {
        Levels { by: &self.by, links: &self.links }
    }
}
