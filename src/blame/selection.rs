//! Which of LLVM's passes one compile runs, and how the compiler is told so.

use super::passes;
use super::unit::Unit;
use crate::compiler::Run;
use crate::compiler::{CompileCommand, Product};
use crate::error::Result;

#[derive(Clone, Copy, Debug)]
pub struct Selection {
    /// Passes 1 to this run.
    pub limit: u32,
    pub rest: Rest,
}

/// What runs past the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    /// Instruction selection then works as at -O0, and can itself lose a variable.
    Nothing,
    /// A pass without which the compiler fails. It takes LLVM 22.
    Pass(u32),
    /// The whole code generator, whose first pass has this number. It takes LLVM 22.
    BackEndFrom(u32),
    /// The whole code generator, in a second compile of the IR. It takes clang.
    BackEndOnIr,
}

impl Selection {
    pub fn up_to(limit: u32) -> Self {
        Self { limit, rest: Rest::Nothing }
    }

    pub fn has_back_end(self) -> bool {
        matches!(self.rest, Rest::BackEndFrom(_) | Rest::BackEndOnIr)
    }

    pub fn option(self) -> String {
        let rest = match self.rest {
            Rest::Nothing | Rest::BackEndOnIr => return format!("-opt-bisect-limit={}", self.limit),
            Rest::Pass(number) => number.to_string(),
            Rest::BackEndFrom(first) => format!("{first}-{}", i32::MAX),
        };
        match self.limit {
            0 => format!("-opt-bisect={rest}"),
            1 => format!("-opt-bisect=1,{rest}"),
            limit => format!("-opt-bisect=1-{limit},{rest}"),
        }
    }

    /// A line for a POSIX shell that makes `STEM.o`.
    pub fn shown(self, command: &CompileCommand, stem: &str) -> String {
        let (extra, ir, object) = (command.for_llvm(&[&self.option()]), format!("{stem}.ll"), format!("{stem}.o"));
        match command.back_end_on(&ir).filter(|_| self.rest == Rest::BackEndOnIr) {
            Some(back_end) => {
                format!(
                    "{} && {}",
                    command.shown(&extra, Product::Ir, &ir),
                    back_end.shown(&[], Product::Object, &object)
                )
            }
            None => command.shown(&extra, Product::Object, &object),
        }
    }
}

/// Compiles with the middle end stopped at `limit`, and the whole code generator. `None` if the compiler cannot.
///
/// `likely_start` saves a compile if it is the number of the code generator's first pass.
pub fn compile_with_back_end(
    unit: &Unit<'_>,
    limit: u32,
    likely_start: Option<u32>,
) -> Result<Option<(Selection, Run<String>)>> {
    let command = unit.command;
    let compile = |selection: Selection, product| unit.compile(&command.for_llvm(&[&selection.option()]), product);
    if let Some(start) = likely_start {
        let selection = Selection { limit, rest: Rest::BackEndFrom(start) };
        let run = compile(selection, Product::Object)?;
        if run.status.success() && passes::back_end_start(&run.printed) == Some(start) {
            return Ok(Some((selection, run)));
        }
    }
    let middle_end = compile(Selection::up_to(limit), Product::Ir)?;
    if !middle_end.status.success() {
        return Ok(None);
    }
    // Skipping passes changes how many follow, so the code generator starts at another number for each limit.
    let selection = Selection { limit, rest: Rest::BackEndFrom(passes::last_number(&middle_end.printed) + 1) };
    let run = compile(selection, Product::Object)?;
    if run.status.success() {
        return Ok(Some((selection, run)));
    }
    let Some(back_end) = command.back_end_on(&middle_end.output.to_string_lossy()) else { return Ok(None) };
    let run = unit.workshop.compile(&back_end, &[], Product::Object)?;
    Ok(run.status.success().then_some((Selection { limit, rest: Rest::BackEndOnIr }, run)))
}
