//! Rolling a build up by unit, file, function and so on. Each level partitions the one above.

use rayon::prelude::*;
use serde::Deserialize;

use super::paths::{self, Root};
use super::{Build, CodeCounts, CompileUnit, Counts, Detail, Ledgers, Share, SourceFunction, SourceVariable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum By {
    Object,
    Unit,
    Dir,
    File,
    /// The outermost namespace; in Rust, the crate
    Namespace,
    /// The whole path of namespaces
    Module,
    Function,
    Variable,
    Language,
    Producer,
}

impl By {
    pub fn detail(self) -> Detail {
        match self {
            Self::Object | Self::Unit | Self::Language | Self::Producer => Detail::Units,
            Self::Dir | Self::File | Self::Namespace | Self::Module | Self::Function => Detail::Functions,
            Self::Variable => Detail::Variables,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Object => "object",
            Self::Unit => "unit",
            Self::Dir => "dir",
            Self::File => "file",
            Self::Namespace => "namespace",
            Self::Module => "module",
            Self::Function => "function",
            Self::Variable => "variable",
            Self::Language => "language",
            Self::Producer => "producer",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sort {
    /// Most uncovered bytes first; in a diff, most live lines and then most lines lost; in an audit, most bytes taken off
    #[default]
    Uncovered,
    /// Lowest coverage first; in a diff, the greatest drop
    Coverage,
    /// Most scope bytes first
    Scope,
    /// Most variables first
    Variables,
    /// Alphabetical
    Name,
}

/// Where in a build something was counted.
#[derive(Clone, Copy)]
pub struct Subject<'b> {
    pub unit: &'b CompileUnit,
    pub function: Option<&'b SourceFunction>,
    pub variable: Option<&'b SourceVariable>,
}

/// Equal for the subjects of one group.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key<'b> {
    label: &'b str,
    function_file: &'b str,
    function_line: u32,
    function_name: &'b str,
    variable_file: &'b str,
    variable_line: u32,
    ordinal: u32,
    is_parameter: bool,
}

impl Key<'_> {
    /// The same in builds whose roots differ.
    pub fn relative_to(self, root: &Root) -> Self {
        Self {
            function_file: root.relative(self.function_file),
            variable_file: root.relative(self.variable_file),
            ..self
        }
    }
}

impl<'b> Subject<'b> {
    /// What a level calls the subject's group. For a function or variable that is its bare name.
    pub fn label(&self, by: By, root: &Root) -> &'b str {
        let file = || root.relative(self.function.map_or("", |function| &function.file));
        let module = || self.function.map_or("", SourceFunction::module);
        let label = match by {
            By::Object => &self.unit.object,
            By::Unit => root.relative(&self.unit.path),
            By::Language => &self.unit.language,
            By::Producer => &self.unit.producer,
            By::Dir => paths::parent(file()),
            By::File => file(),
            By::Namespace => module().split("::").next().unwrap_or_default(),
            By::Module => module(),
            By::Function => self.function.map_or("", |function| &function.name),
            By::Variable => self.variable.map_or("", |variable| &variable.name),
        };
        match (label, by) {
            ("", By::Dir) => ".",
            ("", By::Namespace | By::Module) => "(global)",
            ("", By::Variable) => "(unnamed)",
            ("", _) => "(unknown)",
            _ => label,
        }
    }

    /// Where the level's function or variable is declared.
    pub fn place(&self, by: By, root: &Root) -> Option<(&'b str, u32)> {
        let function = self.function?;
        match (by, self.variable) {
            (By::Function, _) => Some((root.relative(&function.file), function.line)),
            (By::Variable, Some(variable)) => Some((root.relative(function.file_of(variable)), variable.line)),
            _ => None,
        }
    }

    pub fn key(&self, by: By, root: &Root) -> Key<'b> {
        let key = Key { label: self.label(by, root), ..Key::default() };
        let Some(function) = self.function.filter(|_| matches!(by, By::Function | By::Variable)) else { return key };
        let key = Key { function_file: &function.file, function_line: function.line, ..key };
        self.variable.filter(|_| by == By::Variable).map_or(key, |variable| Key {
            function_name: &function.name,
            variable_file: variable.file.as_deref().unwrap_or_default(),
            variable_line: variable.line,
            ordinal: variable.ordinal,
            is_parameter: variable.is_parameter,
            ..key
        })
    }
}

#[derive(Clone, Copy)]
enum Amount<'b> {
    Code(&'b CodeCounts),
    Variables(&'b Counts),
    Variable(Share<'b>),
}

pub struct Group<'b> {
    /// One of its members, which stands for all.
    pub subject: Subject<'b>,
    pub code: CodeCounts,
    pub counts: Counts,
    pub children: Vec<Group<'b>>,
}

const GROUPS_PER_JOB: usize = 64;

pub struct Grouping<'a> {
    pub levels: &'a [By],
    pub sort: Sort,
    pub root: &'a Root,
}

impl Grouping<'_> {
    pub fn of<'b>(&self, build: &'b Build) -> Vec<Group<'b>> {
        let detail = self.levels.iter().map(|by| by.detail()).max().unwrap_or_default();
        let mut items = Vec::new();
        if detail == Detail::Units {
            for unit in build
                .units
                .iter()
                .filter(|unit| unit.tally.code != CodeCounts::default() || unit.tally.all().variables() > 0)
            {
                let (subject, tally) = (Subject { unit, function: None, variable: None }, &unit.tally);
                let amounts =
                    [Amount::Code(&tally.code), Amount::Variables(&tally.parameters), Amount::Variables(&tally.locals)];
                items.extend(amounts.map(|amount| (subject, amount)));
            }
            return self.level(0, &mut items);
        }
        items.par_extend(build.functions.par_iter().flat_map_iter(|function| {
            let subject = move |unit: u32, variable| Subject {
                unit: &build.units[unit as usize],
                function: Some(function),
                variable,
            };
            let code = function.by_unit.iter().filter(move |_| detail < Detail::Variables);
            let counts = function.variables.iter().flat_map(move |variable| {
                variable.by_unit.iter().map(move |share| (subject(share.unit, Some(variable)), Amount::Variable(share)))
            });
            code.map(move |(unit, code)| (subject(*unit, None), Amount::Code(code))).chain(counts)
        }));
        self.level(0, &mut items)
    }

    fn level<'b>(&self, depth: usize, items: &mut [(Subject<'b>, Amount<'b>)]) -> Vec<Group<'b>> {
        let Some(&by) = self.levels.get(depth) else { return Vec::new() };
        let key = |subject: &Subject<'b>| subject.key(by, self.root);
        // Items start in the order of their functions and variables, and stable sorts keep those together.
        let same_group = |a: &Subject<'b>, b: &Subject<'b>| match by {
            By::Function => a.function.map(std::ptr::from_ref) == b.function.map(std::ptr::from_ref),
            By::Variable => a.variable.map(std::ptr::from_ref) == b.variable.map(std::ptr::from_ref),
            _ => a.label(by, self.root) == b.label(by, self.root),
        };
        if !matches!(by, By::Function | By::Variable) {
            items.par_sort_by_cached_key(|item| item.0.label(by, self.root));
        }
        let sum = |members: &mut [(Subject<'b>, Amount<'b>)]| {
            let children = self.level(depth + 1, members);
            let mut group =
                Group { subject: members[0].0, code: CodeCounts::default(), counts: Counts::default(), children };
            for (_, amount) in members {
                match amount {
                    Amount::Code(code) => group.code += code,
                    Amount::Variables(counts) => group.counts += counts,
                    Amount::Variable(share) => group.counts += &share.counts(),
                }
            }
            group
        };
        let mut groups: Vec<Group<'b>> = {
            // With their number known, the groups are made in place.
            let members = Vec::from_iter(items.chunk_by_mut(|a, b| same_group(&a.0, &b.0)));
            members.into_par_iter().with_min_len(GROUPS_PER_JOB).map(sum).collect()
        };
        match self.sort {
            Sort::Name => groups.par_sort_by_cached_key(|group| key(&group.subject)),
            sort => groups.par_sort_by_cached_key(|group| sort.rank(&group.counts)),
        }
        groups
    }
}

impl Sort {
    /// Lower is worse.
    pub fn rank(self, counts: &Counts) -> (u64, u64) {
        let first = match self {
            Self::Uncovered | Self::Name => 0,
            Self::Coverage => counts.coverage().percent().map_or(u64::MAX, f64::to_bits),
            Self::Scope => !counts.scope_bytes,
            Self::Variables => !counts.variables(),
        };
        let taken_off = |it: &Ledgers| it.usable.all_taken_off().saturating_add(it.backtrace.all_taken_off());
        (first, !counts.audit.as_deref().map_or(counts.uncovered_bytes(), taken_off))
    }
}
