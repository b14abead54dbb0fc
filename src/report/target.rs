//! Where a cell leads within a page. The field names are those of the page's links.

use serde::Serialize;

use super::text::printable;
use crate::model::paths::Root;
use crate::model::{SourceFunction, SourceVariable};

/// A place in a page, by name, so that it holds in a page that is made again. Lines only tell namesakes apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Target {
    path: String,
    #[serde(flatten)]
    function: Option<FunctionTarget>,
    #[serde(flatten)]
    variable: Option<VariableTarget>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct FunctionTarget {
    function: String,
    line: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct VariableTarget {
    variable: String,
    declared: u32,
    ordinal: u32,
}

impl Target {
    /// A file, or a folder with its closing slash.
    pub fn path(path: &str) -> Self {
        Self { path: printable(path).into(), ..Self::default() }
    }

    pub fn function(root: &Root, function: &SourceFunction) -> Self {
        let named = FunctionTarget { function: printable(&function.name).into(), line: function.line };
        Self { function: Some(named), ..Self::path(root.relative(&function.file)) }
    }

    pub fn variable(self, name: &str, declared: u32, ordinal: u32) -> Self {
        Self { variable: Some(VariableTarget { variable: printable(name).into(), declared, ordinal }), ..self }
    }

    pub fn of_variable(root: &Root, function: &SourceFunction, variable: &SourceVariable) -> Self {
        Self::function(root, function).variable(&variable.name, variable.line, variable.ordinal)
    }
}
