//! The place that the user asks `explain` about: an address, a source line or a function, as typed on the command line.

use crate::model::paths;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Address(Address),
    Line {
        file: String,
        line: u32,
    },
    /// A function. The file and line of its declaration tell it from others of the same name.
    Function {
        name: String,
        file: Option<String>,
        line: Option<u32>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// The function's symbol or the section that `offset` is counted from, if any.
    pub start: Option<String>,
    pub offset: u64,
}

impl std::fmt::Display for Address {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(start) = &self.start {
            write!(out, "{start}+")?;
        }
        write!(out, "{:#x}", self.offset)
    }
}

fn hex_digits(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}

/// Parses an address as gdb writes it, `<main+26>`, or as the kernel does, `main+0x1a/0x40`.
fn symbol_and_offset(text: &str) -> Option<Address> {
    let text = text.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')).unwrap_or(text);
    let (symbol, offset) = text.rsplit_once('+')?;
    let symbol = symbol.trim();
    if symbol.is_empty() {
        return None;
    }
    let offset = offset.split_once("/0x").map_or(offset, |(offset, _function_size)| offset).trim();
    let offset = match hex_digits(offset) {
        Some(digits) => u64::from_str_radix(digits, 16).ok()?,
        None => offset.parse().ok()?,
    };
    Some(Address { start: Some(symbol.to_owned()), offset })
}

/// Parses `FILE:LINE`. Compilers and editors also print `FILE:LINE:COLUMN`, and the column is dropped.
fn file_and_line(text: &str) -> Option<(&str, u32)> {
    let (rest, last_number) = split_off_number(text.trim_end_matches(':'))?;
    Some(split_off_number(rest).unwrap_or((rest, last_number)))
}

fn split_off_number(text: &str) -> Option<(&str, u32)> {
    let (rest, number) = text.rsplit_once(':')?;
    Some((rest, number.parse().ok()?))
}

impl Place {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim().trim_start_matches('*');
        if let Some(digits) = hex_digits(text) {
            let offset = u64::from_str_radix(digits, 16).map_err(|_| "expected hexadecimal digits after 0x")?;
            return Ok(Self::Address(Address { start: None, offset }));
        }
        if let Some(address) = symbol_and_offset(text) {
            return Ok(Self::Address(address));
        }
        if text.is_empty() || text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err("expected FILE:LINE, a function, SYMBOL+OFFSET, or an address that starts with 0x");
        }
        if let Some((name, declared)) = text.rsplit_once('@') {
            let (file, line) = match file_and_line(declared) {
                Some((file, line)) => (file, Some(line)),
                None => (declared, None),
            };
            return Ok(Self::Function { name: name.to_owned(), file: Some(paths::join([file])), line });
        }
        Ok(match file_and_line(text) {
            Some((file, line)) => Self::Line { file: paths::join([file]), line },
            None => {
                // `f()` means `f`, but the parentheses of `operator()` are part of its name.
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
        assert_eq!(Place::parse("*0x10"), Ok(Place::Address(Address { start: None, offset: 16 })));
        for text in ["main+26", "main+0x1a", "<main+26>", "main + 26", "main+0x1a/0x40"] {
            assert_eq!(Place::parse(text), Ok(Place::Address(Address { start: Some("main".into()), offset: 26 })));
        }
        assert!(matches!(Place::parse("Big::operator+"), Ok(Place::Function { .. })));
        assert_eq!(Place::parse("a::b"), Ok(Place::Function { name: "a::b".into(), file: None, line: None }));
        assert_eq!(
            Place::parse("f@a.c:3"),
            Ok(Place::Function { name: "f".into(), file: Some("a.c".into()), line: Some(3) })
        );
        assert!(Place::parse("4096").is_err());
    }
}
