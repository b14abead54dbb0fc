//! What `salvage` and `simulate` print.

mod catalogue;
mod findings;
mod salvage;

pub use catalogue::Catalogue;
pub use salvage::SalvageReport;
