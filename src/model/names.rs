//! Taking apart the names of C++ and Rust functions.

/// The qualified name, without parameters or hash, that a symbol stands for.
pub fn demangle(symbol: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return format!("{rust:#}");
    }
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let parsed =
        Some(symbol).filter(|symbol| symbol.starts_with("_Z")).and_then(|it| cpp_demangle::Symbol::new(it).ok());
    let mut name = Bounded(String::new());
    match parsed.map(|parsed| parsed.structured_demangle(&mut name, &options)) {
        Some(Ok(())) => name.0,
        _ => symbol.to_owned(),
    }
}

/// Back-references let a short symbol spell a name of exponential length.
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > 1 << 16 { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// `a::Box<T>::get<U>` as `a::Box::get`.
pub fn without_template_arguments(name: &str) -> String {
    let (mut bare, mut depth, mut done) = (String::new(), 0usize, 0);
    for at in memchr::memchr2_iter(b'<', b'>', name.as_bytes()) {
        if depth == 0 {
            bare.push_str(&name[done..at]);
        }
        done = at + 1;
        let (bracket, previous) = (name.as_bytes()[at], name.as_bytes()[..at].last().copied().unwrap_or(b' '));
        let in_operator =
            || depth == 0 && bare.trim_end_matches(['<', '>', '-', '=']).ends_with("operator") && previous != b' ';
        match bracket {
            b'<' if !in_operator() => depth += 1,
            b'>' if depth > 0 => depth -= usize::from(previous != b'-'),
            _ => bare.push(bracket.into()),
        }
    }
    if depth == 0 {
        bare.push_str(&name[done..]);
    }
    bare.truncate(bare.trim_end().len());
    bare
}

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
        let is_placed = ["(lambda at ", "(unnamed ", "(anonymous struct at ", "(anonymous union at "]
            .iter()
            .any(|it| rest.starts_with(it));
        let is_closure = is_placed || starts.len() > 1 && rest.starts_with("<lambda(");
        if let Some(length) = is_closure.then(|| bracketed_length(rest)).flatten() {
            if !is_placed {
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
            '>' | ')' if starts.len() > 1 => drop(starts.pop()),
            ' ' if plain.ends_with(", ") || plain.ends_with("const ") => {
                starts.last_mut().into_iter().for_each(|it| *it = plain.len())
            }
            _ => {}
        }
    }
    plain
}

/// The length of the text from its opening bracket through the matching one.
fn bracketed_length(text: &str) -> Option<usize> {
    let mut depth = 0;
    let closes = |byte| {
        depth += i32::from(matches!(byte, b'<' | b'(')) - i32::from(matches!(byte, b'>' | b')'));
        depth == 0
    };
    text.bytes().position(closes).map(|last| last + 1)
}

/// Whether `wanted` is the name or a trailing part of it, with or without template arguments.
pub fn is_called(name: &str, wanted: &str) -> bool {
    let ends = |name: &str| name.strip_suffix(wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"));
    ends(name) || name.contains('<') && ends(&without_template_arguments(name))
}

/// Whether `wanted` names a Rust method by its type or its trait, or as a backtrace does. The debug info says
/// only `{impl#N}`, but the symbol says `<Type as Trait>::method` or `module::<impl Trait for Type>::method`.
pub fn is_method_called(symbol: &str, wanted: &str) -> bool {
    let name = demangle(symbol);
    let start = if name.starts_with('<') { Some(0) } else { name.find("<impl ") };
    let block = start.and_then(|start| Some(name[start..].split_at(bracketed_length(&name[start..])?)));
    let by_either_side = block.is_some_and(|(block, method)| {
        let sides = without_template_arguments(&block[1..block.len() - 1]);
        let method = without_template_arguments(method);
        sides.split([' ', '&']).any(|side| is_called(&format!("{side}{}", method.trim_end_matches(':')), wanted))
    });
    by_either_side || is_called(&name, wanted)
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
