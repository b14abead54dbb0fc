//! Cuts a pipeline of passes into *stages*, each of which is one run of opt. Between stages, the simulator adds
//! [`super::twins`]: extra debug records that follow the values which the last stage made.
//!
//! The cuts come after the passes that make most new instructions. The inliner and the passes that it drives are one
//! stage, since cutting them apart would change the code. Twins cannot follow a chain of values that forms and dies
//! within one stage, as when a load is replaced by what was stored, or a loop is unrolled and then folded.

use crate::compiler::pass_list::{elements, name, nested};

/// The passes after which a stage ends: those that turn variables into values, and those that make most of the
/// instructions which LLVM cannot salvage.
const LAST_PASSES: [&str; 3] = ["sroa", "instcombine", "simplifycfg"];

/// Analyses that a pipeline asks for once, and that later passes use if they are there.
const LASTING_ANALYSES: [&str; 2] = ["require<globals-aa>", "require<profile-summary>"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stage {
    pub passes: String,
    pub inlines: bool,
}

/// `pipeline` is as `opt -print-pipeline-passes` prints it.
///
/// A cut is made only where it leaves the order of the passes on each function as it was. So the walk over the call
/// graph, which inlines into a function and simplifies it before turning to its callers, stays in one piece.
pub fn cut(pipeline: &str) -> Vec<Stage> {
    let mut cutter = Cutter::default();
    // Once `sroa` has run, `mem2reg` finds next to nothing.
    let ends_stage = |pass: &str| LAST_PASSES.contains(&pass) || (pass == "mem2reg" && !pipeline.contains("sroa"));
    for element in elements(pipeline) {
        match nested(element) {
            Some((adaptor, passes)) if name(adaptor) == "function" => {
                let passes: Vec<_> = elements(passes).collect();
                for run in passes.split_inclusive(|pass| ends_stage(name(pass))) {
                    let last = run.last().map_or("", |pass| name(pass));
                    // The first `simplifycfg` runs while all variables are still in allocas, so a cut after it would
                    // gain nothing.
                    let is_early = last == "simplifycfg" && run.contains(&"lower-expect");
                    cutter.add(format!("{adaptor}({})", run.join(",")), ends_stage(last) && !is_early);
                }
            }
            _ => cutter.add(element.to_owned(), name(element) == "cgscc"),
        }
    }
    // The last passes of a pipeline only tidy and verify the module, and need no stage of their own.
    let is_worth_a_stage = cutter.current.iter().any(|element| element.contains('(') && !element.contains("remarks"));
    match cutter.stages.last_mut() {
        Some(last) if !is_worth_a_stage => {
            for pass in &cutter.current {
                last.passes += &format!(",{pass}");
            }
        }
        _ => cutter.end_stage(),
    }
    cutter.stages
}

#[derive(Default)]
struct Cutter {
    stages: Vec<Stage>,
    current: Vec<String>,
    /// The lasting analyses so far, which each later stage has to ask for again.
    analyses: Vec<String>,
}

impl Cutter {
    fn add(&mut self, element: String, ends_stage: bool) {
        if LASTING_ANALYSES.contains(&&*element) {
            self.analyses.push(element.clone());
        }
        self.current.push(element);
        if ends_stage {
            self.end_stage();
        }
    }

    fn end_stage(&mut self) {
        let passes = std::mem::replace(&mut self.current, self.analyses.clone()).join(",");
        self.stages.push(Stage { inlines: passes.contains("inline"), passes });
    }
}

#[cfg(test)]
mod tests {
    fn cut(pipeline: &str) -> Vec<String> {
        super::cut(pipeline).into_iter().map(|stage| stage.passes).collect()
    }

    #[test]
    fn function_passes_are_cut_and_the_call_graph_is_not() {
        let stages =
            cut("a,function<eager-inv>(sroa<x;y>,loop(b,c)),cgscc(inline,function(sroa,d)),function(e),verify");
        let expected = [
            "a,function<eager-inv>(sroa<x;y>)",
            "function<eager-inv>(loop(b,c)),cgscc(inline,function(sroa,d))",
            "function(e),verify",
        ];
        assert_eq!(stages, expected);
    }

    #[test]
    fn a_later_stage_has_the_analyses_that_were_asked_for() {
        let stages = cut("require<globals-aa>,function(sroa,dce)");
        assert_eq!(stages, ["require<globals-aa>,function(sroa)", "require<globals-aa>,function(dce)"]);
    }
}
