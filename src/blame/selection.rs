//! Which of LLVM's passes one compile runs, and how the compiler is told so.

use crate::compiler::{CompileCommand, Compiler, Product};

#[derive(Clone, Copy, Debug)]
pub struct PassSelection {
    /// The passes numbered from 1 to `limit` run, as under `-opt-bisect-limit`.
    pub limit: u32,
    pub rest: PastLimit,
}

/// What runs past the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PastLimit {
    /// No optional pass. Instruction selection then works as at -O0, and can itself lose a variable.
    Nothing,
    /// A pass without which the compiler fails. This needs LLVM 22.
    Pass(u32),
    /// The whole code generator, whose first pass has this number. This needs LLVM 22.
    BackEndFrom(u32),
    /// The whole code generator, in a second compile of the IR. This needs clang or opt.
    BackEndOnIr,
}

impl PassSelection {
    pub fn up_to(limit: u32) -> Self {
        Self { limit, rest: PastLimit::Nothing }
    }

    pub fn has_back_end(self) -> bool {
        matches!(self.rest, PastLimit::BackEndFrom(_) | PastLimit::BackEndOnIr)
    }

    /// The pass that is kept on past the limit, since the compiler fails without it.
    pub fn needed_pass(self) -> Option<u32> {
        if let PastLimit::Pass(number) = self.rest { Some(number) } else { None }
    }

    /// The option that tells LLVM to run these passes.
    pub fn option(self) -> String {
        let rest = match self.rest {
            PastLimit::Nothing | PastLimit::BackEndOnIr => return format!("-opt-bisect-limit={}", self.limit),
            PastLimit::Pass(number) => number.to_string(),
            PastLimit::BackEndFrom(first) => format!("{first}-{}", i32::MAX),
        };
        match self.limit {
            0 => format!("-opt-bisect={rest}"),
            1 => format!("-opt-bisect=1,{rest}"),
            limit => format!("-opt-bisect=1-{limit},{rest}"),
        }
    }

    /// If the code generator runs as a second program on the IR, returns the arguments to add for it. With opt that is
    /// always so, since opt makes no object.
    pub fn second_step(self, command: &CompileCommand) -> Option<Vec<String>> {
        match self.rest {
            PastLimit::BackEndOnIr => Some(Vec::new()),
            _ if command.compiler() == Compiler::Opt => Some(vec![Self::up_to(0).option()]),
            _ => None,
        }
    }

    /// A line for a POSIX shell that makes `STEM.o`.
    pub fn shown(self, command: &CompileCommand, stem: &str) -> String {
        let extra = command.for_llvm(&[&self.option()]);
        let (ir, object) = (format!("{stem}.ll"), format!("{stem}.o"));
        if let Some(back_end_arguments) = self.second_step(command)
            && let Some(back_end) = command.back_end_on(&ir)
        {
            let make_ir = command.shown(&extra, Product::Ir, &ir);
            let make_object = back_end.shown(&back_end_arguments, Product::Object, &object);
            return format!("{make_ir} && {make_object}");
        }
        command.shown(&extra, Product::Object, &object)
    }

    /// The shell lines that make `before.o` and `after.o`.
    pub fn commands_for([before, after]: [Self; 2], command: &CompileCommand) -> [String; 2] {
        [before.shown(command, "before"), after.shown(command, "after")]
    }
}
