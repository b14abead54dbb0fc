//! The command line end to end. One binary holds every topic, so the suite links once.

mod cases;
mod salvage;
mod statistics;
#[allow(dead_code)]
mod support;
