//! Compiles IR with the user's own llc, in place of the simulator's back end.
//!
//! A policy (see [`super::policy`]) is applied in two steps. Its salvage rules rewrite the debug records before llc
//! sees them, and its other settings become llc's flags.

use super::check::check_salvage;
use super::findings::Findings;
use super::focus::Focus;
use super::parallel::in_parallel;
use super::policy::{Lowering, Policy, Tracker};
use super::program::Program;
use super::salvage::{SalvageCounts, salvage};
use super::side::Side;
use super::tool::Tool;
use crate::error::{Error, InFile, Result};
use crate::ir;

/// The targets on which llc can use either variable tracker, `varloc` or `instr-ref`, as prefixes of triples. On others
/// `instr-ref` loses variables or crashes.
const TARGETS_WITH_BOTH_TRACKERS: [&str; 8] = ["x86_64", "amd64", "i386", "i486", "i586", "i686", "aarch64", "arm64"];

/// llc, set up for one policy.
pub struct Llc<'l> {
    pub tool: Tool<'l>,
    pub policy: &'l Policy,
    /// Whether to check the debug records that llc is given. Its output is not checked, since the checker cannot run
    /// real machine code.
    pub checks: bool,
}

impl Llc<'_> {
    /// The counts and findings cover only the functions that the user asked for, and those that they are inlined into.
    pub fn compile_all(&self, programs: &[Program], focus: &Focus) -> Result<Side> {
        let flags = [vec!["-O2".into(), "-filetype=obj".into()], flags(self.policy)?].concat();
        let compiled = in_parallel(programs.iter().collect(), |program| {
            let (text, tally, findings) = self.salvage(program, focus)?;
            self.tool.scratch.announce(format!("Lowering {}", program.source.path.display()));
            let run = self.tool.run_on(&text, &flags, &program.source.path)?;
            Ok((std::fs::read(&run.output).in_file(&run.output)?, tally, findings))
        })?;
        let (mut objects, mut tally, mut findings) = (Vec::new(), SalvageCounts::default(), Findings::default());
        for (object, counts, found) in compiled {
            objects.push(object);
            tally.add(counts);
            findings.add(found);
        }
        Ok(Side { findings: self.checks.then_some(findings), ..Side::measured(self.policy, objects, tally)? })
    }

    fn salvage(&self, program: &Program, focus: &Focus) -> Result<(String, SalvageCounts, Findings)> {
        let mut module = program.source.parse()?;
        let triple = if module.context.triple.is_empty() { std::env::consts::ARCH } else { module.context.triple };
        let needs_instr_ref = self.policy.lowering.tracker == Tracker::InstrRef
            && (self.policy.sets("tracker") || self.policy.sets("max-slots"));
        if needs_instr_ref && !TARGETS_WITH_BOTH_TRACKERS.iter().any(|target| triple.starts_with(target)) {
            let cause =
                format!("llc cannot honour `tracker=instr-ref` or `max-slots` on {triple}, only on x86 and AArch64");
            return Err(Error::in_file(&program.source.path, cause));
        }
        let (mut tally, mut findings) = (SalvageCounts::default(), Findings::default());
        for (index, function) in module.functions.iter_mut().enumerate() {
            let is_counted = focus.has_code_in(function, &module.context.metadata);
            let salvaged = salvage(function, &module.context, self.policy.rules, program.provenance_of(index));
            if is_counted && self.checks {
                findings.add(check_salvage(function, &salvaged, &module.context));
            }
            if is_counted {
                tally.add(salvaged.tally);
            }
        }
        Ok((ir::write(&module), tally, findings))
    }
}

/// The flags that give a policy's settings. A setting that llc has no flag for is an error.
pub fn flags(policy: &Policy) -> Result<Vec<String>> {
    let Lowering { tracker, entry_values, max_slots, .. } = policy.lowering;
    if let Some(setting) = policy.setting_that_llc_lacks() {
        return Err(Error::new(format_args!("{policy}: llc cannot honour {setting}; use --backend model")));
    }
    let mut flags = Vec::new();
    // llc chooses its tracker by the target, unless the policy names one.
    if policy.sets("tracker") {
        flags.push(format!("-experimental-debug-variable-locations={}", tracker == Tracker::InstrRef));
    }
    // `-debug-entry-values=false` has no effect on x86-64, but llc writes no entry values when it tunes for SCE.
    if !entry_values {
        flags.push("-debugger-tune=sce".to_owned());
    }
    if max_slots != Lowering::LLVM.max_slots {
        flags.push(format!("-livedebugvalues-max-stack-slots={max_slots}"));
    }
    Ok(flags)
}
