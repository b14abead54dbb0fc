//! The columns of the explorer's tables, and figures in a form that the page can add up by file and folder.

use serde::Serialize;

use crate::model::Ratio;
use crate::report::Cell;

#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub enum Figure {
    NotMeasured,
    Count(u64),
    /// A part and its whole.
    Share(i64, u64),
    /// A part, its whole, and a percentage. The row shows the percentage, but sums are made from the part and the
    /// whole.
    ShownAs(i64, u64, f64),
}

impl Figure {
    pub fn of(cell: &Cell) -> Self {
        match *cell {
            Cell::Percent(ratio) => Self::share(ratio),
            Cell::Count(count) => Self::Count(count),
            _ => Self::NotMeasured,
        }
    }

    pub fn share(ratio: Ratio) -> Self {
        Self::Share(ratio.part as i64, ratio.whole)
    }

    pub fn shown_as(self, percent: Option<f64>) -> Self {
        match (self, percent) {
            // Most percentages are those of their share, and are left out to save room.
            (Self::Share(part, whole), Some(percent)) if percent != 100.0 * part as f64 / whole as f64 => {
                Self::ShownAs(part, whole, percent)
            }
            _ => self,
        }
    }

    /// The figure as it goes into a sum.
    fn addend(self) -> Self {
        if let Self::ShownAs(part, whole, _) = self { Self::Share(part, whole) } else { self }
    }

    /// If only one of the two counts was measured, the sum is that count. But if that is zero, the sum is not measured,
    /// since a zero would claim that there is nothing.
    pub fn plus(self, other: Self) -> Self {
        match (self.addend(), other.addend()) {
            (Self::Count(a), Self::Count(b)) => Self::Count(a.saturating_add(b)),
            (Self::Share(a, of_a), Self::Share(b, of_b)) => Self::Share(a.saturating_add(b), of_a.saturating_add(of_b)),
            (count @ Self::Count(1..), _) | (_, count @ Self::Count(1..)) => count,
            _ => Self::NotMeasured,
        }
    }

    pub fn cell(self, unit: Unit) -> Cell {
        match (self, unit) {
            (Self::NotMeasured, _) => Cell::NotMeasured,
            (Self::Count(count), _) => Cell::Count(count),
            (Self::ShownAs(.., points), Unit::Points) => Cell::Points(Some(points)),
            (Self::ShownAs(.., percent), _) => Cell::Percent(Ratio::new((percent * 1e6).round() as u64, 100_000_000)),
            (Self::Share(_, 0), Unit::Points) => Cell::Points(None),
            (Self::Share(part, whole), Unit::Points) => Cell::Points(Some(100.0 * part as f64 / whole as f64)),
            (Self::Share(part, whole), _) => Cell::Percent(Ratio::new(part as u64, whole)),
        }
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Count,
    Percent,
    Points,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Heading {
    pub title: &'static str,
    pub unit: Unit,
    /// Whether the table starts out sorted by it, greatest first.
    pub ranks: bool,
    /// Whether it orders the rows that are equal in the column that ranks.
    pub breaks_ties: bool,
}

/// A column of a table: its title, its unit, and the function that works out its figure from a `T`.
pub struct FigureColumn<T>(pub &'static str, pub Unit, pub fn(&T) -> Figure);

impl<T> FigureColumn<T> {
    pub fn title(&self) -> &'static str {
        self.0
    }
}

/// `first` is the title of the column that ranks the rows, and `second` that of the one that breaks ties.
pub fn headings<T>(columns: &[FigureColumn<T>], [first, second]: [&str; 2]) -> Vec<Heading> {
    columns
        .iter()
        .map(|&FigureColumn(title, unit, _)| Heading {
            title,
            unit,
            ranks: title == first,
            breaks_ties: title == second,
        })
        .collect()
}

pub fn figures<T>(columns: &[FigureColumn<T>], source: &T) -> Vec<Figure> {
    columns.iter().map(|FigureColumn(_, _, figure)| figure(source)).collect()
}
