//! The user's own llc as a back end.

use std::path::Path;
use std::process::Command;

use super::focus::Focus;
use super::parallel::in_parallel;
use super::policy::{Lowering, Policy, Tracker};
use super::salvage::{SalvageCounts, salvage};
use crate::error::{Error, InFile, Result};
use crate::ir::{self, Source};

/// How triples begin on which llc can use either tracker. On others `instr-ref` loses variables or crashes.
const TARGETS_WITH_BOTH_TRACKERS: [&str; 8] = ["x86_64", "amd64", "i386", "i486", "i586", "i686", "aarch64", "arm64"];

/// llc, set up for one policy.
pub struct Llc<'l> {
    program: &'l Path,
    policy: &'l Policy,
    flags: Vec<String>,
    /// Whether `flags` override the tracker that llc would choose for the target with `instr-ref`.
    forces_instr_ref: bool,
}

impl<'l> Llc<'l> {
    /// llc chooses its tracker by the target. If either policy is about the tracker, both sides are told which.
    pub fn new(program: &'l Path, policies: &'l [Policy; 2], side: usize) -> Result<Self> {
        let (policy, mut flags) = (&policies[side], flags(&policies[side])?);
        let is_told = policies.iter().any(|policy| policy.sets("tracker") || policy.sets("max-slots"));
        let is_instr_ref = policy.lowering.tracker == Tracker::InstrRef;
        flags.extend(is_told.then(|| format!("-experimental-debug-variable-locations={is_instr_ref}")));
        Ok(Self { program, policy, flags, forces_instr_ref: is_told && is_instr_ref })
    }

    /// An object for each source, and what salvage did to the functions that have code in focus.
    pub fn compile_all(&self, sources: &[Source], focus: &Focus) -> Result<(Vec<Vec<u8>>, SalvageCounts)> {
        let compiled = in_parallel(sources.iter().collect(), |source| self.salvage_and_compile(source, focus))?;
        let (objects, parts): (Vec<_>, Vec<_>) = compiled.into_iter().unzip();
        let mut tally = SalvageCounts::default();
        parts.into_iter().for_each(|part| tally.add(part));
        Ok((objects, tally))
    }

    fn salvage_and_compile(&self, source: &Source, focus: &Focus) -> Result<(Vec<u8>, SalvageCounts)> {
        let (mut module, mut tally) = (source.parse()?, SalvageCounts::default());
        let triple = Some(module.context.triple).filter(|triple| !triple.is_empty()).unwrap_or(std::env::consts::ARCH);
        if self.forces_instr_ref && !TARGETS_WITH_BOTH_TRACKERS.iter().any(|target| triple.starts_with(target)) {
            let cause =
                format!("llc cannot honour `tracker=instr-ref` or `max-slots` on {triple}, only on x86 and AArch64");
            return Err(Error::in_file(&source.path, cause));
        }
        for function in &mut module.functions {
            let is_counted = focus.has_code_in(function, &module.context.metadata);
            let salvaged = salvage(function, &module.context, self.policy.rules);
            if is_counted {
                tally.add(salvaged.tally);
            }
        }
        Ok((compile(self.program, &self.flags, &ir::write(&module), &source.path)?, tally))
    }
}

/// The flags that give a policy's settings, but for its tracker. One that llc has no flag for is refused.
fn flags(policy: &Policy) -> Result<Vec<String>> {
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
        // `-debug-entry-values=false` has no effect on x86-64, but this debugger is not given any.
        (!entry_values, "-debugger-tune=sce".to_owned()),
        (max_slots != llvm.max_slots, format!("-livedebugvalues-max-stack-slots={max_slots}")),
    ];
    Ok(wanted.into_iter().filter(|flag| flag.0).map(|flag| flag.1).collect())
}

/// The object that llc makes of `text`, which came from `source`.
fn compile(llc: &Path, flags: &[String], text: &str, source: &Path) -> Result<Vec<u8>> {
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
