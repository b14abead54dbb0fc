//! `dbgstats gdb`

use super::{Outcome, files};
use crate::error::Result;

const SCRIPT: &str = include_str!("why.py");
const OWN_PATH: &str = r#"DBGSTATS: str = "dbgstats""#;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  dbgstats gdb >> ~/.gdbinit                Have `why` in every gdb
  dbgstats gdb > why.gdb                    Or load it when needed, with `source why.gdb`

Then, in any frame of a process or a core, `why count` says why count is optimized out or cannot be trusted.")]
pub struct Args {}

impl Args {
    pub fn run(&self) -> Result<Outcome> {
        let path = std::env::current_exe().ok().and_then(|path| path.into_os_string().into_string().ok());
        // A JSON string is a Python string too.
        let own_path = format!("DBGSTATS: str = {}", serde_json::Value::from(path.as_deref().unwrap_or("dbgstats")));
        let script = SCRIPT.replacen(OWN_PATH, &own_path, 1);
        files::print(|out| {
            write!(out, "# Commands for gdb, from `dbgstats gdb`. They add `why [VARIABLE]`.\npython\n{script}end\n")
        })?;
        Ok(Outcome::Passed)
    }
}
