//! Runs the user's own opt on one input, with either the whole pipeline or one stage of it (see [`super::stages`]).

use std::path::Path;

use crate::error::{Error, Result};
use crate::sim::tool::{Tool, first_lines};

/// opt, set up for one input.
pub struct Opt<'o> {
    pub tool: Tool<'o>,
    pub passes: &'o str,
    /// The input's path, which error messages name.
    pub input: &'o Path,
}

fn flags(passes: &str, others: &[&str]) -> Vec<String> {
    ["-S", &format!("-passes={passes}")].iter().chain(others).map(|&flag| flag.to_owned()).collect()
}

impl Opt<'_> {
    /// The pipeline with every pass spelled out.
    pub fn spelled_out(&self) -> Result<String> {
        let run = self.tool.try_on("", &flags(self.passes, &["-print-pipeline-passes"]))?;
        let program = self.tool.program;
        if !run.status.success() {
            let cause = format_args!("does not take `--passes {}`\n{}", self.passes, first_lines(&run));
            return Err(Error::in_file(program, cause));
        }
        let pipeline = run.printed.lines().find(|line| !line.is_empty() && !line.contains(' '));
        pipeline.map(str::to_owned).ok_or_else(|| Error::in_file(program, "printed no pipeline; is it LLVM's opt?"))
    }

    pub fn run_whole(&self, text: &str) -> Result<String> {
        self.tool.run_on(text, &flags(self.passes, &[]), self.input)?.output_text()
    }

    pub fn run_stage(&self, text: &str, passes: &str, is_last: bool) -> Result<String> {
        // Passes visit a value's uses in the order in which they were made, which plain text does not keep.
        let mut others = if is_last { Vec::new() } else { vec!["-preserve-ll-uselistorder"] };
        // A pipeline that is spelled out does not show the thresholds that `O3` gives its inliner.
        if self.passes.contains("<O3>") {
            others.extend(["-inlinedefault-threshold=250", "-locally-hot-callsite-threshold=525"]);
        }
        let output = self.tool.run_on(text, &flags(passes, &others), self.input)?.output_text()?;
        // Twins, the debug records that the simulator adds, change how often the debug intrinsics are used, which would
        // make their use-list orders invalid.
        let is_kept = |line: &&str| !(line.starts_with("uselistorder") && line.contains("@llvm.dbg."));
        Ok(output.split_inclusive('\n').filter(is_kept).collect())
    }
}
