//! Taking apart the names of C++ and Rust functions.

/// The qualified name, without parameters or hash, that a symbol stands for.
pub fn demangle(symbol: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return format!("{rust:#}");
    }
    if symbol.starts_with("_Z")
        && let Ok(parsed) = cpp_demangle::Symbol::new(symbol)
    {
        let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
        let mut name = Bounded(String::new());
        if parsed.structured_demangle(&mut name, &options).is_ok() {
            return name.0;
        }
    }
    symbol.to_owned()
}

/// A string of limited length. Back-references let a short symbol spell a name of exponential length.
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > 1 << 16 { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// `a::Box<T>::get<U>` as `a::Box::get`.
pub fn without_template_arguments(name: &str) -> String {
    let mut bare = String::new();
    let mut depth = 0usize;
    // The offset after the last bracket.
    let mut done = 0;
    for at in memchr::memchr2_iter(b'<', b'>', name.as_bytes()) {
        if depth == 0 {
            bare.push_str(&name[done..at]);
        }
        done = at + 1;
        let bracket = name.as_bytes()[at];
        let previous = name.as_bytes()[..at].last().copied().unwrap_or(b' ');
        let in_operator =
            || depth == 0 && bare.trim_end_matches(['<', '>', '-', '=']).ends_with("operator") && previous != b' ';
        match bracket {
            b'<' if !in_operator() => depth += 1,
            // The arrow of a Rust function type closes nothing.
            b'>' if depth > 0 && previous == b'-' => {}
            b'>' if depth > 0 => depth -= 1,
            _ => bare.push(bracket.into()),
        }
    }
    if depth == 0 {
        bare.push_str(&name[done..]);
    }
    bare.truncate(bare.trim_end().len());
    bare
}

const CLANG_CLOSURE_STARTS: [&str; 4] = ["(lambda at ", "(unnamed ", "(anonymous struct at ", "(anonymous union at "];

/// Spells each closure type among a name's template arguments `{lambda}`.
///
/// Clang names one by its path, line and column, which every edit changes. GCC names it by its function
/// and parameters, which two closures can share.
pub fn with_plain_closures(name: String) -> String {
    if !name.contains("lambda") && !name.contains(" at ") {
        return name;
    }
    let mut plain = String::with_capacity(name.len());
    // Where the current argument starts, at each depth of brackets.
    let mut starts = vec![0];
    let mut rest = name.as_str();
    while let Some(c) = rest.chars().next() {
        let is_clang_closure = CLANG_CLOSURE_STARTS.iter().any(|start| rest.starts_with(start));
        let is_gcc_closure = starts.len() > 1 && rest.starts_with("<lambda(");
        if (is_clang_closure || is_gcc_closure)
            && let Some(length) = bracketed_length(rest)
        {
            if is_gcc_closure {
                // The name of its function came first, and goes too.
                plain.truncate(starts[starts.len() - 1]);
            }
            plain.push_str(if rest[1..].starts_with("lambda") { "{lambda}" } else { "{unnamed}" });
            rest = &rest[length..];
            continue;
        }
        plain.push(c);
        rest = &rest[c.len_utf8()..];
        match c {
            '<' | '(' => starts.push(plain.len()),
            '>' | ')' if starts.len() > 1 => {
                starts.pop();
            }
            ' ' if plain.ends_with(", ") || plain.ends_with("const ") => {
                starts.pop();
                starts.push(plain.len());
            }
            _ => {}
        }
    }
    plain
}

/// The length of the text from its opening bracket through the matching one.
fn bracketed_length(text: &str) -> Option<usize> {
    let mut depth = 0;
    for (offset, byte) in text.bytes().enumerate() {
        match byte {
            b'<' | b'(' => depth += 1,
            b'>' | b')' => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            return Some(offset + 1);
        }
    }
    None
}

/// Whether `wanted` is the name or a trailing part of it, with or without template arguments.
pub fn is_called(name: &str, wanted: &str) -> bool {
    let ends_with_wanted =
        |name: &str| name.strip_suffix(wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"));
    ends_with_wanted(name) || (name.contains('<') && ends_with_wanted(&without_template_arguments(name)))
}

/// Whether `wanted` names a Rust method by its type or its trait, or as a backtrace does. The debug info says
/// only `{impl#N}`, but the symbol says `<Type as Trait>::method` or `module::<impl Trait for Type>::method`.
pub fn is_method_called(symbol: &str, wanted: &str) -> bool {
    let name = demangle(symbol);
    if is_called(&name, wanted) {
        return true;
    }
    let start = if name.starts_with('<') { Some(0) } else { name.find("<impl ") };
    let Some(start) = start else { return false };
    let Some(length) = bracketed_length(&name[start..]) else { return false };
    let (brackets, method) = name[start..].split_at(length);
    let type_and_trait = without_template_arguments(&brackets[1..brackets.len() - 1]);
    let method = without_template_arguments(method);
    let method = method.trim_end_matches(':');
    type_and_trait.split([' ', '&']).any(|owner| is_called(&format!("{owner}{method}"), wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn template_arguments_go_and_operators_stay() {
        assert_eq!(without_template_arguments("a::Box<std::pair<int, int> >::get<fn() -> u8>"), "a::Box::get");
        assert_eq!(without_template_arguments("Log<int>::operator<< <char>"), "Log::operator<<");
        assert_eq!(without_template_arguments("P<int>::operator->"), "P::operator->");
    }

    #[test]
    fn both_compilers_closure_types_read_alike() {
        let plain = |name: &str| with_plain_closures(name.into());
        assert_eq!(plain("sort<int*, Less<(lambda at /a/x.cpp:3:9)> >"), "sort<int*, Less<{lambda}> >");
        assert_eq!(
            plain("sort<int*, Less<run<int, 2>(int, char)::<lambda(V<int>, int)> > >"),
            "sort<int*, Less<{lambda} > >"
        );
        assert_eq!(plain("f<int, main()::<lambda()> >"), "f<int, {lambda} >");
    }

    #[test]
    fn a_name_matches_by_whole_trailing_parts() {
        assert!(is_called("ns::Box<int>::get", "Box::get"));
        assert!(is_called("ns::Box<int>::get", "Box<int>::get"));
        assert!(!is_called("ns::widget", "get"));
    }

    #[test]
    fn symbols_of_both_languages_demangle() {
        assert_eq!(demangle("_ZN2ns3Box3getEi"), "ns::Box::get");
        assert_eq!(demangle("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
        assert_eq!(demangle("f"), "f");
    }
}
