//! The command line end to end. One binary holds every topic, so the suite links once.

mod cases;
mod diff;
mod explain;
mod gates;
mod gdb;
mod html;
mod reports;
mod salvage;
mod snapshot;
mod statistics;
#[allow(dead_code)]
mod support;
