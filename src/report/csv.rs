//! CSV that a spreadsheet opens as data.

use std::io::{self, Write};

use super::text::printable;
use super::{Cell, Records};

pub fn write(records: Records<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut header = csv::Writer::from_writer(Vec::new());
    header.write_record(&records.columns)?;
    out.write_all(&text_of(header)?)?;
    records.write(out, |rows| {
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
        for (_, mut row) in rows {
            row.iter_mut().for_each(escape_formula);
            writer.serialize(&row)?;
        }
        text_of(writer)
    })?;
    out.flush()
}

fn text_of(writer: csv::Writer<Vec<u8>>) -> io::Result<Vec<u8>> {
    writer.into_inner().map_err(csv::IntoInnerError::into_error)
}

/// A leading apostrophe makes a spreadsheet take what follows as text, not as a formula.
fn escape_formula(cell: &mut Cell) {
    if let Cell::Nested(_, inner) | Cell::Leading(_, inner) = cell {
        return escape_formula(inner);
    }
    if let Cell::List(cells) = cell {
        let plain = |it: &Cell| if let Cell::Count(count) = it { count.to_string() } else { it.display() };
        *cell = Cell::Text(cells.iter().map(plain).collect::<Vec<_>>().join(", "));
    }
    if let Cell::Text(text)
    | Cell::Name(text)
    | Cell::Link(text, _)
    | Cell::Command(text)
    | Cell::Abridged { shown: text, .. } = cell
    {
        if let std::borrow::Cow::Owned(safe) = printable(text) {
            *text = safe;
        }
        if text.trim_start().starts_with(['=', '+', '-', '@']) {
            text.insert(0, '\'');
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_within_any_kind_of_cell_is_no_formula() {
        let abridged = Cell::Abridged { shown: "=a".into(), whole: "=ab".into() };
        let rows = [vec![Cell::Nested(1, Box::new(Cell::name("@a"))), abridged, Cell::Command("+a".into())]];
        let mut out = Vec::new();
        write(Records::new(["a", "b", "c"], rows), &mut out).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "a,b,c\n'@a,'=a,'+a\n");
    }

    #[test]
    fn names_are_never_formulas_but_numbers_keep_their_sign() {
        let rows = [vec![Cell::name("=1+1"), Cell::name("a,\"b\"\r"), Cell::Delta(-3), Cell::Points(None)]];
        let mut out = Vec::new();
        write(Records::new(["a", "b", "c", "d"], rows), &mut out).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "a,b,c,d\n'=1+1,\"a,\"\"b\"\"\\r\",-3,\n");
    }
}
