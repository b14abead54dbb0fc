//! The command line end to end. One binary holds every topic, so the suite links once.

mod blame;
mod cases;
mod damage;
mod diff;
mod explain;
mod gates;
mod gdb;
mod html;
mod inputs;
mod reports;
mod salvage;
mod simulate;
mod snapshot;
mod statistics;
mod support;
