//! Choosing the variables that lose the most lines against an unoptimised compile.
//!
//! A variable cannot lose more lines than it has in the unoptimised build. So a translation unit is not compiled with
//! optimisation if none of its variables could lose as many as the last variable on the list so far. Large files go
//! first, since they raise that bar early.
//!
//! A *live* line is one at which the program still needs the variable's value. Variables are ranked by those first.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::target::{Choice, ChosenVariable, CountedLines, Skipped, UnitIndex};
use crate::blame::subject::{VariableQuery, line_of};
use crate::blame::unit::TranslationUnit;
use crate::compiler::Compiler;
use crate::diff::{Change, Comparable, Diff};
use crate::error::{Error, Result};
use crate::model::paths::Root;
use crate::model::{Filter, LineMark, Need, SourceFunction, SourceVariable};

/// Units are compiled in batches that double in size. The sizes are fixed, so the thread count changes nothing.
const FIRST_BATCH: usize = 4;
const LARGEST_BATCH: usize = 64;

/// Identifies a variable in the source. It is the same in every unit and in every instance of a template.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Declaration {
    file: String,
    line: u32,
    function_line: u32,
    name: String,
    ordinal: u32,
}

struct Candidate {
    declaration: Declaration,
    unit: UnitIndex,
    function: String,
    /// `None` if it is not known at which lines the variable is live.
    live_lines_lost: Option<u64>,
    lines_lost: u64,
}

impl Candidate {
    fn of(change: &Change<'_>, unit: UnitIndex) -> Option<Self> {
        let (function, variable) = (change.old.function?, change.old.variable?);
        let declaration = Declaration {
            file: function.file_of(variable).to_string(),
            line: variable.line,
            function_line: function.line,
            name: variable.name.to_string(),
            ordinal: variable.ordinal,
        };
        let candidate = Self {
            declaration,
            unit,
            function: function.name.to_string(),
            live_lines_lost: change.score.live_lines_lost().map(u64::from),
            lines_lost: change.score.statements.lost.into(),
        };
        if candidate.lines_lost > 0 && !variable.name.is_empty() { Some(candidate) } else { None }
    }

    fn rank(&self) -> impl Ord + use<> {
        (Reverse((self.live_lines_lost.unwrap_or(0), self.lines_lost)), self.declaration.clone(), self.unit)
    }
}

/// The most live lines that the variable can lose, which is all that it has in the unoptimised build.
fn most_to_lose(unoptimised: &SourceVariable) -> u64 {
    let statements = unoptimised.lines.iter().filter(|mark| mark.has(LineMark::STATEMENT));
    statements.filter(|mark| mark.need == Some(Need::Live)).count() as u64
}

/// The user's filter. Its globs start at the project's root. A single unit does not show where that is, so the root is
/// found from all the units together.
struct ProjectFilter<'f> {
    filter: &'f Filter,
    root: Root,
}

impl<'f> ProjectFilter<'f> {
    fn of(units: &[TranslationUnit<'_>], filter: &'f Filter) -> Self {
        let absolute = |path: PathBuf| Some(Path::new(".").join(path).canonicalize().ok()?.to_str()?.to_owned());
        let place = |unit: &TranslationUnit<'_>| {
            absolute(unit.command.folder().to_owned()).zip(absolute(unit.command.source_path()?))
        };
        let places = Vec::from_iter(units.iter().filter_map(place));
        Self { filter, root: Root::of_units(places.iter().map(|(folder, source)| (&**folder, &**source))) }
    }

    fn keeps(&self, function: &SourceFunction) -> bool {
        self.filter.keeps(&self.root, function)
    }
}

/// The unit's variables that lose lines. `None` if the filter keeps none of its variables. `last_place` is the number
/// of live lines that the last variable on the list so far has lost.
fn candidates(
    unit: &TranslationUnit<'_>,
    index: UnitIndex,
    scope: &ProjectFilter<'_>,
    last_place: u64,
) -> Result<Option<Vec<Candidate>>> {
    if !matches!(unit.command.compiler(), Compiler::Opt | Compiler::Llc) {
        // This refuses a command that does not optimise.
        unit.command.optimising_level()?;
    }
    unit.scratch.announce(format!("Ranking the variables of {}", unit.name()));
    let compiled = unit.unoptimised()?;
    let unoptimised = compiled.succeeded()?;
    let kept = || unoptimised.functions.iter().filter(|it| scope.keeps(it)).flat_map(|function| &function.variables);
    match kept().map(most_to_lose).max() {
        None => return Ok(None),
        Some(bound) if bound < last_place => return Ok(Some(Vec::new())),
        Some(_) => {}
    }
    let optimised = unit.optimised()?;
    let builds = Comparable::borrowing(unoptimised, optimised.succeeded()?);
    let changes = Diff::new(&builds, &Filter::default(), &[]).changes;
    let in_scope = changes.iter().filter(|change| change.old.function.is_some_and(|it| scope.keeps(it)));
    Ok(Some(in_scope.filter_map(|change| Candidate::of(change, index)).collect()))
}

/// The `count` worst variables that the filter keeps. One that several units hold is taken where it is worst.
pub fn rank(units: &[TranslationUnit<'_>], filter: &Filter, count: usize) -> Result<Choice> {
    let size = |unit: &TranslationUnit<'_>| {
        unit.command.source_path().and_then(|path| path.metadata().ok()).map(|it| it.len())
    };
    let mut order: Vec<UnitIndex> = (0..units.len()).map(UnitIndex).collect();
    order.sort_by_cached_key(|index| Reverse(size(&units[index.0])));
    let scope = ProjectFilter::of(units, filter);
    let mut worst: Vec<Candidate> = Vec::new();
    let mut skipped = Vec::new();
    let mut has_variables = false;
    let mut done = 0;
    let mut batch_size = FIRST_BATCH;
    while done < order.len() {
        let batch = &order[done..order.len().min(done + batch_size)];
        done += batch.len();
        batch_size = LARGEST_BATCH.min(batch_size * 2);
        let last_place = worst.get(count - 1).and_then(|last| last.live_lines_lost).unwrap_or(0);
        let measure = |&index: &UnitIndex| candidates(&units[index.0], index, &scope, last_place);
        let outcomes: Vec<_> = batch.par_iter().with_max_len(1).map(measure).collect();
        for (index, found) in batch.iter().zip(outcomes) {
            match found {
                Ok(found) => {
                    has_variables |= found.is_some();
                    worst.extend(found.into_iter().flatten());
                }
                Err(cause) => skipped.push(Skipped { what: units[index.0].name().to_owned(), cause }),
            }
        }
        worst.sort_by_cached_key(Candidate::rank);
        let mut seen = BTreeSet::new();
        worst.retain(|candidate| seen.insert(candidate.declaration.clone()));
        worst.truncate(count);
        // Only the units that have a variable on the list need their builds again.
        for index in &order[..done] {
            if worst.iter().all(|candidate| candidate.unit != *index) {
                units[index.0].forget();
            }
        }
    }
    if !has_variables {
        return Err(match skipped.first() {
            Some(first) if skipped.len() == units.len() => first.error(),
            _ if filter.is_empty() => {
                Error::new("the compiled objects describe no variables; compile with -g, not -g1")
            }
            _ => Error::new(format_args!(
                "the filters match no function with variables (relative globs start at {})",
                scope.root.0
            )),
        });
    }
    // Where no line is known to be live, as in much of rustc's code, all lost lines are the better guide.
    let lines =
        if worst.iter().any(|it| it.live_lines_lost > Some(0)) { CountedLines::Live } else { CountedLines::Any };
    let target = |candidate: Candidate| ChosenVariable {
        unit: candidate.unit,
        lines_lost: if lines == CountedLines::Live { candidate.live_lines_lost } else { Some(candidate.lines_lost) },
        wanted: VariableQuery {
            function: candidate.function,
            variable: candidate.declaration.name,
            line: Some(line_of(candidate.declaration.function_line, candidate.declaration.line)),
            ordinal: Some(candidate.declaration.ordinal),
        },
    };
    Ok(Choice { targets: worst.into_iter().map(target).collect(), lines, skipped })
}
