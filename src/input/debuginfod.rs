//! Asking the user's debuginfod servers for a debug file. elfutils' client does the asking and the caching.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::companion;

const CLIENT: &str = "debuginfod-find";

/// For a message, why the servers have given no debug file for this one, if there are any.
pub fn why_none(file: &object::File<'_>) -> String {
    let id = companion::hex(&companion::build_id(file).unwrap_or_default());
    fetch(&id).and_then(Result::err).map_or(String::new(), |refusal| format!(", and {refusal}"))
}

/// None if the user names no server. Otherwise the file, or a clause that says why there is none.
pub fn fetch(hex_build_id: &str) -> Option<Result<PathBuf, String>> {
    std::env::var_os("DEBUGINFOD_URLS").filter(|urls| !urls.is_empty() && !hex_build_id.is_empty())?;
    Some(match Command::new(CLIENT).args(["debuginfo", hex_build_id]).stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(companion::path_from(output.stdout.trim_ascii_end())),
        Ok(output) => Err(format!("{CLIENT} says: {}", String::from_utf8_lossy(output.stderr.trim_ascii()))),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(format!("DEBUGINFOD_URLS needs elfutils' {CLIENT} on PATH"))
        }
        Err(error) => Err(format!("{CLIENT} did not run: {error}")),
    })
}
