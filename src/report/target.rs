//! Where a cell leads within a page. The field names are those of the page's links.

use serde::Serialize;

use super::text::printable;
use crate::model::paths::Root;
use crate::model::{SourceFunction, SourceVariable};

/// A place in a page. It goes by names, so that a link still works when the page is made again. Line numbers serve
/// only to tell apart functions or variables of the same name.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Target {
    /// In a trend, the step whose explorer has the rest. The first is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    list: Option<&'static str>,
    #[serde(skip_serializing_if = "String::is_empty")]
    path: String,
    #[serde(flatten)]
    function: Option<FunctionTarget>,
    #[serde(flatten)]
    variable: Option<VariableTarget>,
    /// The line at which the listing opens.
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<u32>,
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

    /// One of the explorer's lists, such as that of a cause or a verdict.
    pub fn list(name: &'static str) -> Self {
        Self { list: Some(name), ..Self::default() }
    }

    pub fn in_step(self, step: usize) -> Self {
        Self { step: Some(step), ..self }
    }

    pub fn at(self, line: u32) -> Self {
        Self { at: Some(line), ..self }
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
