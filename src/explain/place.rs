//! The place that the user asks about.

use crate::model::paths;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Address(u64),
    Line {
        file: String,
        line: u32,
    },
    /// Optionally with the file, and the line, that declare it.
    Function {
        name: String,
        file: Option<String>,
        line: Option<u32>,
    },
}

/// Drops a column, as compilers and editors print one.
fn file_and_line(text: &str) -> Option<(&str, u32)> {
    let (file, last) = text.trim_end_matches(':').rsplit_once(':')?;
    let last = last.parse().ok()?;
    Some(file.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?))).unwrap_or((file, last)))
}

impl Place {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim().trim_start_matches('*');
        if let Some(digits) = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
            return u64::from_str_radix(digits, 16)
                .map(Self::Address)
                .map_err(|_| "expected hexadecimal digits after 0x");
        }
        if text.is_empty() || text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err("expected FILE:LINE, a function, or an address that starts with 0x");
        }
        if let Some((name, declared)) = text.rsplit_once('@') {
            let (file, line) = file_and_line(declared).map_or((declared, None), |(file, line)| (file, Some(line)));
            return Ok(Self::Function { name: name.to_owned(), file: Some(paths::join([file])), line });
        }
        Ok(match file_and_line(text) {
            Some((file, line)) => Self::Line { file: paths::join([file]), line },
            None => {
                let name = text.strip_suffix("()").filter(|name| !name.ends_with("operator")).unwrap_or(text);
                Self::Function { name: name.to_owned(), file: None, line: None }
            }
        })
    }
}

/// Whether `wanted` is the path or its last components.
pub fn is_named(path: &str, wanted: &str) -> bool {
    path.strip_suffix(wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_parse_as_tools_print_them() {
        let line = Ok(Place::Line { file: "src/a.c".into(), line: 12 });
        assert_eq!(Place::parse("./src/a.c:12"), line);
        assert_eq!(Place::parse("src/a.c:12:7:"), line);
        assert_eq!(Place::parse("*0x10"), Ok(Place::Address(16)));
        assert_eq!(Place::parse("a::b"), Ok(Place::Function { name: "a::b".into(), file: None, line: None }));
        assert_eq!(
            Place::parse("f@a.c:3"),
            Ok(Place::Function { name: "f".into(), file: Some("a.c".into()), line: Some(3) })
        );
        assert!(Place::parse("4096").is_err());
    }
}
