//! The levels that rows can be grouped by, and what each level calls a row.

use serde::Deserialize;

use super::paths::{self, Root};
use super::{Build, CompileUnit, Detail, SourceFunction, SourceVariable, VariableId};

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
    /// Most bytes in scope first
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
    /// A variable, in the first unit that has it.
    pub fn of_variable(build: &'b Build, id: VariableId) -> Self {
        let variable = build.variable(id);
        let unit = variable.by_unit.units().next().unwrap_or(0);
        Self {
            unit: &build.units[unit as usize],
            function: Some(build.function(id.function)),
            variable: Some(variable),
        }
    }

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
        let mut key = Key { label: self.label(by, root), ..Key::default() };
        let (By::Function | By::Variable, Some(function)) = (by, self.function) else { return key };
        key.function_file = &function.file;
        key.function_line = function.line;
        if let (By::Variable, Some(variable)) = (by, self.variable) {
            key.function_name = &function.name;
            key.variable_file = variable.file.as_deref().unwrap_or_default();
            key.variable_line = variable.line;
            key.ordinal = variable.ordinal;
            key.is_parameter = variable.is_parameter;
        }
        key
    }
}
