//! Stands in for `process` where programs cannot be traced.

use std::io;
use std::path::Path;

use super::run::{Conditions, Launch, Resume, Run, StoppedProcess};

pub const IS_SUPPORTED: bool = false;

pub fn run(
    _: &Path,
    _: u64,
    _: &Launch,
    _: Conditions,
    _: &[u64],
    _: &mut dyn FnMut(&mut dyn StoppedProcess) -> Resume,
) -> io::Result<Run> {
    Err(io::ErrorKind::Unsupported.into())
}
