//! What `salvage` and `simulate` print.

mod catalogue;
mod caveats;
mod findings;
mod kills;
mod salvage;
mod simulation;

pub use catalogue::Catalogue;
pub use salvage::SalvageReport;
pub use simulation::{Listing, SimulationReport};
