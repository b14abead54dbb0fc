//! The library's public face. It copies figures out of the private model, which can then change freely.

use std::path::Path;

use crate::diff::{Comparable, Diff, Presence};
use crate::error::Error;
use crate::load::Loader;
use crate::model::groups::{By, Sort};
use crate::model::paths::Root;
use crate::model::{Build, Counts, Detail, Filter, LocationKind, Ratio, SourceFunction, SourceVariable};
use crate::sim::policy::Policy;
use crate::sim::{Backend, Request};

/// A measured build, from [`analyze`].
#[derive(Clone, Debug)]
pub struct Analysis(Build);

/// Figures for a set of variable instances. Each inlined copy of a variable is one instance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Figures {
    /// The number of instances.
    pub variables: u64,
    /// Instances with at least one byte covered.
    pub variables_with_location: u64,
    /// Instances that the source declares and the debug info leaves out.
    pub omitted_variables: u64,
    /// Bytes of code over which they are in scope.
    pub scope_bytes: u64,
    /// Scope bytes over which a debugger has a location or a value.
    pub covered_bytes: u64,
    /// Covered bytes that need the caller's state.
    pub entry_value_bytes: u64,
}

/// A variable as the source declares it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Variable {
    /// The declaring file, relative to the build's root if it lies there.
    pub file: String,
    /// The declaring line, or 0 if the debug info gives none.
    pub line: u32,
    /// The function's qualified name.
    pub function: String,
    /// Its own name, which may be empty.
    pub name: String,
    /// The sum of its instances.
    pub figures: Figures,
}

/// The outcome of [`diff`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The change in coverage on the same variables, in percentage points. None if the builds share no variable.
    pub change_points: Option<f64>,
    /// Variables that both builds have.
    pub paired: u64,
    /// Variables that are gone from the debug info though their function still has code.
    pub lost: u64,
    /// Each variable that changed, worst first.
    pub changes: Vec<VariableChange>,
}

/// One variable in two builds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VariableChange {
    /// None if it was added.
    pub old: Option<Variable>,
    /// None if it was lost, or removed with its code.
    pub new: Option<Variable>,
    /// Source lines that still have code, at which it is no longer available.
    pub lines_lost: u64,
    /// Source lines at which it has become available.
    pub lines_gained: u64,
}

/// Measures a program, library, object, archive or folder, or reads a snapshot.
///
/// # Errors
///
/// If the input has no debug info, or any of it is missing or corrupt.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// std::fs::write("twice.c", "int twice(int n) { return 2 * n; }")?;
/// std::process::Command::new("cc").args(["-g", "-c", "twice.c"]).status()?;
///
/// let analysis = dbgstats::analyze("twice.o")?;
/// assert_eq!(analysis.totals().coverage_percent(), Some(100.0));
/// assert_eq!(analysis.variables().map(|variable| variable.name).collect::<Vec<_>>(), ["n"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn analyze(path: impl AsRef<Path>) -> Result<Analysis, Error> {
    Loader::default().load(path.as_ref(), Detail::Lines).map(Analysis)
}

/// Compares two builds variable by variable.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// std::fs::write("twice.c", "int twice(int n) { return 2 * n; }")?;
/// for (flag, object) in [("-g", "old.o"), ("-g1", "new.o")] {
///     std::process::Command::new("cc").args([flag, "-c", "twice.c", "-o", object]).status()?;
/// }
///
/// let comparison = dbgstats::diff(&dbgstats::analyze("old.o")?, &dbgstats::analyze("new.o")?);
/// assert_eq!((comparison.lost, comparison.change_points), (1, Some(-100.0)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn diff(old: &Analysis, new: &Analysis) -> Comparison {
    Comparison::of(&Diff::new(&Comparable::borrowing(&old.0, &new.0), &Filter::default(), &[]))
}

/// The outcome of [`simulate`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Simulation {
    /// The model's object under the first policy.
    pub before: Analysis,
    /// The model's object under the second policy.
    pub after: Analysis,
}

/// Lowers files of textual LLVM IR under two policies with the built-in model of LLVM's back end, and
/// measures both results. A policy is written as on the command line, such as `llvm-22,-xor`.
/// With `tracker=varloc`, which the model lacks, the installed llc is run in its place.
///
/// # Errors
///
/// If a policy is not valid, or a file is not LLVM IR with debug info.
///
/// ```
/// let simulation = dbgstats::simulate(&["corpora/ir/xor.ll"], "llvm-22,-xor", "llvm-22")?;
/// assert_eq!(simulation.before.totals().variables_with_location, 0);
/// assert_eq!(simulation.after.totals().variables_with_location, 1);
/// assert_eq!(dbgstats::diff(&simulation.before, &simulation.after).changes.len(), 1);
/// # Ok::<(), dbgstats::Error>(())
/// ```
pub fn simulate(inputs: &[impl AsRef<Path>], before: &str, after: &str) -> Result<Simulation, Error> {
    let policies: [Policy; 2] = [before.parse().map_err(Error::new)?, after.parse().map_err(Error::new)?];
    let needs_llc = policies.iter().any(Policy::needs_llc);
    let request = Request {
        inputs: inputs.iter().map(|path| path.as_ref().into()).collect(),
        policies,
        backend: if needs_llc { Backend::Llc { program: None, check: false } } else { Backend::Model { check: false } },
        functions: Vec::new(),
    };
    let [before, after] = request.run()?.map(|side| Analysis(side.build));
    Ok(Simulation { before, after })
}

impl Comparison {
    pub(crate) fn of(diff: &Diff<'_>) -> Self {
        let variable = |side: Presence<'_>, root| Some(Variable::of(side.function?, side.variable?, root));
        let sums = diff.groups(&[By::Variable], Sort::default()).into_iter().map(|group| group.sum);
        let changes = sums.map(|group| VariableChange {
            old: variable(group.change.old, &diff.pairing.old_root),
            new: variable(group.change.new, &diff.pairing.new_root),
            lines_lost: group.score.statements.lost.into(),
            lines_gained: group.score.statements.gained.into(),
        });
        let verdict = &diff.verdict;
        Self { change_points: verdict.change(), paired: verdict.paired, lost: verdict.lost, changes: changes.collect() }
    }
}

impl Analysis {
    /// The figures of all parameters and local variables.
    pub fn totals(&self) -> Figures {
        Figures::of(&self.0.tally().all())
    }

    /// The objects of an archive or folder that have code and no debug info. No figure counts their code.
    pub fn objects_without_debug_info(&self) -> impl Iterator<Item = &str> {
        self.0.objects_without_debug_info.iter().map(String::as_str)
    }

    /// Every source variable, by file and line.
    pub fn variables(&self) -> impl Iterator<Item = Variable> + '_ {
        let root = Root::of(&self.0);
        let all = self.0.functions.iter().flat_map(|function| function.variables.iter().map(move |it| (function, it)));
        all.map(move |(function, variable)| Variable::of(function, variable, &root))
    }
}

impl Variable {
    fn of(function: &SourceFunction, variable: &SourceVariable, root: &Root) -> Self {
        Self {
            file: root.relative(function.file_of(variable)).to_owned(),
            line: variable.line,
            function: function.name.to_string(),
            name: variable.name.to_string(),
            figures: Figures::of(&variable.counts()),
        }
    }
}

impl Figures {
    fn of(counts: &Counts) -> Self {
        Self {
            variables: counts.variables(),
            variables_with_location: counts.with_location(),
            omitted_variables: counts.omitted,
            scope_bytes: counts.scope_bytes,
            covered_bytes: counts.covered_bytes(),
            entry_value_bytes: counts.bytes_of(LocationKind::EntryValue),
        }
    }

    /// The share of scope bytes that is covered. None if there are no scope bytes.
    pub fn coverage_percent(&self) -> Option<f64> {
        Ratio::new(self.covered_bytes, self.scope_bytes).percent()
    }
}
