//! JSON: the schema number, a report's own fields, then its rows, one to a line.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::Formatter;

use super::Records;
use super::text::is_disruptive;

/// Fields are only ever added under this number.
const SCHEMA: u32 = 1;

pub type Fields = Vec<(&'static str, serde_json::Value)>;

pub fn write(fields: &Fields, records: Records<'_>, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{{\n  \"schema\": {SCHEMA},\n")?;
    for (name, field) in fields {
        write!(out, "  \"{name}\": ")?;
        value(field, out)?;
        writeln!(out, ",")?;
    }
    write!(out, "  \"rows\": [")?;
    records.write(out, |rows| {
        let mut text = Vec::new();
        for (number, row) in rows {
            text.extend(if number == 0 { &b"\n    "[..] } else { b",\n    " });
            value(&Object(&records.columns, &row), &mut text)?;
        }
        Ok(text)
    })?;
    writeln!(out, "{}]\n}}", if records.is_empty() { "" } else { "\n  " })
}

fn value<W: Write + ?Sized>(value: &impl Serialize, out: &mut W) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, TerminalSafe))?)
}

/// Names paired with values, as one JSON object.
pub struct Object<'a, T>(pub &'a [&'static str], pub &'a [T]);

impl<T: Serialize> Serialize for Object<'_, T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().zip(self.1))
    }
}

/// Also escapes the control characters that JSON allows bare but a terminal obeys.
struct TerminalSafe;

impl Formatter for TerminalSafe {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        let mut rest = text;
        while let Some((at, c)) = rest.char_indices().find(|&(_, c)| is_disruptive(c)) {
            write!(out, "{}\\u{:04x}", &rest[..at], u32::from(c))?;
            rest = &rest[at + c.len_utf8()..];
        }
        out.write_all(rest.as_bytes())
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Cell;

    #[test]
    fn odd_names_survive_a_round_trip_without_reaching_the_terminal() {
        let name = "a\u{1b}\u{9b}\"b";
        let mut out = Vec::new();
        write(&Vec::new(), Records::new(["name"], [vec![Cell::name(name)]]), &mut out).unwrap();
        let text = String::from_utf8(out).unwrap();
        assert!(!text.contains(['\u{1b}', '\u{9b}']));
        let parsed: serde_json::Value = serde_json::from_str(&text).unwrap();
        assert_eq!(parsed, serde_json::json!({"schema": 1, "rows": [{"name": name}]}));
    }
}
