//! A pipeline of LLVM's passes, as `-passes` takes it and `-print-pipeline-passes` prints it.
//!
//! It is a list of elements. Each is a pass such as `licm<allowspeculation>`, or an adaptor such as `function(...)`
//! that holds a list of its own.

/// Splits at the commas that are outside all brackets.
pub fn elements(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    list.split(move |c| {
        match c {
            '(' | '<' => depth += 1,
            ')' | '>' => depth -= 1,
            _ => {}
        }
        c == ',' && depth == 0
    })
}

/// An element without its parameters and its list.
pub fn name(element: &str) -> &str {
    element.split(['<', '(']).next().unwrap_or(element)
}

/// An adaptor with its parameters, and the list that it holds. None for a pass.
pub fn nested(element: &str) -> Option<(&str, &str)> {
    element.strip_suffix(')')?.split_once('(')
}
