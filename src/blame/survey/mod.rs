//! What each pass does to the debug records of a whole file, read from clang's `-print-changed` dumps.

mod dumps;
mod fates;
mod function_dump;
mod matching;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use self::dumps::{DumpEvent, Dumps};
pub use self::fates::Fate;
use self::function_dump::FunctionDump;
use crate::compiler::{CompileCommand, Compiler, Product, ScratchFolder, compile_failure};
use crate::error::{Error, Result};

/// `-print-module-scope` would name each record's variable, but prints the whole module twice for every pass.
const OPTIONS: [&str; 4] = ["-print-changed", "-print-before-changed", "-print-inst-addrs", "-print-loop-func-scope"];

/// How many records met each [`Fate`].
pub type FateCounts = [u64; Fate::ALL.len()];

#[derive(Default)]
pub struct Survey {
    pub compiler: String,
    /// By pass and opcode. The opcode is that of the instruction which the records lost, if they lost one.
    pub counts: BTreeMap<(String, Option<String>), FateCounts>,
    /// How often a pass changed a function.
    pub changes: u64,
    /// Dumps of functions that the IR reader refused, and why it refused the first.
    pub unreadable: u64,
    pub first_unreadable: Option<String>,
    has_records: bool,
}

pub fn run(scratch: &ScratchFolder, command: &CompileCommand) -> Result<Survey> {
    if command.compiler() != Compiler::Clang {
        return Err(Error::new(format_args!("--survey needs clang, and this is {}", command.version())));
    }
    let read = |printed: &mut dyn std::io::BufRead| {
        let mut dumps = Dumps::new(printed);
        let mut comparer = DumpComparer::default();
        while let Some(event) = dumps.next_event()? {
            if let DumpEvent::After { pass, function, .. } = &event {
                scratch.announce(format!("Reading {pass} on {}", crate::report::text::printable(function)));
            }
            comparer.follow(event);
        }
        Ok((comparer.survey, dumps.messages))
    };
    let run = scratch.compile_reading(command, &command.for_llvm(&OPTIONS), Product::Ir, read)?;
    let (survey, messages) = run.printed;
    let compiler = command.version().to_owned();
    if messages.contains("Unknown command line argument '-print-") {
        let cause = format_args!("--survey needs a clang with -print-inst-addrs, such as 22, and this is {compiler}");
        return Err(Error::new(cause));
    }
    if !run.status.success() {
        return Err(compile_failure(run.status, &messages));
    }
    if !survey.has_records && survey.unreadable == 0 {
        return Err(Error::new(
            "no pass changed a function that has debug records; compile with -g and -O2 or the like",
        ));
    }
    Ok(Survey { compiler, ..survey })
}

#[derive(Default)]
struct DumpComparer {
    survey: Survey,
    /// The latest dump of each function.
    latest: FxHashMap<String, Dumped>,
    /// The last pass that got no dump, because it deleted its loop. Its work first shows in the dump from before the
    /// next pass.
    undumped_pass: String,
    /// How many passes have gone without a dump so far.
    undumped_passes: u64,
}

struct Dumped {
    text: String,
    /// How many passes had gone without a dump by then.
    undumped_passes: u64,
}

impl DumpComparer {
    fn follow(&mut self, event: DumpEvent) {
        let (pass, function, text) = match event {
            DumpEvent::Undumped { pass } => {
                self.undumped_pass = pass;
                self.undumped_passes += 1;
                return;
            }
            DumpEvent::After { pass, function, text } => (Some(pass), function, text),
            DumpEvent::Before { function, text } => {
                let latest = self.latest.get(&function);
                let follows_undumped_pass = latest.is_some_and(|it| it.undumped_passes < self.undumped_passes);
                let pass = if follows_undumped_pass { Some(self.undumped_pass.clone()) } else { None };
                (pass, function, text)
            }
        };
        if let Some(pass) = pass
            && let Some(earlier) = self.latest.get(&function)
            && earlier.text != text
        {
            self.survey.compare(&pass, &earlier.text, &text);
        }
        self.latest.insert(function, Dumped { text, undumped_passes: self.undumped_passes });
    }
}

impl Survey {
    fn compare(&mut self, pass: &str, before: &str, after: &str) {
        let (before, after) = match (FunctionDump::parse(before), FunctionDump::parse(after)) {
            (Ok(before), Ok(after)) => (before, after),
            (Err(cause), _) | (_, Err(cause)) => {
                self.unreadable += 1;
                self.first_unreadable.get_or_insert_with(|| format!("{pass}: {cause}"));
                return;
            }
        };
        self.changes += 1;
        self.has_records |= !before.records.is_empty();
        for (fate, opcode) in fates::of(&before, &after) {
            let key = (pass.to_owned(), opcode.map(str::to_owned));
            self.counts.entry(key).or_default()[fate as usize] += 1;
        }
    }
}
