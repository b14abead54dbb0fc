//! The user's own llc as a back end.

use std::path::Path;
use std::process::Command;

use super::policy::{Lowering, Policy, Tracker};
use crate::error::{Error, InFile, Result};

/// The flags that give a policy's settings. One that llc has no flag for is refused.
pub fn flags(policy: &Policy) -> Result<Vec<String>> {
    let Lowering { isel_salvage, tracker, entry_values, direct, hoist_location, max_slots } = policy.lowering;
    let llvm = Lowering::LLVM;
    let impossible = [
        (isel_salvage != llvm.isel_salvage, "any `isel-salvage` but `single`"),
        (tracker == Tracker::None, "`tracker=none`"),
        (direct != llvm.direct, "`direct=on`"),
        (hoist_location != llvm.hoist_location, "any `hoist-location` but `load`"),
    ];
    if let Some((_, setting)) = impossible.iter().find(|setting| setting.0) {
        return Err(Error::new(format_args!("{policy}: llc cannot honour {setting}; use --backend model")));
    }
    let wanted = [
        (tracker == Tracker::Varloc, "-experimental-debug-variable-locations=false".to_owned()),
        // `-debug-entry-values=false` has no effect on x86-64, but this debugger is not given any.
        (!entry_values, "-debugger-tune=sce".to_owned()),
        (max_slots != llvm.max_slots, format!("-livedebugvalues-max-stack-slots={max_slots}")),
    ];
    Ok(wanted.into_iter().filter(|flag| flag.0).map(|flag| flag.1).collect())
}

/// The object that llc makes of `text`, which came from `source`.
pub fn compile(llc: &Path, flags: &[String], text: &str, source: &Path) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir().in_file(std::env::temp_dir())?;
    let (input, object) = (folder.path().join("salvaged.ll"), folder.path().join("salvaged.o"));
    std::fs::write(&input, text).in_file(&input)?;
    let run = Command::new(llc).args(["-O2", "-filetype=obj"]).args(flags).arg(&input).arg("-o").arg(&object).output();
    let run =
        run.map_err(|cause| Error::in_file(llc, format_args!("cannot run it: {cause}; name your llc with --llc")))?;
    let said = String::from_utf8_lossy(&run.stderr);
    // Debug info that llc finds invalid is dropped with only a warning.
    if !run.status.success() || said.contains("ignoring invalid debug info") || said.contains("ignoring debug info") {
        let said = said.lines().take(10).collect::<Vec<_>>().join("\n");
        let advice = "if it is older than the compiler that wrote the IR, name another with --llc";
        return Err(Error::in_file(source, format_args!("{} failed; {advice}\n{said}", llc.display())));
    }
    std::fs::read(&object).map_err(|cause| Error::in_file(llc, format_args!("wrote no object: {cause}")))
}
