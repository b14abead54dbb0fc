//! The command line end to end. One binary holds every topic, so the suite links once.

mod action;
mod audit;
mod backtrace;
mod blame;
mod cases;
mod causes;
mod conventions;
mod damage;
mod diff;
mod discarded;
mod edits;
mod explain;
mod expressions;
mod gates;
mod gdb;
mod guides;
mod html;
mod inputs;
mod locations;
mod needs;
mod places;
mod rare_inputs;
mod repair;
mod reports;
mod salvage;
mod saving;
mod short_reports;
mod simulate;
mod snapshot;
mod statistics;
mod support;
mod trend;
mod undescribed;
mod verdict;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod verify;
