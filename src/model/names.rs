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
    let mut bare = String::with_capacity(name.len());
    let mut depth = 0usize;
    let mut previous = ' ';
    for c in name.chars() {
        let in_operator =
            depth == 0 && bare.trim_end_matches(['<', '>', '-', '=']).ends_with("operator") && previous != ' ';
        match c {
            '<' if !in_operator => depth += 1,
            '>' if depth > 0 => depth -= usize::from(previous != '-'),
            _ if depth == 0 => bare.push(c),
            _ => {}
        }
        previous = c;
    }
    bare.truncate(bare.trim_end().len());
    bare
}

/// Whether `wanted` is the name or a trailing part of it, with or without template arguments.
pub fn is_called(name: &str, wanted: &str) -> bool {
    let ends = |name: &str| name.strip_suffix(wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"));
    ends(name) || name.contains('<') && ends(&without_template_arguments(name))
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
