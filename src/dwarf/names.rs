//! What the source calls a function or variable, and where it declares it.

use std::borrow::Cow;
use std::sync::Arc;

use bstr::ByteSlice;
use gimli::constants as dw;

use super::{Entry, Program};
use crate::model::names::{demangle, with_plain_closures};

const MAX_QUALIFIERS: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Declaration<'p> {
    pub file: Option<&'p Arc<str>>,
    /// 0 if unknown.
    pub line: u32,
    /// Whether it names a file that the line table lacks.
    pub has_bad_file: bool,
}

pub struct FunctionName {
    pub qualified: String,
    /// The length of the leading part that names namespaces, as opposed to types and functions.
    pub namespace_length: usize,
}

impl Program<'_> {
    pub fn name<'p>(&'p self, entry: Entry<'p>) -> Option<Cow<'p, str>> {
        Some(self.holder(entry, dw::DW_AT_name)?.string(dw::DW_AT_name)?.to_str_lossy())
    }

    pub fn linkage_name<'p>(&'p self, entry: Entry<'p>) -> Option<Cow<'p, str>> {
        let own = |it: Entry<'p>| it.string(dw::DW_AT_linkage_name).or_else(|| it.string(dw::DW_AT_MIPS_linkage_name));
        self.lineage(entry).find_map(own).map(ByteSlice::to_str_lossy)
    }

    pub fn declaration<'p>(&'p self, entry: Entry<'p>) -> Declaration<'p> {
        let line =
            self.holder(entry, dw::DW_AT_decl_line).and_then(|it| it.number(dw::DW_AT_decl_line)).unwrap_or(0) as u32;
        // The index belongs to the line table of the unit that holds the attribute.
        let index =
            self.holder(entry, dw::DW_AT_decl_file).and_then(|it| Some((it.unit, it.number(dw::DW_AT_decl_file)?)));
        let file = index.and_then(|(unit, index)| unit.file_path(index));
        Declaration { file, line, has_bad_file: file.is_none() && index.is_some_and(|(_, index)| index != 0) }
    }

    /// GCC gives a lambda's body and implicit members no place of their own, so they take their class's.
    pub fn function_declaration<'p>(&'p self, function: Entry<'p>) -> Declaration<'p> {
        let own = self.declaration(function);
        if own.file.is_some() || own.has_bad_file {
            return own;
        }
        let class = self.qualifiers(function).next().filter(|container| container.tag() != dw::DW_TAG_namespace);
        class.map_or(own, |class| self.declaration(class))
    }

    /// The containers of an entry's declaration, innermost first.
    fn qualifiers<'p>(&'p self, entry: Entry<'p>) -> impl Iterator<Item = Entry<'p>> {
        let container = |entry: &Entry<'p>| self.lineage(*entry).last()?.container();
        std::iter::successors(container(&entry), container).take(MAX_QUALIFIERS)
    }

    pub fn function_name(&self, function: Entry<'_>) -> FunctionName {
        let Some(name) = self.name(function) else {
            let qualified = self.linkage_name(function).map_or("{unnamed}".into(), |name| demangle(&name));
            return FunctionName { qualified, namespace_length: 0 };
        };
        if function.unit.is_c() && self.qualifiers(function).next().is_none() {
            return FunctionName { qualified: name.into_owned(), namespace_length: 0 };
        }
        let containers: Vec<Entry<'_>> = self.qualifiers(function).collect();
        let mut parts = vec![name];
        for container in &containers {
            let holds_lambda_method =
                parts.last().is_some_and(|inner| inner.starts_with("operator()") || inner.starts_with("~<lambda"));
            parts.push(match self.name(*container) {
                Some(name) if !name.starts_with("<lambda") => name,
                None if container.tag() == dw::DW_TAG_namespace => "(anonymous namespace)".into(),
                None if !holds_lambda_method => "{unnamed}".into(),
                _ => "{lambda}".into(),
            });
        }
        parts.reverse();
        let is_namespace = |container: &&Entry<'_>| matches!(container.tag(), dw::DW_TAG_namespace | dw::DW_TAG_module);
        let namespaces = containers.iter().rev().take_while(is_namespace).count();
        let length_with_separators: usize = parts[..namespaces].iter().map(|part| part.len() + "::".len()).sum();
        let mut namespace_length = length_with_separators.saturating_sub("::".len());
        let qualified = with_plain_closures(parts.join("::"));
        if function.unit.language == Some(dw::DW_LANG_Go) {
            namespace_length = go_package_length(&qualified);
        }
        FunctionName { qualified, namespace_length }
    }
}

/// The length of the package path in a Go name, such as `net/http` in `net/http.(*Client).Do`.
fn go_package_length(name: &str) -> usize {
    let name = name.split(['[', '(']).next().unwrap_or(name);
    let last_folder = name.rfind('/').unwrap_or(0);
    name[last_folder..].find('.').map_or(0, |dot| last_folder + dot)
}
