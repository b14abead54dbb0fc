//! Starting a program so that it can write only in the temporary folder.
//!
//! A list of the options that name outputs will always miss one. So on Linux the kernel's Landlock refuses any other
//! write, by the program and by all that it starts. Other systems, and kernels before 5.13, rely only on our removing
//! the options that we know.

use std::io;
use std::path::Path;
use std::process::{Child, Command};

/// The environment variable that lists further files and folders that a compiler may write, separated as in `PATH`.
pub const WRITABLE: &str = "DBGSTATS_WRITABLE";

#[cfg(target_os = "linux")]
pub fn spawn_confined(program: &mut Command, folder: &Path) -> io::Result<Child> {
    use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};

    let listed = std::env::var_os(WRITABLE).unwrap_or_default();
    let mut writable: Vec<_> = std::env::split_paths(&listed).collect();
    writable.extend([folder, Path::new("/dev/null"), Path::new("/dev/tty")].map(Path::to_owned));
    // Version 3 of Landlock's ABI is the first that covers truncation. An older kernel enforces as much as it can.
    let writes = AccessFs::from_write(ABI::V3);
    let restrict_this_thread = || {
        Ruleset::default()
            .handle_access(writes)?
            .create()?
            .add_rules(path_beneath_rules(&writable, writes))?
            .restrict_self()
    };
    // A restriction cannot be lifted, and a child inherits it. So it is put on a thread that only starts the program.
    std::thread::scope(|scope| {
        let starter = scope.spawn(|| {
            restrict_this_thread().map_err(io::Error::other)?;
            program.spawn()
        });
        starter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

#[cfg(not(target_os = "linux"))]
pub fn spawn_confined(program: &mut Command, _folder: &Path) -> io::Result<Child> {
    program.spawn()
}
