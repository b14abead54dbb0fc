//! Compiles IR modules under a policy, and measures the objects. The back end is either llc or the model, which is the
//! simulator's own. [`crate::sim`] defines *policy* and *side*.

use super::check::check_side;
use super::emit::DebugInfo;
use super::figures::ModelFigures;
use super::focus::Focus;
use super::llc::Llc;
use super::model::{Lowered, ModuleId};
use super::parallel::{both, in_parallel};
use super::policy::Policy;
use super::program::{Program, names_of};
use super::salvage::SalvageCounts;
use super::side::Side;
use super::tool::Tool;
use crate::error::{Error, InFile, Result};
use crate::ir::Module;

#[derive(Clone, Copy)]
pub struct CodeGenerator<'l> {
    pub focus: &'l Focus<'l>,
    /// The llc to run, or `None` to use the model.
    pub llc: Option<Tool<'l>>,
    /// Whether to check that the debug info gives the right values.
    pub checks: bool,
}

impl CodeGenerator<'_> {
    pub fn compile(&self, programs: &[Program], policy: &Policy) -> Result<Side> {
        match self.llc {
            Some(tool) => Llc { tool, policy, checks: self.checks }.compile_all(programs, self.focus),
            None => self.with_lowered(programs, std::slice::from_ref(policy), |it| self.model_side(it, 0, policy)),
        }
    }

    /// Lowers under both policies. The model generates the code once, and shares it between them.
    pub fn compile_both(&self, programs: &[Program], policies: &[Policy; 2]) -> Result<[Side; 2]> {
        match self.llc {
            Some(_) => both(|side| self.compile(programs, &policies[side])),
            None => self.with_lowered(programs, policies, |it| both(|side| self.model_side(it, side, &policies[side]))),
        }
    }

    /// Lowers the functions that the user asked for with the model, and hands them to `then`.
    pub fn with_lowered<T>(
        &self,
        programs: &[Program],
        policies: &[Policy],
        then: impl FnOnce(&[Lowered]) -> Result<T>,
    ) -> Result<T> {
        let mut modules = in_parallel(programs.iter().collect(), |program| program.source.parse())?;
        let mut jobs = Vec::new();
        for (position, Module { functions, context }) in modules.iter_mut().enumerate() {
            let (context, metadata) = (&*context, &context.metadata);
            let all = std::mem::take(functions).into_iter().enumerate();
            let chosen = all.filter(|(_, function)| self.focus.has_code_in(function, metadata));
            let mut chosen: Vec<_> =
                chosen.filter_map(|(index, function)| Some((function.subprogram?, function, index))).collect();
            // The functions of one compile unit must be neighbours, since they are emitted together.
            chosen.sort_by_key(|(subprogram, ..)| metadata.node(*subprogram, "unit"));
            jobs.extend(chosen.into_iter().map(|function| (function, context, ModuleId(position))));
        }
        if jobs.is_empty() {
            return Err(self.focus.nothing_in(&names_of(programs)));
        }
        let lowered = in_parallel(jobs, |((subprogram, function, index), context, module)| {
            let program = &programs[module.0];
            let path = &program.source.path;
            if context.types.address_bits() != 64 {
                return Err(Error::in_file(path, "the model is a 64-bit machine; use --backend llc for this target"));
            }
            Lowered::new(function, subprogram, module, context, policies, program.provenance_of(index)).in_file(path)
        })?;
        then(&lowered)
    }

    /// Writes and measures the model's object for the policy whose index is `side`.
    fn model_side(&self, lowered: &[Lowered], side: usize, policy: &Policy) -> Result<Side> {
        let hoist = policy.lowering.hoist_location;
        let info = DebugInfo::new(lowered, side, hoist)?;
        let mut tally = SalvageCounts::default();
        lowered.iter().for_each(|function| tally.add(function.versions[side].salvaged.tally.clone()));
        Ok(Side {
            model: Some(ModelFigures::of(lowered, side, &info, hoist, self.focus)?),
            findings: if self.checks { Some(check_side(lowered, side, &info)?) } else { None },
            ..Side::measured(policy, vec![info.object(lowered)?], tally)?
        })
    }
}
