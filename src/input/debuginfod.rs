//! Asking the user's debuginfod servers for a debug file. elfutils' client does the asking and the caching.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::candidates::path_from;

const CLIENT: &str = "debuginfod-find";

/// None if the user names no server. Otherwise the file, or a clause that says why there is none.
pub fn fetch(hex_build_id: &str) -> Option<Result<PathBuf, String>> {
    let has_servers = std::env::var_os("DEBUGINFOD_URLS").is_some_and(|urls| !urls.is_empty());
    if !has_servers || hex_build_id.is_empty() {
        return None;
    }
    Some(match Command::new(CLIENT).args(["debuginfo", hex_build_id]).stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(path_from(output.stdout.trim_ascii_end())),
        Ok(output) => Err(format!("{CLIENT} says: {}", String::from_utf8_lossy(output.stderr.trim_ascii()))),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(format!("DEBUGINFOD_URLS needs elfutils' {CLIENT} on PATH"))
        }
        Err(error) => Err(format!("{CLIENT} did not run: {error}")),
    })
}
