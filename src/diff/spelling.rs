//! One spelling for names that compilers write differently.

use crate::model::SourceFunction;
use crate::model::names::without_template_arguments;

/// A function's name without what depends on the compiler, the checkout, or the code around it.
///
/// `max<long unsigned int, 4>` and `max<unsigned long, 4UL>` agree, as do `{impl#1}` and `{impl#2}`.
pub fn function(name: &str) -> String {
    let mut plain = String::with_capacity(name.len());
    let mut words: Vec<&str> = Vec::new();
    let mut rest = name;
    while let Some(first) = rest.chars().next() {
        let word_end = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        let word = &rest[..word_end];
        rest = &rest[word.len().max(first.len_utf8())..];
        if first.is_ascii_digit() {
            // A number after `#` only counts closures or `impl` blocks. Any other loses the suffix of its type.
            if !plain.ends_with('#') {
                words.push(word.trim_end_matches(['U', 'L', 'u', 'l']));
            }
        } else if !word.is_empty() {
            words.push(word);
        } else if first != ' ' {
            push_specifiers(&mut plain, &mut words);
            plain.push(first);
        }
    }
    push_specifiers(&mut plain, &mut words);
    plain
}

/// The words of a type may come in any order, and `int` is implied by its modifiers.
fn push_specifiers(plain: &mut String, words: &mut Vec<&str>) {
    if words.iter().any(|word| matches!(*word, "long" | "short" | "unsigned")) {
        words.retain(|word| *word != "int");
    }
    words.sort_unstable();
    plain.push_str(&words.join(" "));
    words.clear();
}

/// The name that all instances of a template share.
pub fn template(name: &str) -> String {
    function(&without_template_arguments(name))
}

/// Whether two builds' names are of the same function or template.
pub fn is_same_name(old: &str, new: &str) -> bool {
    template(old) == template(new)
}

/// A name without its qualifiers or template arguments.
pub fn unqualified(name: &str) -> String {
    without_template_arguments(name).rsplit("::").next().unwrap_or_default().to_owned()
}

/// A variable's name, with GCC's and clang's inventions made alike.
pub fn variable(name: &str) -> &str {
    let unnumbered = name.trim_end_matches(|c: char| c.is_ascii_digit());
    match unnumbered {
        "__closure" => "this",
        "__for_range" | "__range" => "__range",
        "__for_begin" | "__begin" => "__begin",
        "__for_end" | "__end" => "__end",
        _ => unnumbered.strip_suffix('#').unwrap_or(name),
    }
}

/// Whether a variable is one that the compiler declares to hold its function's name, as soon as an assert uses it.
pub fn is_function_name(variable: &str) -> bool {
    matches!(variable, "__func__" | "__FUNCTION__" | "__PRETTY_FUNCTION__" | "__FUNCSIG__" | "__FUNCDNAME__")
}

/// What [`symbol`] gives for the function's symbols.
pub fn symbol_of(function: &SourceFunction) -> String {
    if function.linkage_name.is_empty() { template(&function.name) } else { symbol(&function.linkage_name) }
}

/// The function that a symbol belongs to: `f` for `f.cold` or `f.isra.0`.
pub fn symbol(name: &str) -> String {
    let demangled = crate::model::names::demangle(name);
    let function = if demangled == name { name.split(['.', '@']).next() } else { demangled.split(" [clone").next() };
    template(function.unwrap_or(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gcc_and_clang_agree() {
        assert_eq!(
            function("A<long unsigned int, 4, char const*>::f"),
            function("A<unsigned long, 4UL, const char *>::f")
        );
        assert_eq!(function("v<pair<int, long int> >"), function("v<pair<int, long>>"));
        assert_ne!(function("v<pair<int, long>>"), function("v<pair<long, int>>"));
        assert_eq!(variable("__for_begin"), variable("__begin2"));
        assert_eq!(variable("args#0"), "args");
        assert_ne!(variable("x1"), variable("x2"));
    }

    #[test]
    fn edits_elsewhere_change_nothing() {
        assert_eq!(function("a::{impl#1}::f::{closure#0}"), function("a::{impl#12}::f::{closure#3}"));
        assert_eq!(symbol("work.isra.0"), "work");
    }
}
