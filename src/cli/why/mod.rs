//! `dbgstats gdb` and `dbgstats lldb`, which print the scripts that add a `why` command.

use super::{Outcome, files};
use crate::error::Result;

/// The line of `shared.py` that is replaced by one with the path of this very program.
const OWN_PATH: &str = r#"DBGSTATS: str = "dbgstats""#;
const IMPORT_OF_SHARED: &str = "from shared import Answer, WhyError, ask, value_bytes\n";

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  dbgstats gdb >> ~/.gdbinit                Have `why` in every gdb
  dbgstats gdb > why.gdb                    Or load it when needed, with `source why.gdb`

Then, in any frame of a process or a core, `why count` says why count is optimized out or cannot be trusted.
If its last known value is still in a register or a stack slot, it prints that.")]
pub struct GdbArgs {}

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  dbgstats lldb > why.py                    Load it with `command script import why.py`

Then, in any frame of a process or a core, `why count` says why count is not available or cannot be trusted.
If its last known value is still in a register or a stack slot, it prints that.")]
pub struct LldbArgs {}

impl GdbArgs {
    pub fn run(&self) -> Result<Outcome> {
        let script = whole(include_str!("for_gdb.py"));
        print(&format!("# Commands for gdb, from `dbgstats gdb`. They add `why [VARIABLE]`.\npython\n{script}end\n"))
    }
}

impl LldbArgs {
    pub fn run(&self) -> Result<Outcome> {
        let script = whole(include_str!("for_lldb.py"));
        print(&format!("# A module for lldb, from `dbgstats lldb`. It adds `why [VARIABLE]`.\n{script}"))
    }
}

/// The script with the shared module in place of its import, so that one file is all that the user needs.
fn whole(script: &str) -> String {
    let path = std::env::current_exe().ok().and_then(|path| path.into_os_string().into_string().ok());
    // A JSON string is a Python string too.
    let own_path = format!("DBGSTATS: str = {}", serde_json::Value::from(path.as_deref().unwrap_or("dbgstats")));
    let shared = include_str!("shared.py").replacen(OWN_PATH, &own_path, 1);
    script.replacen(IMPORT_OF_SHARED, &shared, 1)
}

fn print(script: &str) -> Result<Outcome> {
    files::print(|out| out.write_all(script.as_bytes()))?;
    Ok(Outcome::Passed)
}
