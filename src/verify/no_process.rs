//! Stands in for `process` where programs cannot be traced.

use std::io;

use super::run::{Job, Observer, Run};

pub const IS_SUPPORTED: bool = false;

pub fn run(_: Job<'_>, _: Observer<'_>) -> io::Result<Run> {
    Err(io::ErrorKind::Unsupported.into())
}
