//! CSV that a spreadsheet opens as data.

use std::io::{self, Write};

use super::text::printable;
use super::{Cell, Records};

pub fn write(records: Records<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(&records.columns).map_err(io_error)?;
    records.write_rows(|mut row| {
        row.iter_mut().for_each(defuse);
        writer.serialize(&row).map_err(io_error)
    })?;
    writer.flush()
}

/// A leading apostrophe makes a spreadsheet take what follows as text, not as a formula.
fn defuse(cell: &mut Cell) {
    if let Cell::List(cells) = cell {
        let plain = |it: &Cell| if let Cell::Count(count) = it { count.to_string() } else { it.display() };
        *cell = Cell::Text(cells.iter().map(plain).collect::<Vec<_>>().join(", "));
    }
    if let Cell::Text(text) | Cell::Name(text) | Cell::Link(text, _) = cell {
        if let std::borrow::Cow::Owned(safe) = printable(text) {
            *text = safe;
        }
        if text.trim_start().starts_with(['=', '+', '-', '@']) {
            text.insert(0, '\'');
        }
    }
}

/// Keeps the kind of an I/O failure, by which a closed pipe is recognised.
fn io_error(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_never_formulas_but_numbers_keep_their_sign() {
        let rows = [vec![Cell::name("=1+1"), Cell::name("a,\"b\"\r"), Cell::Delta(-3), Cell::Points(None)]];
        let mut out = Vec::new();
        write(Records::new(["a", "b", "c", "d"], rows), &mut out).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "a,b,c,d\n'=1+1,\"a,\"\"b\"\"\\r\",-3,\n");
    }
}
